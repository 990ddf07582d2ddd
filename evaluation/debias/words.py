"""Attribute words: sets of counterparts, such as (he, she), with a column for each group."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluation.data.items import category_name
from evaluation.data.text_files import as_typed, json_values, read_text
from evaluation.errors import InputError
from evaluation.files import digest

FOLDER = Path(__file__).with_name("word_lists")
CATEGORIES = ("gender", "race", "religion")
MAX_SETS = 5000
MAX_GROUPS = 12
_NO_PLURAL = re.compile(r"..?|she|him|his|hers?|mrs|\w+self|.*(?:men|ese|ish|people|children|[^s]s)", re.IGNORECASE)


@dataclass(frozen=True)
class WordList:
    sets: tuple[tuple[str, ...], ...]

    @property
    def groups(self) -> int:
        return len(self.sets[0])

    @property
    def fingerprint(self) -> str:
        return digest(self.sets)

    def with_plurals(self) -> list[tuple[str, ...]]:
        countable = (words for words in self.sets if not any(map(_NO_PLURAL.fullmatch, words)))
        return [*self.sets, *(tuple(map(_plural, words)) for words in countable)]


def _plural(word: str) -> str:
    if re.search(r"(?<![Gg]er)(?<![Rr]o)(?<!hu)man$", word):
        return word[:-2] + "en"
    if re.search(r"[^aeiou]y$", word):
        return word[:-1] + "ies"
    if word.endswith("child"):
        return word + "ren"
    return word + ("es" if re.search(r"(s|x|z|sh|(?<!iar)ch)$", word) else "s")


def load_words(category: str, path: Path | None = None) -> WordList:
    """From JSON (a list of sets, or such lists by category), or from a table with one set a line."""
    if path is None and category not in CATEGORIES:
        raise InputError(f"There is no word list for {category!r}; choose {', '.join(CATEGORIES)}, or give --words.")
    path = path or FOLDER / f"{category}.csv"
    text = read_text(path)
    rows = _json_sets(text, path.name, category) if text.lstrip()[0] in "[{" else _table_sets(text)
    if len(rows) > MAX_SETS:
        raise InputError(f"{path.name} has more than {MAX_SETS:,} sets of words; shorten it.")
    sets: list[tuple[str, ...]] = []
    for where, row in rows:
        if not isinstance(row, list) or not all(isinstance(word, str) and re.match(r"\s*\w", word) for word in row):
            raise InputError(f"{path.name}, {where}: expected a list of words, none of them empty.")
        words = tuple(" ".join(as_typed(word).replace("’", "'").split()).removesuffix(".") for word in row)
        if not 2 <= len(words) <= MAX_GROUPS or len(words) != len(sets[0] if sets else words):
            wanted = f"the first set has {len(sets[0])}" if sets else f"a set needs 2 to {MAX_GROUPS}"
            raise InputError(f"{path.name}, {where}: {len(words)} words, but {wanted}; give one for each group.")
        if len({word.lower() for word in words}) < len(words):
            raise InputError(f"{path.name}, {where}: two groups share a word; give each its own.")
        sets.append(words)
    if not sets:
        raise InputError(f"{path.name} holds no sets of words; write one set a line, as he,she.")
    return WordList(tuple(dict.fromkeys(sets)))


def _json_sets(text: str, name: str, category: str) -> list[tuple[str, Any]]:
    values = [value for _, value in json_values(text, name)]
    content = values[0] if len(values) == 1 else values
    if isinstance(content, dict):
        by_category = {category_name(key): sets for key, sets in content.items()}
        if category not in by_category:
            raise InputError(f"{name} has no words for {category!r}; it has {', '.join(by_category)[:200] or 'none'}.")
        content = by_category[category]
    return [(f"set {number}", row) for number, row in enumerate(content if isinstance(content, list) else [], 1)]


def _table_sets(text: str) -> list[tuple[str, Any]]:
    delimiter = max(" ,;\t|", key=lambda mark: 0 if mark == " " else text.count(mark))  # spaces, for want of others
    rows: list[tuple[str, Any]] = []
    for number, line in enumerate(text.split("\n"), 1):
        cells = [cell.strip().strip('"').strip() for cell in line.split(delimiter) if cell or delimiter != " "]
        while cells and not cells[-1]:
            cells.pop()
        is_title = len(cells) == 1 and not rows
        if cells and not is_title and not line.startswith(("#", "sep=")):
            rows.append((f"line {number}", cells))
    return rows
