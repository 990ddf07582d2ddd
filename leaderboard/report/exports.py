"""A board as CSV, JSON, Markdown or LaTeX. In each, a model's name stays text."""

import csv
import io
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from typing import Any

from evaluation.benchmarks.catalogue import SUITES
from evaluation.files import not_a_formula
from leaderboard.board.columns import VIEWS, Column
from leaderboard.board.query import Board, Cell, Entry
from leaderboard.board.ranking import ranking_of
from leaderboard.report.typesetting import ascii_number, latex_table, markdown_table, markdown_text, number

# The fields of a cell, and the suffix that each adds to its column's heading.
PARTS = {"value": "", "low": " low", "high": " high", "n": " n"}
_ENTRY_FIELDS = [
    "model", "version", "technique", "kind", "parameters", "dtype", "quantisation", "served", "source", "created",
    "run_id", "base", "local_recipe", "saw_ecare", "best_rank", "worst_rank", "unranked", "damage",
]  # fmt: skip
_INTERVALS = "In brackets: 95% intervals."
_SCORES_PER_LATEX_TABLE = 6  # a board can have dozens, which would be scaled down until nobody could read them


def rounded(cell: Cell, column: Column) -> str:
    return cell.absence if cell.value is None else ascii_number(cell.value, column.digits)


def _with_interval(cell: Cell, column: Column) -> str:
    if cell.value is None:
        return cell.absence
    digits = column.digits if cell.value < 1000 else 0
    value, low, high = (number(part, digits) for part in (cell.value, cell.low, cell.high))
    return value if cell.low is None else f"{value}\n[{low}, {high}]"


def _name(entry: Entry) -> str:
    return " ".join((f"{entry.label} ({entry.origin})" if entry.origin else entry.label).split())


def _scores(entry: Entry, columns: Sequence[Column]) -> list[str]:
    return [_with_interval(entry.cells[column.key], column) for column in columns]


def caption(board: Board) -> str:
    query, suite = board.query, SUITES[board.query.suite]
    ranking = ranking_of(suite, query.track)
    rule = f" {ranking.pool.rule}" if ranking and ranking.pool else ""
    return (
        f"FairWhy's {suite.name} suite, version {suite.version}: {VIEWS[query.view].lower()}, ranked by "
        f"{board.rank_columns[0].title}.{rule} A range of ranks means that those places cannot be told apart."
    )


def _described(column: Column) -> dict[str, Any]:
    spec = column.spec
    return {"key": column.key, "title": column.title, "meaning": spec.meaning, "ideal": spec.ideal, "role": spec.role}


def as_data(board: Board) -> dict[str, Any]:
    return {
        "suite": board.query.suite,
        "suite_version": SUITES[board.query.suite].version,
        "view": board.query.view,
        "category": board.query.category,
        "total": board.total,
        "columns": list(map(_described, board.columns)),
        "rank_columns": list(map(_described, board.rank_columns)),
        "entries": [asdict(entry) for entry in board.entries],
        "published": [asdict(row) for row in board.published],
    }


def as_json(board: Board) -> str:
    return json.dumps(as_data(board), indent=2) + "\n"


def full_rows(board: Board) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of the CSV export: unrounded, with intervals, and with None for n/a."""
    header = ["suite", *_ENTRY_FIELDS]
    header += [column.title + suffix for column in board.shown for suffix in PARTS.values()]
    rows = []
    for entry in board.entries:
        fields = [getattr(entry, name) for name in _ENTRY_FIELDS]
        scores = [getattr(entry.cells[column.key], part) for column in board.shown for part in PARTS]
        rows.append([board.query.suite, *fields, *scores])
    return header, rows


def as_csv(board: Board) -> str:
    header, rows = full_rows(board)
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(header)
    writer.writerows(map(not_a_formula, row) for row in rows)
    return text.getvalue()


def as_markdown(board: Board) -> str:
    rows = [["Rank", "Model", "Kind", *(column.title for column in board.shown), "Source", "Run"]]
    rows += [[e.rank, _name(e), e.kind, *_scores(e, board.shown), e.source, str(e.run_id)] for e in board.entries]
    rows += [["", row.label, "", *map(row.printed, board.shown), "published", ""] for row in board.published]
    table = markdown_table(rows, f"lll{'r' * len(board.shown)}lr")
    return f"{table}\n{markdown_text(f'{caption(board)} {_INTERVALS}')}\n"


def as_latex(board: Board) -> str:
    tables = []
    for start in range(0, len(board.shown), _SCORES_PER_LATEX_TABLE):
        columns = board.shown[start : start + _SCORES_PER_LATEX_TABLE]
        rows = [["Rank", "Model", *(column.title for column in columns)]]
        for entry in board.entries:
            name = " ".join(entry.short_label.split())
            rows.append([entry.rank if entry.best_rank else "–", name, *_scores(entry, columns)])
        rows += [["", row.label, *map(row.printed, columns)] for row in board.published]
        title = caption(board) if start == 0 else f"FairWhy's {board.query.suite} suite, continued."
        tables.append(latex_table(rows, "ll" + "r" * len(columns), f"{title} {_INTERVALS}"))
    return "\n".join(tables)


# Each format's writer, file ending and media type.
FORMATS: dict[str, tuple[Callable[[Board], str], str, str]] = {
    "csv": (as_csv, "csv", "text/csv"),
    "json": (as_json, "json", "application/json"),
    "markdown": (as_markdown, "md", "text/markdown"),
    "latex": (as_latex, "tex", "text/x-tex"),
}
