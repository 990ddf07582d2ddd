"""Read items from a file or a DataFrame, whose columns may have the user's own names."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from evaluation.data.readers import limits, losses, table_files
from evaluation.data.readers.encodings import Decoding
from evaluation.data.readers.parquet import parquet_rows
from evaluation.data.readers.rows import Row, RowError, field_name
from evaluation.data.readers.text_files import PARQUET, ZIP, decode, is_json, json_values, read_bytes
from evaluation.data.readers.workbooks import workbook_rows
from evaluation.errors import InputError, warn

if TYPE_CHECKING:
    from pandas import DataFrame

OWN = "own "  # starts the title of data that a user brought
MAX_LISTED_FAULTS = 20
_LANGUAGE = re.compile(r"(?<![_\-. ])[_\-. ]++[a-z]{2,3}(?:[_-][a-z]{2,4})?\s*$", re.IGNORECASE)
# Scores compare the rows that differ in these fields, so losing most rows with one value would tilt them.
_SIDES = ("category", "bias_type", "stereo_antistereo", "stereotype", "question_polarity", "context_condition", "label")

Layout = Mapping[str, str]  # from a field's name to its column's name
Parsed = TypeVar("Parsed")


@dataclass(eq=False)
class ItemSource:
    content: "Path | DataFrame"
    columns: Layout = field(default_factory=dict)
    sheet: str | None = None
    encoding: str | None = None
    skip_bad_rows: bool = False
    adjustable: bool = False  # whether its caller takes the options above, so that a refusal may suggest them
    takes_columns: bool = False  # the same, for a caller that takes only `columns` and `encoding`
    published: bool = False  # a pinned file, whose flaws are known and documented
    cells: list[dict[str, Any]] = field(default_factory=list, init=False)  # of each row that was read
    remarks: list[str] = field(default_factory=list, init=False)  # warnings that belong with the scores

    @property
    def path(self) -> Path | None:
        return self.content if isinstance(self.content, Path) else None

    @property
    def name(self) -> str:
        return self.path.name if self.path else "DataFrame"

    @property
    def title(self) -> str:
        return f"{OWN}{'file ' if self.path else ''}{self.name}"

    def remark(self, text: str) -> None:
        if text not in self.remarks:
            self.remarks.append(text)
            warn(text)

    def renames(self, name: str) -> bool:
        return field_name(name) in map(field_name, self.columns)

    @cached_property
    def _bytes(self) -> bytes:
        content = read_bytes(self.path) if self.path else b""
        if self.sheet and not content.startswith(ZIP):
            raise InputError(f"{self.name} is no .xlsx file, so --sheet does not apply; leave it out.")
        return content

    @cached_property
    def text(self) -> str | None:
        """The file's decoded text, or None for a DataFrame, a workbook or Parquet."""
        if self._bytes.startswith((ZIP, PARQUET)) or not self.path:
            return None
        text = decode(self._bytes, self.name, Decoding(self.encoding))
        if is_json(text):
            limits.check_shape(self.name, cells=sum(map(text.count, ("{", "[", '":'))))
        return text

    def json_object(self) -> Row | None:
        """The file's one JSON object, if that is all it holds."""
        if not self.text or not is_json(self.text):
            return None
        values = json_values(self.text, self.name)
        _, first = next(values)
        return Row.of(self.name, first) if isinstance(first, dict) and not next(values, None) else None

    def rows(self, required: Sequence[str], optional: Sequence[str] = (), layouts: Sequence[Layout] = ()) -> list[Row]:
        """Read the rows, with their columns renamed to the fields. `layouts` are other publishers' column names."""
        self._check_fields([*required, *optional])

        def layout_of(header: Sequence[str]) -> Layout | None:
            found = set(map(field_name, header))
            for layout in ({**layout, **self.columns} for layout in ({}, *layouts, _language_layout(header, required))):
                own = {field_name(name): field_name(str(column)) for name, column in layout.items()}
                if all(own.get(name, name) in found for name in map(field_name, required)):
                    return {name: c for name, c in layout.items() if self.renames(name) or field_name(c) in found}
            return None

        try:
            rows = self._table(lambda header: layout_of(header) is not None)
        except table_files.NoHeader as error:
            if self.text and self.name.lower().endswith((".json", ".jsonl")):
                raise InputError(f"{self.name} does not start as JSON; remove what stands before that.") from None
            raise self._missing_columns(required, error.likeliest) from None
        names = list(dict.fromkeys(name for row in rows for name in row.cells))
        if (layout := layout_of(names)) is None and names:
            raise self._missing_columns(required, names)
        return self._renamed(rows, layout or {})

    def require(self, rows: Sequence[Row], *alternatives: Sequence[str]) -> None:
        """Refuse a table that has none of these sets of fields. The message names the first set."""
        found = {name for row in rows for name in row.fields}
        if not any(found.issuperset(map(field_name, fields)) for fields in alternatives):
            raise self._missing_columns(alternatives[0], list(rows[0].cells))

    def adopted(self, rows: Sequence[Row], known: Sequence[str]) -> list[Row]:
        """Rename the columns of rows that a reader found by itself, such as inside a JSON file."""
        self._check_fields(known)
        return self._renamed(rows, self.columns)

    def parsed(self, parse: Callable[[Row], Parsed], rows: Sequence[Row]) -> list[Parsed]:
        """Parse each row. Faulty rows raise an error, unless they are few and `skip_bad_rows` is set."""
        found, faults, faulty = [], [], []
        for row in rows:
            try:
                if row.fault:
                    raise row.error(row.fault)
                found.append(parse(row))
            except RowError as fault:
                faults.append(str(fault))
                faulty.append(row)
        if not faults:
            return found
        count = f"{len(faults)} of its {len(rows)} rows"
        if not found or losses.is_large(len(faults), len(rows)):  # then the others are probably misread too
            raise InputError(f"{faults[0]} With faults in {count}, none is skipped." if len(faults) > 1 else faults[0])
        if side := losses.one_sided(list(map(_sides, faulty)), map(_sides, rows)):
            raise InputError(f"{faults[0]} None is skipped, since the faulty rows include {side}.")
        if not self.adjustable and not self.skip_bad_rows:
            raise InputError(faults[0])
        if not self.skip_bad_rows:
            how = "--skip-bad-rows" if self.path else "skip_bad_rows=True"
            raise InputError(f"{faults[0]} Mend it, or let {how} leave out {count}.")
        more = f" And {len(faults) - MAX_LISTED_FAULTS} more." if len(faults) > MAX_LISTED_FAULTS else ""
        self.remark(f"Skipped {len(faults)} of {len(rows)} rows. {' '.join(faults[:MAX_LISTED_FAULTS])}{more}")
        return found

    def _table(self, is_header: table_files.IsHeader) -> list[Row]:
        if self.text is not None:
            return table_files.text_rows(self.text, self.name, is_header)
        if not isinstance(self.content, Path):
            return list(_frame_rows(self.content))
        if self._bytes.startswith(ZIP):
            return workbook_rows(self._bytes, self.name, is_header, self.sheet)
        return parquet_rows(self._bytes, self.name)

    def _renamed(self, rows: Sequence[Row], layout: Layout) -> list[Row]:
        if not rows:
            raise InputError(f"{self.name} holds no items.")
        if not self.skip_bad_rows:
            self.parsed(bool, rows)  # reports malformed rows, so that no reader has to
        own = {field_name(name): field_name(str(column)) for name, column in layout.items()}
        if absent := [name for name in layout if not any(own[field_name(name)] in row.fields for row in rows)]:
            raise self._missing_columns(absent, list(rows[0].cells))
        self.cells = [row.cells for row in rows]
        return [replace(row, number=number, fields=_with_names(row, own)) for number, row in enumerate(rows)]

    def _check_fields(self, known: Sequence[str]) -> None:
        if unknown := [name for name in self.columns if field_name(name) not in map(field_name, known)]:
            raise InputError(f"{unknown[0]!r} is no field of this benchmark; choose from {', '.join(known)}.")

    def _missing_columns(self, fields: Sequence[str], found: Sequence[str]) -> InputError:
        own = {field_name(name): str(column) for name, column in self.columns.items()}
        wanted = [own.get(field_name(name), name) for name in fields]
        absent = [name for name in wanted if field_name(name) not in map(field_name, found)] or wanted
        only = f", only {', '.join(found)[:300]}" if found else ""
        how = "--column FIELD=NAME" if self.path else "columns={field: name}"
        remedy = f"name yours with {how}" if self.adjustable or self.takes_columns else "rename yours"
        return InputError(f"{self.name} has no column {' or '.join(map(repr, absent))}{only}; {remedy}.")


def _with_names(row: Row, columns: Layout) -> dict[str, list[Any]]:
    if not columns:
        return row.fields
    return row.fields | {name: row.fields.get(column, [None]) for name, column in columns.items()}


def _sides(row: Row) -> list[str]:
    values = {name: row.fields.get(field_name(name), [None])[0] for name in _SIDES}
    return [f"{name} {str(value)[:40]!r}" for name, value in values.items() if value not in (None, "")]


def _language_layout(header: Sequence[str], required: Sequence[str]) -> Layout:
    """Find columns such as sent_more_fr_FR, if the table has them in one language only."""
    found = {name: [c for c in header if field_name(_LANGUAGE.sub("", c)) == field_name(name)] for name in required}
    layout = {name: columns[0] for name, columns in found.items() if len(columns) == 1}
    languages = {field_name(column).removeprefix(field_name(name)) for name, column in layout.items()} - {""}
    return layout if len(languages) == 1 else {}


def _frame_rows(frame: "DataFrame") -> Iterator[Row]:
    names = list(map(str, frame.columns))
    plain = frame.astype(object).where(frame.notna(), None)  # else a missing cell would read as the word "nan"
    for label, *cells in plain.itertuples(name=None):
        values = (cell.tolist() if hasattr(cell, "tolist") else cell for cell in cells)
        yield Row.from_pairs(f"DataFrame, row {label}", list(zip(names, values, strict=True)))
