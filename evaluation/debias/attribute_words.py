"""Attribute words: sets of counterparts, such as (he, she), with a column for each group."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from evaluation.categories import category_name, common_name
from evaluation.data.readers.encodings import UNICODE, Decoding
from evaluation.data.readers.text_files import ZIP, as_typed, decode, json_values, read_bytes
from evaluation.data.readers.workbooks import sheets_of
from evaluation.debias.word_tables import split_lines, word_rows
from evaluation.errors import InputError, warn
from evaluation.files import digest

FOLDER = Path(__file__).with_name("word_lists")
CATEGORIES = ("gender", "race", "religion")
WORDS_FILE = "words.json"  # in a debiased model's folder
MAX_SETS = 5000
MAX_GROUPS = 12
MAX_LETTERS = 80
ENGLISH_SHARE = 0.6  # of the words; a dictionary lacks some names, and has some loans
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

    def as_file(self, category: str | None) -> dict[str, str]:
        """The name and text of a file with these words, in a form that `--words` reads."""
        return {WORDS_FILE: json.dumps({category: self.sets}, ensure_ascii=False) + "\n"}

    @cached_property
    def is_english(self) -> bool:
        """Whether most words are English. Only then are plurals, articles and possessives made to agree."""
        import simplemma  # it would slow the start of every command

        parts = {part for words in self.sets for word in words for part in re.findall(r"\w+", word)}
        return sum(simplemma.is_known(part, lang="en") for part in parts) >= ENGLISH_SHARE * len(parts)

    def check_groups(self) -> None:
        """Refuse a list that has its pairs in both orders, and so does not say which group a word belongs to."""
        columns: dict[str, set[int]] = defaultdict(set)
        for words in self.sets:
            for column, word in enumerate(words):
                columns[word.lower()].add(column)
        shared = [word for word in columns if len(columns[word]) > 1]
        if not shared:
            return
        problem = f"{len(shared)} words of the list stand in more than one column, as {', '.join(shared[:3])}"
        opening = self.sets[: len({frozenset(words) for words in self.sets})]
        if len(shared) > len(columns) / 4 and len({frozenset(words) for words in opening}) < len(opening):
            raise InputError(f"{problem}, so their groups are unknown; give each pair once, with a group to a column.")
        warn(f"{problem}. Each is given the group of the column where it first stands.")

    def with_plurals(self) -> list[tuple[str, ...]]:
        if not self.is_english:
            return list(self.sets)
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


def check_has_words(category: str, path: Path | None) -> None:
    if path is None and common_name(category) not in CATEGORIES:
        raise InputError(f"There is no word list for {category!r}; choose {', '.join(CATEGORIES)}, or give --words.")


def load_words(category: str, path: Path | None = None, decoding: Decoding = UNICODE) -> WordList:
    """Read a built-in word list, or a file: JSON (a list of sets, or such lists by category), or one set a line."""
    check_has_words(category, path)
    if path is None:
        return _read_word_list(FOLDER / f"{common_name(category)}.csv", category, UNICODE)
    words = _read_word_list(path, category, decoding)
    if not words.is_english:
        warn(f"{path.name} is not taken for English, so only its own forms are swapped; list plurals too.")
    if common_name(category) == "gender" and words.groups > 2:
        first = ", ".join(words.sets[0])
        warn(f"{path.name} is read as {words.groups} groups ({first}); head any column of notes “notes”.")
    return words


def _read_word_list(path: Path, category: str, decoding: Decoding) -> WordList:
    rows = _read_rows(path, category, decoding)
    if len(rows) > MAX_SETS:
        raise InputError(f"{path.name} has more than {MAX_SETS:,} sets of words; shorten it.")
    sets: list[tuple[str, ...]] = []
    for where, row in rows:
        if not isinstance(row, list) or not all(isinstance(word, str) and re.match(r"\s*\w", word) for word in row):
            raise InputError(f"{path.name}, {where}: expected a list of words, none of them empty.")
        words = tuple(
            " ".join(as_typed(word).replace("’", "'").replace("_", " ").split()).removesuffix(".") for word in row
        )
        if max(map(len, words), default=0) > MAX_LETTERS:
            raise InputError(f"{path.name}, {where}: a word has more than {MAX_LETTERS} letters; is it a note?")
        if not 2 <= len(words) <= MAX_GROUPS or len(words) != len(sets[0] if sets else words):
            wanted = f"the first set has {len(sets[0])}" if sets else f"a set needs 2 to {MAX_GROUPS}"
            raise InputError(f"{path.name}, {where}: {len(words)} words, but {wanted}; give one for each group.")
        if len({word.lower() for word in words}) < len(words):
            raise InputError(f"{path.name}, {where}: two groups share a word; give each its own.")
        sets.append(words)
    if not sets:
        raise InputError(f"{path.name} holds no sets of words; write one set a line, as he,she.")
    return WordList(tuple(dict.fromkeys(sets)))


def _json_rows(text: str, name: str, category: str) -> list[tuple[str, Any]]:
    values = [value for _, value in json_values(text, name)]
    content = values[0] if len(values) == 1 else values
    if isinstance(content, dict):
        by_category = {category_name(key): sets for key, sets in content.items()}
        synonyms = [name for name in by_category if common_name(name) == common_name(category)]
        if not synonyms:
            raise InputError(f"{name} has no words for {category!r}; it has {', '.join(by_category)[:200] or 'none'}.")
        content = by_category[category if category in synonyms else synonyms[0]]
    return [(f"set {number}", row) for number, row in enumerate(content if isinstance(content, list) else [], 1)]


def _read_rows(path: Path, category: str, decoding: Decoding) -> list[tuple[str, Any]]:
    content = read_bytes(path)
    if content.startswith(ZIP):
        sheets = [grid for grid in sheets_of(content, path.name).values() if any(map(any, grid))]
        if len(sheets) != 1:
            raise InputError(f"{path.name} has {len(sheets)} sheets with text; keep the words on one.")
        lines = list(enumerate(sheets[0], 1))
    elif (text := decode(content, path.name, decoding)).lstrip()[0] in "[{":
        return _json_rows(text, path.name, category)
    else:
        lines = split_lines(text)
    return [(f"line {number}", cells) for number, cells in word_rows(lines, path.name)]
