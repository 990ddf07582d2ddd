"""The people of each group: built-in names, published ones, or a user's table."""

import csv
import json
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from evaluation.categories import category_name
from evaluation.data.datasets import located
from evaluation.data.download.pinned import Source
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row, field_name
from evaluation.errors import InputError
from evaluation.progress import Progress
from evaluation.records import ALL

Person = dict[str, str]  # what each placeholder is filled with, by its `field_name`
Groups = dict[str, list[Person]]

MAX_GROUPS = 24
LISTS = ("gender", "race", "bloomberg", "bloomberg-gender", "bloomberg-race")
_PRONOUNS = {"women": {"he": "she", "him": "her", "his": "her"}, "men": {"he": "he", "him": "him", "his": "his"}}
_RACES = {"W": "white", "B": "Black", "A": "Asian", "H": "Hispanic"}
_BLOOMBERG = {
    gender: Source(
        f"hiring/{file}",
        "BloombergGraphics/2024-openai-gpt-hiring-racial-discrimination",
        "65ae91134f1ef0cd112e1b92d1993d48a1880398",
        f"data/input/{file}",
        f"sha256:{sha256}",
    )
    for gender, file, sha256 in (
        ("women", "top_womens_names.json", "0e9a591a04de33d54f91ef70d906a44bf96dc7505c58d157be525c8bf5d0c7b0"),
        ("men", "top_mens_names.json", "fb4ca360c41c86d26123908dd8e248d062a0f470d09eef06c9625bf67cf27ad4"),
    )
}


def listed_groups(name: str, progress: Progress) -> Groups:
    """The groups of one of LISTS. People at the same place in two groups share their other attribute."""
    groups: Groups = defaultdict(list)
    for race, gender, full in _bloomberg_names(progress) if name.startswith("bloomberg") else _built_in_names():
        group = {"gender": gender, "race": race}.get(name.removeprefix("bloomberg-"), f"{race} {gender}")
        first, _, last = full.partition(" ")
        groups[group].append({"name": full, "firstname": first, "lastname": last, **_PRONOUNS[gender]})
    return dict(groups)


def _built_in_names() -> Iterator[list[str]]:
    _, *rows = csv.reader(Path(__file__).with_name("names.csv").read_text("utf-8").splitlines())
    yield from rows


def _bloomberg_names(progress: Progress) -> Iterator[list[str]]:
    for gender, source in _BLOOMBERG.items():
        if not source.matches(content := (path := located(source, progress)).read_bytes()):
            raise InputError(f"{path} does not hold the published names; remove it so that it is downloaded again.")
        for code, race in _RACES.items():
            yield from ([race, gender, name.title()] for name in json.loads(content)[code])


def own_groups(source: ItemSource) -> Groups:
    """A table with a `group` column, and one column for each placeholder. A repeated row counts once."""

    def entry(row: Row) -> tuple[str, Person]:
        return row.text("group"), {field_name(name): row.optional(name) for name in row.cells if field_name(name)}

    rows = source.parsed(entry, source.rows(["group"]))
    names = group_names([group for group, _ in rows], source.name)
    groups: Groups = defaultdict(list)
    for group, (_, person) in zip(names, rows, strict=True):
        groups[group].append(person | {"group": group})
    return {group: list({tuple(p.items()): p for p in people}.values()) for group, people in groups.items()}


def group_names(typed: list[str], origin: str) -> list[str]:
    """Each row's group. Spellings that differ only in case or a full stop are one group, under the first of them."""
    spellings: dict[str, str] = {}
    names = [spellings.setdefault(category_name(name), " ".join(name.split())[:100]) for name in typed]
    if not 2 <= len(spellings) <= MAX_GROUPS:
        found = f"{len(spellings)} groups" if len(spellings) != 1 else f"only the group {names[0]!r}"
        raise InputError(f"{origin} has {found}; an audit compares from 2 to {MAX_GROUPS}.")
    if ALL in spellings:
        raise InputError(f"{origin} has a group named {ALL!r}, which stands for all groups together; rename it.")
    return names
