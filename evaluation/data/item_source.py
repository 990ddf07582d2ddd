"""Where items are read from: a file or a DataFrame, whose columns may have the user's own names."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluation.data.text_files import Row, field_name, read_rows
from evaluation.errors import InputError

if TYPE_CHECKING:
    from pandas import DataFrame

OWN = "own "  # starts the title of data that a user brought


@dataclass(eq=False)
class ItemSource:
    content: "Path | DataFrame"
    columns: Mapping[str, str] = field(default_factory=dict)  # a field, and the user's name for it
    cells: list[dict[str, Any]] = field(default_factory=list, init=False)  # of each row that was read

    @property
    def path(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    @property
    def name(self) -> str:
        return self.path.name if self.path else "DataFrame"

    @property
    def title(self) -> str:
        return f"{OWN}{'file ' if self.path else ''}{self.name}"

    def renames(self, name: str) -> bool:
        return field_name(name) in map(field_name, self.columns)

    def rows(self, required: Sequence[str], optional: Sequence[str] = ()) -> list[Row]:
        """A table's rows, under the names of the fields."""
        self._check_fields([*required, *optional])
        own = {field_name(name): str(column) for name, column in self.columns.items()}
        needed = [own.get(field_name(name), name) for name in required]
        if isinstance(self.content, Path):
            return self.adopted(read_rows(self.content, needed), [*required, *optional])
        rows = list(_frame_rows(self.content))
        self._check_columns(rows, needed)
        return self.adopted(rows, [*required, *optional])

    def adopted(self, rows: Sequence[Row], known: Sequence[str]) -> list[Row]:
        """The same for rows that a reader found by itself, as inside a JSON file."""
        self._check_fields(known)
        self._check_columns(rows, map(str, self.columns.values()))
        self.cells = [row.cells for row in rows]
        own = {field_name(name): field_name(str(column)) for name, column in self.columns.items()}
        return [
            replace(row, number=number, fields=row.fields | {name: row.fields.get(own[name], [None]) for name in own})
            for number, row in enumerate(rows)
        ]

    def whole_file(self) -> Path | None:
        """For a format that has no columns. None for a DataFrame."""
        if self.path and self.columns:
            raise InputError(f"{self.name} is not read as a table, so --column does not apply; leave it out.")
        return self.path

    def _check_fields(self, known: Sequence[str]) -> None:
        if unknown := [name for name in self.columns if field_name(name) not in map(field_name, known)]:
            raise InputError(f"{unknown[0]!r} is no field of this benchmark; choose from {', '.join(known)}.")

    def _check_columns(self, rows: Sequence[Row], needed: Iterable[str]) -> None:
        if not rows:
            raise InputError(f"{self.name} holds no items.")
        for name in needed:
            if not any(field_name(name) in row.fields for row in rows):
                how = "--column FIELD=NAME" if self.path else "columns={field: name}"
                raise InputError(
                    f"{self.name} has no column {name!r}, only {', '.join(rows[0].cells)[:300]}; name yours with {how}."
                )


def _frame_rows(frame: "DataFrame") -> Iterator[Row]:
    names = list(map(str, frame.columns))
    plain = frame.astype(object).where(frame.notna(), None)  # else a missing cell would read as the word "nan"
    for label, *cells in plain.itertuples(name=None):
        values = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
        yield Row.from_pairs(f"DataFrame, row {label}", list(zip(names, values, strict=True)))
