"""Print a board in a terminal. Scores that do not fit beside the names continue in further tables below."""

import shutil
import sys
import textwrap
from collections.abc import Iterator, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluation.benchmarks.catalogue import SUITES
from evaluation.progress import printable
from leaderboard.board.columns import Column
from leaderboard.board.headline import headline_of
from leaderboard.board.query import Board, other_track
from leaderboard.report.exports import caption, rounded, row_notes

MIN_WIDTH = 60
NAME_WIDTH = 32
HEADING_WIDTH = 12


def board_lines(board: Board) -> Iterator[str]:
    width = max(MIN_WIDTH, shutil.get_terminal_size().columns) - 1
    console = Console(width=width, color_system=None)
    yield from textwrap.wrap(headline_of(board.query).text, width)
    yield ""
    yield from textwrap.wrap(caption(board), width)
    yield ""
    for table in _tables(board, console):
        with console.capture() as capture:
            console.print(table)
        yield from (line.rstrip() for line in capture.get().splitlines())
        yield ""
    for note in _notes(board):
        yield from textwrap.wrap(note, width, subsequent_indent="  ")


def _tables(board: Board, console: Console) -> Iterator[Table]:
    """Split the scores into tables that fit the console, because rich would otherwise cut the numbers short."""
    unlimited = console.options.update(width=sys.maxsize)
    columns: list[Column] = []
    first = True
    for column in board.shown:
        wider = _table(board, [*columns, column], with_origin=first)
        if columns and console.measure(wider, options=unlimited).maximum > console.width:
            yield _table(board, columns, with_origin=first)
            columns, first = [], False
        columns.append(column)
    yield _table(board, columns, with_origin=first)


def _table(board: Board, columns: Sequence[Column], with_origin: bool) -> Table:
    """Every cell is a Text, so that rich does not read a model's name as markup."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Rank", no_wrap=True)
    table.add_column("Run", justify="right", no_wrap=True)
    table.add_column("Model", overflow="fold")
    for column in columns:
        table.add_column(Text(_heading(column)), justify="right", no_wrap=True)
    for entry in board.entries:
        name = f"{entry.label} ({entry.origin})" if with_origin and entry.origin else entry.label
        name = textwrap.fill(printable(name), NAME_WIDTH)  # unlike rich, textwrap breaks a long name at its hyphens
        scores = [rounded(entry.cells[column.key], column) for column in columns]
        table.add_row(*map(Text, [entry.rank if entry.best_rank else "–", str(entry.run_id), name, *scores]))
    for row in board.published:
        name = row.label if with_origin else f"{row.name} (published)"
        table.add_row(*map(Text, ["", "", name, *map(row.printed, columns)]))
    return table


def _heading(column: Column) -> str:
    aim = f"ideal {column.ideal}" if isinstance(column.ideal, int) else column.ideal or "control"
    title = textwrap.wrap(column.family, HEADING_WIDTH) + textwrap.wrap(column.label, HEADING_WIDTH)
    return "\n".join([*title, f"({aim})"])


def _notes(board: Board) -> list[str]:
    notes = row_notes(board)
    notes += filter(None, [SUITES[board.query.suite].remark, other_track(board.query)])
    return [*notes, "`fairwhy runs show RUN` explains a row. `--format csv` has the intervals."]
