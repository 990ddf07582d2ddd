"""Stream the rows of a corpus that is saved as CSV or TSV."""

import csv
import re
from collections import deque
from collections.abc import Iterator, Sequence
from itertools import chain, dropwhile

from evaluation.data.readers.rows import field_name
from evaluation.data.readers.table_files import find_delimiter, is_fence, is_preamble, split_line
from evaluation.errors import InputError, warn

TEXT_FIELDS = ("text", "content", "raw_content", "body", "article", "document", "passage", "paragraph", "sentence")
_TEXT_NAMES = frozenset(map(field_name, TEXT_FIELDS))


def _names_the_text(cells: Sequence[str]) -> bool:
    """Whether these are column names, one of which is the text's. A sentence may have such a word between commas."""
    are_short = all(len(cell.split()) <= 5 for cell in cells) and not "".join(cells).rstrip().endswith((".", "!", "?"))
    return are_short and any(field_name(cell) in _TEXT_NAMES for cell in cells)


def _cells(line: str) -> list[str]:
    return split_line(line, find_delimiter([line], _names_the_text))


def header_place(head: Sequence[str], is_named_a_table: bool, name: str) -> int | None:
    """The index of the header among a file's first lines, if it has one."""
    filled = [place for place, line in enumerate(head) if not is_preamble(line)]
    if not filled:
        return None
    first = _cells(head[filled[0]])
    if not is_named_a_table and not head[0].startswith("sep="):
        is_prose = len(first) == 1 or re.search("[,;] ", head[filled[0]])
        return filled[0] if _names_the_text(first) and not is_prose else None
    for place in filled:
        if _names_the_text(_cells(head[place])):
            if place != filled[0]:
                warn(f"{name}: line {place + 1} is taken for the header, and the lines above it are left out.")
            return place
    return filled[0] if all(re.fullmatch(r"([\w:-]+( \w+)?)?", cell.strip()) for cell in first) else None


def table_rows(lines: Iterator[str], name: str, number: int) -> Iterator[tuple[str, dict[str, str]]]:
    """Yield each row with its place. `lines` starts with the header, which is line `number` of the file."""
    first = next(lines)
    delimiter = find_delimiter([first], _names_the_text)
    header = split_line(first, delimiter)
    for where, cells in _records(lines, delimiter, name, number + 1):
        if any(cell.strip() for cell in cells[len(header) :]):
            raise InputError(f"{where}: more cells than the header has; quote text that holds {delimiter!r}.")
        if any(cell.strip() for cell in cells) and cells != header and not is_fence(cells[0]):
            yield where, dict(zip(header, cells, strict=False))


def single_column(head: Sequence[str], rest: Iterator[str], name: str) -> Iterator[str]:
    """The texts of a table without a header. It must have one column, since nothing says which holds the text."""
    body = list(dropwhile(is_preamble, head))
    filled = [line for line in body if not is_preamble(line)]
    # In a sentence, a space follows each comma.
    if filled and all(re.search(r"\S\t+\S|[,;|][^\s,;|]", re.sub(r'"[^"]*"', "x", line)) for line in filled):
        raise InputError(f"{name} has several columns, and none is called text; name it in a header.")
    for _, cells in _records(chain(body, rest), "\t", name, len(head) - len(body) + 1):
        text = " ".join(cells).strip()
        yield "" if is_fence(text) else text


def _records(lines: Iterator[str], delimiter: str, name: str, number: int) -> Iterator[tuple[str, list[str]]]:
    """Yield each record's place and cells. Where quotes do not enclose a cell, as in plain TSV, they are text."""
    returned: deque[str] = deque()
    used: list[str] = []

    def feed() -> Iterator[str]:
        while (line := returned.popleft() if returned else next(lines, None)) is not None:
            used.append(line)
            yield line

    while True:
        used.clear()
        where = f"{name}, line {number}"
        try:
            cells = next(csv.reader(feed(), delimiter=delimiter, strict=True, skipinitialspace=True), None)
        except csv.Error as error:
            if "field limit" in str(error) and '"' in used[0]:
                raise InputError(f"{where}: a cell is too long, or its quote is open; use JSON Lines.") from error
            cells = used[0].rstrip("\n").split(delimiter)
            returned.extendleft(reversed(used[1:]))
            del used[1:]
        if cells is None:
            return
        yield where, cells
        number += len(used)
