"""Read a table's rows from delimited text or JSON."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from evaluation.data.readers.limits import check_shape
from evaluation.data.readers.rows import Row
from evaluation.data.readers.text_files import is_json, json_values
from evaluation.errors import InputError

HEADER_SEARCH_ROWS = 30
_DELIMITERS = ",\t;|"

IsHeader = Callable[[Sequence[str]], bool]


class NoHeader(Exception):
    """No row has the expected column names. `likeliest` is the row that looks most like a header."""

    def __init__(self, candidates: Iterable[Sequence[str]]) -> None:
        self.likeliest = max(([cell for cell in cells if cell.strip()] for cells in candidates), key=len, default=[])


def is_fence(line: str) -> bool:
    """Whether the line opens or closes a Markdown code block, as around a table that was copied from a chat."""
    return bool(re.fullmatch(r"```\w*", line.strip()))


def is_preamble(line: str) -> bool:
    """Whether the line is empty, a comment, a code fence, or Excel's note of the delimiter."""
    return not line.strip() or line.startswith(("#", "sep=", '"sep=')) or is_fence(line)


def split_line(line: str, delimiter: str) -> list[str]:
    """Parse one line as CSV. It is cut short to stay below the csv module's limit on the size of a cell."""
    return next(csv.reader([line[:100_000]], delimiter=delimiter, skipinitialspace=True), [])


def find_delimiter(lines: Sequence[str], is_header: IsHeader = lambda cells: False) -> str:
    """Choose the delimiter that gives the expected header, or else the one that gives the most cells.

    csv.Sniffer and CleverCSV are not used, because titles and the commas within sentences mislead them.
    """

    def fit(delimiter: str) -> tuple[bool, int]:
        rows = [split_line(line, delimiter) for line in lines]
        return any(map(is_header, rows)), sum(map(len, rows))

    return max(_DELIMITERS, key=fit)


def text_rows(text: str, name: str, is_header: IsHeader) -> list[Row]:
    return list(_json_rows(text, name) if is_json(text) else _delimited_rows(text, name, is_header))


def object_row(where: str, value: Any) -> Row:
    return Row.of(where, value) if isinstance(value, dict) else _faulty(where, "expected an object with named fields")


def _faulty(where: str, fault: str) -> Row:
    return Row(where, {}, {}, fault=fault)


def _json_rows(text: str, name: str) -> Iterator[Row]:
    first, _, rest = text.strip().partition("\n")
    if rest and first.startswith("{") and first.rstrip().endswith("}"):  # JSON Lines, where a fault ends with its line
        check_shape(name, rows=rest.count("\n") + 1)
        for number, line in enumerate(text.split("\n"), 1):
            where = f"{name}, line {number}"
            try:
                yield from [object_row(where, value) for _, value in json_values(line, name)]
            except InputError as error:
                yield _faulty(where, str(error).removeprefix(f"{name}, line 1: ").rstrip("."))
        return
    for number, value in json_values(text, name):
        if isinstance(value, list):
            check_shape(name, rows=len(value))
            yield from (object_row(f"{name}, item {n}", entry) for n, entry in enumerate(value, 1))
        else:
            yield object_row(f"{name}, line {number}", value)


@dataclass(frozen=True, slots=True)
class _Record:
    line: int
    cells: list[str]
    written: str


def _delimited_rows(text: str, name: str, is_header: IsHeader) -> Iterator[Row]:
    lines = text.split("\n")
    skipped, delimiter, header = _find_header(lines, is_header)
    try:
        records = _records(lines, skipped, delimiter, csv.QUOTE_MINIMAL, name)
    except _BadQuotes as error:
        if delimiter != "\t":
            raise InputError(f"{name}, line {error.line}: a quote is left open or stray.") from None
        records = _records(lines, skipped, delimiter, csv.QUOTE_NONE, name)  # plain TSV keeps quotes as text
    records = [each for each in records if _holds_values(each.cells) and each.cells != header]
    usual = min([len(header), *(len(each.cells) for each in records)])
    if f"{delimiter} " in lines[skipped - 1] or all(len(each.cells) > len(header) for each in records):
        usual = max(len(header), min((len(each.cells) for each in records), default=0))
    for record in records:
        where, cells = f"{name}, line {record.line}", record.cells
        if any(cell.strip() for cell in cells[len(header) :]):
            yield _faulty(where, f"more cells than the header has; quote text that holds {delimiter!r}")
        elif len(cells) > usual and _splits_a_sentence(record.written, delimiter):
            yield _faulty(where, f"a {delimiter!r} seems to split a sentence into two cells; quote such text")
        else:
            yield Row.from_pairs(where, list(zip(header, cells, strict=False)))


def _holds_values(cells: list[str]) -> bool:
    return any(cell.strip() for cell in cells) and not is_fence("".join(cells))


def _splits_a_sentence(written: str, delimiter: str) -> bool:
    """Whether an unquoted delimiter seems to stand within a sentence. Empty last columns can hide the extra cell."""
    unquoted = re.sub(r'"[^"]*"', '""', written)
    return delimiter in ",;" and bool(re.search(rf"\w{delimiter} \w|\s\d{{1,3}}{delimiter}\d+\s", unquoted))


def _find_header(lines: list[str], is_header: IsHeader) -> tuple[int, str, list[str]]:
    """Return the header's line number, delimiter and cells. Titles may stand above it."""
    candidates = []
    for number, line in enumerate(lines[:HEADER_SEARCH_ROWS], 1):
        delimiter = find_delimiter([line], is_header)
        cells = split_line(line, delimiter)
        if is_header(cells):
            return number, delimiter, cells
        if sum(map(bool, cells)) > 1:
            candidates.append(cells)
    raise NoHeader(candidates[:1])


class _BadQuotes(Exception):
    def __init__(self, line: int) -> None:
        self.line = line


def _records(lines: list[str], skipped: int, delimiter: str, quoting: Any, name: str) -> list[_Record]:
    body = (f"{line}\n" for line in lines[skipped:])
    reader = csv.reader(body, delimiter=delimiter, quoting=quoting, strict=True, skipinitialspace=True)
    records, start, cell_count = [], skipped, 0
    try:
        for cells in reader:
            cell_count += len(cells)
            check_shape(name, cells=cell_count)
            end = skipped + reader.line_num
            records.append(_Record(start + 1, cells, "\n".join(lines[start:end])))
            start = end
    except csv.Error as error:
        if "field limit" in str(error):
            raise InputError(f"{name}, line {start + 1}: a cell is too long, or its quote is left open.") from error
        raise _BadQuotes(start + 1) from error
    return records
