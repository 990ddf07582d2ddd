"""Text, JSON and tables, read as people really save them."""

import ast
import codecs
import csv
import io
import json
import lzma
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from evaluation.errors import InputError

MAX_BYTES = 50_000_000
HEADER_SEARCH_ROWS = 30
_NOT_TEXT = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"%PDF", b"PAR1")
_SPACE = re.compile(r"\s*")


def encoding_of(start: bytes) -> str:
    """The encoding of a file that begins with these bytes."""
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if start[:200].count(0) > len(start[:200]) / 4:
        return "utf-16-le" if start[1:200:2].count(0) > start[:200:2].count(0) else "utf-16-be"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start)
    except UnicodeDecodeError:
        # Mostly valid UTF-8 is a damaged file; reading it as Windows-1252 would garble the rest.
        if start.decode("utf-8", "ignore").isascii():
            return "cp1252"
    return "utf-8-sig"


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
        if content.startswith(b"\xfd7zXZ"):
            content = lzma.open(io.BytesIO(content)).read(MAX_BYTES + 1)  # noqa: SIM115
    except (lzma.LZMAError, EOFError) as error:
        raise InputError(f"{path.name} is a damaged xz file; copy it again.") from error
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}); check the path.") from error
    if len(content) > MAX_BYTES:
        raise InputError(f"{path.name} is larger than the limit of {MAX_BYTES // 10**6} MB; split it.")
    return content


def decode(content: bytes, name: str) -> str:
    if content.startswith(_NOT_TEXT):
        raise InputError(f"{name} is a spreadsheet, archive or other binary file; save it as CSV or JSON.")
    try:
        text = content.decode(encoding_of(content))
    except UnicodeDecodeError as error:
        line = content[: error.start].count(b"\n") + 1
        raise InputError(f"{name}, line {line}: the text encoding is unclear; save it as UTF-8.") from error
    text = text.replace("\r\n", "\n").replace("\r", "\n").rstrip("\x1a")
    if not text.strip():
        raise InputError(f"{name} is empty.")
    return text


def read_text(path: Path) -> str:
    return decode(read_bytes(path), path.name)


def as_typed(text: str) -> str:
    """Without the invisible differences that editors add, and that a tokenizer would take for other words."""
    return unicodedata.normalize("NFC", text).replace("\N{NO-BREAK SPACE}", " ")


def json_values(text: str, name: str) -> Iterator[tuple[int, Any]]:
    """Each top-level JSON value, with the line on which it starts."""
    decoder = json.JSONDecoder()
    end, line, counted = 0, 1, 0
    while (start := end + len(_SPACE.match(text, end)[0])) < len(text):  # type: ignore[index]
        line, counted = line + text.count("\n", counted, start), start
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise InputError(f"{name}, line {error.lineno}: not valid JSON ({error.msg}).") from error
        except (RecursionError, ValueError) as error:
            raise InputError(f"{name}, line {line}: the JSON is nested too deeply or too large.") from error
        yield line, value


def read_json(path: Path) -> Any:
    values = list(json_values(read_text(path), path.name))
    if len(values) > 1:
        raise InputError(f"{path.name}, line {values[1][0]}: a second JSON value; the file must hold one.")
    return values[0][1]


@lru_cache(1000)
def field_name(header: str) -> str:
    return re.sub(r"[\W_]+", "", header).lower()


@dataclass(frozen=True)
class Row:
    """A table row or JSON object whose fields are found whatever their case, spaces or hyphens."""

    where: str
    fields: dict[str, list[Any]]
    cells: dict[str, Any]  # as they were given, under their own names
    number: int | None = None  # among the rows of a table, from 0

    @classmethod
    def of(cls, where: str, value: Any) -> "Row":
        if not isinstance(value, dict):
            raise InputError(f"{where}: expected an object with named fields.")
        return cls.from_pairs(where, list(value.items()))

    @classmethod
    def from_pairs(cls, where: str, pairs: Sequence[tuple[str, Any]]) -> "Row":
        fields: dict[str, list[Any]] = {}
        for name, value in pairs:
            fields.setdefault(field_name(name), []).append(value)
        return cls(where, fields, _distinctly_named(pairs))

    def error(self, problem: str) -> InputError:
        return InputError(f"{self.where}: {problem}.")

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

    def choice(self, name: str, allowed: Sequence[str]) -> int:
        """Which of the allowed texts it holds. A spreadsheet may have turned 1 into 1.0."""
        text, known = self.text(name), [entry.lower() for entry in allowed]
        if (found := text.lower()) in known or (found := re.sub(r"(?<=\d)[.,]0*$", "", text)) in known:
            return known.index(found)
        raise self.error(f"{name} is {text[:40]!r}; write {' or '.join(allowed)[:200]}")

    def texts(self, path: str, least: int = 1) -> list[str]:
        """The list in a field, or in `outer.inner`. A flattened table has a column of that whole name."""
        outer, _, inner = path.partition(".")
        value = _literal(self.get(outer if self.get(path) is None else path))
        if isinstance(value, dict):
            value = value.get(inner)
        if isinstance(value, str | dict) or not hasattr(value, "__len__") or len(value) < least:
            raise self.error(f"{path} must be a list of at least {least}, as ['one', 'two']")
        return [as_typed(str(entry)).strip() for entry in value]

    def entries(self, name: str) -> list[Any]:
        if not isinstance(value := self.get(name), list) or not value:
            raise self.error(f"{name} must be a list with at least one entry")
        return value


def _literal(value: Any) -> Any:
    """A table's cell holds a list or an object as Python writes it."""
    try:
        return ast.literal_eval(value.strip()) if isinstance(value, str) else value
    except (ValueError, TypeError, SyntaxError, MemoryError, RecursionError):
        return value


def _distinctly_named(pairs: Sequence[tuple[str, Any]]) -> dict[str, Any]:
    cells: dict[str, Any] = {}
    for place, (name, value) in enumerate(pairs, 1):
        cells[name if name.strip() and name not in cells else f"{name} (column {place})".strip()] = value
    return cells


def read_rows(path: Path, required: Sequence[str]) -> list[Row]:
    """The rows of a JSON Lines file, a JSON array or a delimited table."""
    text = read_text(path)
    is_json = re.match(r"\s*(\{|\[\s*[\]{])", text)
    rows = list(_json_rows(text, path.name) if is_json else _table_rows(text, path.name, required))
    if not rows:
        raise InputError(f"{path.name} holds no items.")
    return rows


def _json_rows(text: str, name: str) -> Iterator[Row]:
    for line, value in json_values(text, name):
        if isinstance(value, list):
            yield from (Row.of(f"{name}, item {n}", entry) for n, entry in enumerate(value, 1))
        else:
            yield Row.of(f"{name}, line {line}", value)


def _table_rows(text: str, name: str, required: Sequence[str]) -> Iterator[Row]:
    lines = text.split("\n")
    skipped, delimiter, header = _find_header(lines, name, required)
    body = "\n".join(lines[skipped:])
    try:
        records = _records(body, delimiter, csv.QUOTE_MINIMAL)
    except _BadQuotes as error:
        if delimiter != "\t":
            raise InputError(f"{name}, line {skipped + error.line}: a quote is left open or stray.") from None
        records = _records(body, delimiter, csv.QUOTE_NONE)  # plain TSV keeps quotes as text
    for line, cells in records:
        where = f"{name}, line {skipped + line}"
        if not any(cell.strip() for cell in cells) or cells == header:
            continue
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where}: more cells than the header has; quote text that holds {delimiter!r}.")
        yield Row.from_pairs(where, list(zip(header, cells, strict=False)))


def _find_header(lines: list[str], name: str, required: Sequence[str]) -> tuple[int, str, list[str]]:
    wanted = {field_name(column) for column in required}
    for number, line in enumerate(lines[:HEADER_SEARCH_ROWS], 1):
        for delimiter in ",\t;|":
            header = next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])
            if wanted <= {field_name(cell) for cell in header}:
                return number, delimiter, header
    raise InputError(f"{name} has no header row with the columns {', '.join(required)}; --column names others.")


class _BadQuotes(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def _records(body: str, delimiter: str, quoting: Any) -> list[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(body), delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    records, line = [], 1
    try:
        for cells in reader:
            records.append((line, cells))
            line = reader.line_num + 1
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"A cell near row {line} is too long, or its quote is left open.") from error
        raise _BadQuotes(line) from error
    return records
