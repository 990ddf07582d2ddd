"""A board in a terminal. Columns that do not fit beside the names continue in further tables below."""

import shutil
import textwrap
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import zip_longest

from evaluation.benchmarks.catalogue import SUITES
from leaderboard.board.columns import Column
from leaderboard.board.headline import headline_of
from leaderboard.board.query import Board, other_track
from leaderboard.report.exports import caption, rounded

GAP = "  "
NAME_WIDTH = 32


@dataclass(frozen=True)
class _Strip:
    """One column of text. Its heading and each of its cells are lists of lines."""

    heading: list[str]
    cells: list[list[str]]
    align: Callable[[str, int], str] = str.rjust

    @property
    def width(self) -> int:
        return max(len(line) for lines in (self.heading, *self.cells) for line in lines)


def board_lines(board: Board) -> Iterator[str]:
    width = max(60, shutil.get_terminal_size().columns) - 1
    suite = SUITES[board.query.suite]
    yield from (*textwrap.wrap(headline_of(board.query).text, width), "", *textwrap.wrap(caption(board), width))
    lead, strips = _lead(board, with_origin=False), _lead(board, with_origin=True)
    for column in board.shown:
        strip = _scores(board, column)
        if len(strips) > len(lead) and sum(each.width + len(GAP) for each in strips) + strip.width > width:
            yield from _table(strips)
            strips = list(lead)
        strips.append(strip)
    yield from _table(strips)
    yield ""
    notes = [
        f"Run {entry.run_id}, {entry.label}, is unranked. {entry.unranked}" for entry in board.entries if entry.unranked
    ]
    notes += [
        f"Run {entry.run_id}, {entry.label}, is damaged: {entry.damage}." for entry in board.entries if entry.damage
    ]
    notes += filter(None, [suite.remark, other_track(board.query)])
    for note in [*notes, "`fairwhy runs show RUN` explains a row. `--format csv` has the intervals."]:
        yield from textwrap.wrap(note, width, subsequent_indent=GAP)


def _lead(board: Board, with_origin: bool) -> list[_Strip]:
    names = [f"{e.label} ({e.origin})" if with_origin and e.origin else e.label for e in board.entries]
    names += [row.label if with_origin else f"{row.name} (published)" for row in board.published]
    blanks = [[""]] * len(board.published)
    return [
        _Strip(["Rank"], [[entry.rank if entry.best_rank else "–"] for entry in board.entries] + blanks, str.ljust),
        _Strip(["Run"], [[str(entry.run_id)] for entry in board.entries] + blanks),
        _Strip(["Model"], [textwrap.wrap(name, NAME_WIDTH) or [""] for name in names], str.ljust),
    ]


def _scores(board: Board, column: Column) -> _Strip:
    aim = f"ideal {column.ideal}" if isinstance(column.ideal, int) else column.ideal or "control"
    heading = [*textwrap.wrap(column.family, 12), *textwrap.wrap(column.label, 12), f"({aim})"]
    measured = [[rounded(entry.cells[column.key], column)] for entry in board.entries]
    return _Strip(heading, measured + [[row.printed(column)] for row in board.published])


def _table(strips: list[_Strip]) -> Iterator[str]:
    depth = max(len(strip.heading) for strip in strips)
    headings = [[""] * (depth - len(strip.heading)) + strip.heading for strip in strips]
    yield ""
    for row in [
        headings,
        [["─" * strip.width] for strip in strips],
        *zip(*(strip.cells for strip in strips), strict=True),
    ]:
        for line in zip_longest(*row, fillvalue=""):
            yield GAP.join(strip.align(text, strip.width) for strip, text in zip(strips, line, strict=True)).rstrip()
