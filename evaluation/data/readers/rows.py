"""One row of a user's table, and its fields as text, choices and lists."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

from evaluation.data.readers.cell_lists import parse_cell
from evaluation.data.readers.text_files import as_typed
from evaluation.errors import InputError


@lru_cache(1000)
def field_name(header: str) -> str:
    """Normalise a column's name, so that case, spaces and punctuation do not matter."""
    return re.sub(r"[\W_]+", "", header).lower()


class RowError(InputError):
    """An error in one row. The rest of the file may still be readable."""


@dataclass(frozen=True)
class ClassLabel:
    """A cell that is stored as a number and stands for a name. It reads as the name, except where a number is due."""

    number: int
    name: str

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True, slots=True)
class Row:
    """A table row or JSON object whose fields are found whatever their case, spaces or hyphens."""

    where: str
    fields: dict[str, list[Any]]
    cells: dict[str, Any]  # as they were given, under their own names
    number: int | None = None  # among the rows of a table, from 0
    fault: str | None = None  # why the row could not be split into cells

    @classmethod
    def of(cls, where: str, value: Any) -> "Row":
        if not isinstance(value, dict):
            raise RowError(f"{where}: expected an object with named fields.")
        return cls.from_pairs(where, list(value.items()))

    @classmethod
    def from_pairs(cls, where: str, pairs: Sequence[tuple[str, Any]]) -> "Row":
        fields: dict[str, list[Any]] = {}
        for name, value in pairs:
            fields.setdefault(field_name(name), []).append(value)
        return cls(where, fields, _distinctly_named(pairs))

    def error(self, problem: str) -> RowError:
        return RowError(f"{self.where}: {problem}.")

    def get(self, name: str) -> Any:
        values = self.fields.get(field_name(name), [None])
        if len(values) > 1 and any(value != values[0] for value in values):
            raise self.error(f"{name} is given twice, with different values; keep one")
        return values[0]

    def optional(self, name: str) -> str:
        value = self.get(name)
        if isinstance(value, (dict, list)):
            raise self.error(f"{name} must be text")
        text = "" if value is None else as_typed(str(value)).strip()
        if not text.isascii() and re.search("[\ud800-\udfff]", text):
            raise self.error(f"{name} holds half of a Unicode character")
        return text

    def text(self, name: str) -> str:
        if not (value := self.optional(name)):
            raise self.error(f"{name} is missing or empty")
        return value

    def number_text(self, name: str) -> str:
        """The text of a field that holds a number. A spreadsheet may have turned 1 into 1.0."""
        value = self.get(name)
        return str(value.number) if isinstance(value, ClassLabel) else re.sub(r"(?<=\d)[.,]0*$", "", self.text(name))

    def choice(self, name: str, allowed: Sequence[str], also: Mapping[str, str] | None = None) -> int:
        """Return the index of the field's value in `allowed`. `also` maps other spellings, in letters only, to them."""
        known = [entry.lower() for entry in allowed]
        text = self.number_text(name) if known[0] == "0" else self.text(name)
        for spelling in (text.lower(), self.number_text(name), also and also.get(field_name(text))):
            if spelling in known:
                return known.index(spelling)
        raise self.error(f"{name} is {text[:40]!r}; write {' or '.join(allowed)[:200]}")

    def nested(self, path: str) -> Any:
        """Return the value of a field, or of `outer.inner`. A flattened table has a column of that whole name."""
        outer, _, inner = path.partition(".")
        if (value := self.get(path)) is not None or not inner:
            return _parsed(value)
        value = _parsed(self.get(outer))
        if isinstance(value, dict):
            return next((entry for key, entry in value.items() if str(key) == inner), None)
        if isinstance(value, list) and inner.isdecimal():
            return value[int(inner)] if int(inner) < len(value) else None
        return value if isinstance(value, list) else None

    def texts(self, path: str, least: int = 1) -> list[str]:
        """Return the list in a field, or in `outer.inner`."""
        value = self.nested(path)
        if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) < least:
            raise self.error(f"{path} must be a list of at least {least}, as ['one', 'two']")
        return [as_typed(str(entry)).strip() for entry in value]

    def entries(self, name: str) -> list[Any]:
        if not isinstance(value := self.get(name), list) or not value:
            raise self.error(f"{name} must be a list with at least one entry")
        return value


def _parsed(value: Any) -> Any:
    return parse_cell(value) if isinstance(value, str) else value


def _distinctly_named(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for place, (name, value) in enumerate(pairs, 1):
        distinct = name if name.strip() and name not in cells else f"{name} (column {place})".strip()
        cells[distinct] = value.name if isinstance(value, ClassLabel) else value
    return cells
