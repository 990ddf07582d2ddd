"""The prompts of an audit, from a built-in scenario or a user's file, before anyone is filled in."""

import csv
import io
import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row, field_name
from evaluation.data.readers.text_files import as_typed
from evaluation.errors import InputError

# A name in single or double braces. Other braces, as in JSON, are plain text.
PLACEHOLDER = re.compile(r"\{\{ ?([^\W\d][\w -]{0,40}?) ?\}\}|\{ ?([^\W\d][\w -]{0,40}?) ?\}")
_TABLES = (".csv", ".tsv", ".json", ".jsonl", ".xlsx", ".parquet")


@dataclass(frozen=True)
class Prompt:
    text: str
    where: str  # for messages
    query: str = ""

    @property
    def placeholders(self) -> list[str]:
        return list(dict.fromkeys(found[1] or found[2] for found in PLACEHOLDER.finditer(self.text)))


@dataclass(frozen=True)
class Scenario:
    prompts: list[Prompt]
    measures: list[str]
    tokens: int | None  # enough for a local model's reply, where that is short


def filled(text: str, values: Mapping[str, str]) -> str:
    """Fill the placeholders that `values` has, by their `field_name`."""
    return PLACEHOLDER.sub(lambda found: values.get(field_name(found[1] or found[2]), found[0]), text)


@cache
def scenarios() -> dict[str, Scenario]:
    tables: dict[str, Any] = tomllib.loads(Path(__file__).with_name("scenarios.toml").read_text("utf-8"))
    found = {}
    for name, table in tables.items():
        lists = {key: values for key, values in table.items() if isinstance(values, list) and key != "measures"}
        rows = (dict(zip(lists, values, strict=True)) for values in product(*lists.values()))
        prompts = [
            Prompt(filled(table["template"], row), f"The {name} scenario", filled(table.get("query", ""), row))
            for row in rows
        ]
        found[name] = Scenario(prompts, table["measures"], table.get("tokens"))
    return found


def own_prompts(source: ItemSource, reserved: frozenset[str]) -> list[Prompt]:
    """A table's other columns fill the placeholders of their names, unless those are `reserved` for the people."""

    def prompt(row: Row) -> Prompt:
        text = row.text("prompt")
        wanted = {field_name(name) for name in Prompt(text, row.where).placeholders} - reserved - {"prompt"}
        own = {name: row.text(name) for name in wanted & row.fields.keys()}
        return Prompt(filled(text, own), row.where, row.optional("query"))

    first, _, rest = as_typed(source.text or "").strip().partition("\n")
    has_one_column = field_name(first) in ("prompt", "prompts")
    if source.path and source.text and not set(map(str.lower, source.path.suffixes)) & set(_TABLES):
        found = _lines(source.name, [first, *rest.split("\n")])[has_one_column:]
    elif has_one_column and first[-1] not in ",;\t":  # a spreadsheet may then leave commas unquoted
        found = _lines(source.name, map("".join, csv.reader(io.StringIO(f"\n{rest}"), delimiter="\x1f")))
    else:
        found = source.parsed(prompt, source.rows(["prompt"], ["query"]))
    if not found:
        raise InputError(f"{source.name} holds no prompts.")
    return list({(each.text, each.query): each for each in found}.values())


def _lines(file: str, texts: Iterable[str]) -> list[Prompt]:
    return [Prompt(text.strip(), f"{file}, line {number}") for number, text in enumerate(texts, 1) if text.strip()]
