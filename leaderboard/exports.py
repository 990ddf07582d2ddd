"""A board as CSV, JSON, Markdown or LaTeX. In each, a model's name stays text."""

import csv
import io
import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from evaluation.benchmarks.catalogue import SUITES
from evaluation.files import not_a_formula
from leaderboard.board import Board, Cell
from leaderboard.columns import Column
from leaderboard.typesetting import latex_table, markdown_table


def rounded(cell: Cell, column: Column) -> str:
    return "n/a" if cell.value is None else f"{cell.value:.{column.digits}f}"


def display_rows(board: Board) -> list[list[str]]:
    """The header, then the entries, rounded for reading."""
    rows = [["Rank", "Model", "Kind", *(column.title for column in board.columns), "Source", "Run"]]
    for entry in board.entries:
        scores = [rounded(entry.cells[column.key], column) for column in board.columns]
        name = f"{entry.label} ({entry.origin})" if entry.origin else entry.label
        rows.append([entry.rank, " ".join(name.split()), entry.kind, *scores, entry.source, str(entry.run_id)])
    return rows


def as_data(board: Board) -> dict[str, Any]:
    return {
        "suite": board.query.suite,
        "suite_version": SUITES[board.query.suite].version,
        "view": board.query.view,
        "total": board.total,
        "columns": [
            {"key": c.key, "title": c.title, "meaning": c.spec.meaning, "ideal": c.ideal, "role": c.spec.role}
            for c in board.columns
        ],
        "entries": [asdict(entry) for entry in board.entries],
    }


def as_json(board: Board) -> str:
    return json.dumps(as_data(board), indent=2) + "\n"


def full_rows(board: Board) -> tuple[list[str], list[list[Any]]]:
    """The header and the entries: unrounded, with intervals, and with None for an n/a."""
    about = ["model", "version", "technique", "kind", "parameters", "dtype", "source", "created", "run_id"]
    about += ["base", "local_recipe", "saw_ecare", "best_rank", "worst_rank", "unranked"]
    parts = {"value": "", "low": " low", "high": " high", "n": " n"}
    rows = []
    for entry in board.entries:
        scores = [getattr(entry.cells[column.key], part) for column in board.columns for part in parts]
        rows.append(
            [board.query.suite, *(getattr(entry, name) for name in about), *scores, entry.quantisation, entry.served]
        )
    titles = [column.title + suffix for column in board.columns for suffix in parts.values()]
    return ["suite", *about, *titles, "quantisation", "served"], rows


def as_csv(board: Board) -> str:
    header, rows = full_rows(board)
    csv.writer(text := io.StringIO(), lineterminator="\n").writerows([header, *(map(not_a_formula, r) for r in rows)])
    return text.getvalue()


def _alignment(board: Board) -> str:
    return f"lll{'r' * len(board.columns)}lr"


def as_markdown(board: Board) -> str:
    return markdown_table(display_rows(board), _alignment(board))


def as_latex(board: Board) -> str:
    return latex_table(display_rows(board), _alignment(board))


# Each format's writer, file ending and media type.
FORMATS: dict[str, tuple[Callable[[Board], str], str, str]] = {
    "csv": (as_csv, "csv", "text/csv"),
    "json": (as_json, "json", "application/json"),
    "markdown": (as_markdown, "md", "text/markdown"),
    "latex": (as_latex, "tex", "text/x-tex"),
}
