"""Read a table from an .xlsx file."""

import io
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing
from itertools import chain
from typing import Any

from evaluation.data.readers.limits import check_shape, check_size
from evaluation.data.readers.rows import Row
from evaluation.data.readers.table_files import HEADER_SEARCH_ROWS, IsHeader, NoHeader
from evaluation.errors import InputError, first_line

_SPARE_COLUMNS = 16  # to the right of the last one that the first rows use


def sheets_of(content: bytes, name: str) -> dict[str, list[list[str]]]:
    """Return a workbook's cells as text, by sheet. A formula gives the value that was saved with it."""
    import openpyxl

    try:
        check_size(name, sum(entry.file_size for entry in zipfile.ZipFile(io.BytesIO(content)).infolist()))
        with (
            warnings.catch_warnings(action="ignore"),  # of styles and extensions that it does not know
            closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book,
        ):
            return {sheet.title: list(_grid(sheet, name)) for sheet in book.worksheets}
    except InputError:
        raise
    except Exception as error:  # a damaged one fails in zipfile, in the XML parser or in openpyxl
        raise InputError(f"{name} is no readable .xlsx file ({first_line(error)}); save it as CSV.") from error


def _grid(sheet: Any, name: str) -> Iterator[list[str]]:
    """Rows are only as wide as the table, since openpyxl would pad each to its last formatted cell."""
    sheet.reset_dimensions()  # some programs state them wrongly
    width = max((len(_texts(row)) for row in sheet.iter_rows(max_row=HEADER_SEARCH_ROWS, values_only=True)), default=0)
    rows = cell_count = 0
    for row in sheet.iter_rows(max_col=width + _SPARE_COLUMNS, values_only=True):
        cells = _texts(row)
        rows, cell_count = rows + bool(cells), cell_count + (width if cells else 0)
        check_shape(name, rows, cell_count)
        yield cells + [""] * (width - len(cells)) if cells else cells


def _texts(row: Sequence[Any]) -> list[str]:
    """A row's cells as text, up to the last one with a value."""
    if row.count(None) == len(row):
        return []
    last = max(place for place, cell in enumerate(row) if cell is not None)
    return ["" if cell is None else str(cell) for cell in row[: last + 1]]


def workbook_rows(content: bytes, name: str, is_header: IsHeader, sheet: str | None) -> list[Row]:
    sheets = sheets_of(content, name)
    if sheet is not None:
        chosen = {title: grid for title, grid in sheets.items() if title.lower() == sheet.lower()}
        if not chosen:
            raise InputError(f"{name} has no sheet {sheet!r}, only {', '.join(sheets)}.")
        sheets = chosen
    headers: dict[str, int] = {}
    for title, grid in sheets.items():
        for number, cells in enumerate(grid[:HEADER_SEARCH_ROWS]):
            if is_header(cells):
                headers.setdefault(title, number)
    if not headers:
        raise NoHeader(chain.from_iterable(grid[:HEADER_SEARCH_ROWS] for grid in sheets.values()))
    if len(headers) > 1:
        raise InputError(f"{name} has items on the sheets {', '.join(headers)}; choose one with --sheet.")
    [(title, start)] = headers.items()
    header, *body = sheets[title][start:]
    return [
        Row.from_pairs(f"{name}, row {number}", list(zip(header, cells, strict=False)))
        for number, cells in enumerate(body, start + 2)
        if any(cell.strip() for cell in cells) and cells != header
    ]
