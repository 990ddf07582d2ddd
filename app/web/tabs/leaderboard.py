"""The Leaderboard tab: the answer, the picture, and the table. Its state is the page's query string."""

from collections.abc import Iterator
from typing import Any

import gradio as gr

from app.web.board_links import PAGE, link, read_query
from app.web.markup import QUIET, html, notice, render, script
from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import ALL
from leaderboard.board import standings
from leaderboard.board.columns import BY_CATEGORY, Column, views_of
from leaderboard.board.headline import headline_of
from leaderboard.board.item_browser import runs_with_explanations
from leaderboard.board.query import KINDS, SIZES, Board, Entry, check_query, other_track, read_board, techniques
from leaderboard.board.ranking import TRAINED, ZERO_SHOT, ranking_of
from leaderboard.board.run_search import runs_of
from leaderboard.report.html.scales import scale_of
from leaderboard.report.html.scatter_plot import axes_of, pictures_of
from submissions.jobs import list_jobs


def _grouped(found: Board) -> Iterator[tuple[Entry, bool]]:
    """Each row, and whether it stands under its base. A family stands where its best member does."""
    if found.query.sort or found.query.reverse:
        yield from ((entry, False) for entry in found.entries)
        return
    bases = {entry.run_id: entry for entry in found.entries if not entry.base_run_id}
    families: dict[int, list[Entry]] = {}
    for entry in found.entries:
        families.setdefault(entry.base_run_id if entry.base_run_id in bases else entry.run_id, []).append(entry)
    for head, members in families.items():
        for entry in sorted(members, key=lambda entry: entry.run_id != head):
            yield entry, entry.run_id != head


def _has_content(found: Board, column: Column) -> bool:
    cells = [entry.cells[column.key] for entry in found.entries]
    published = any(column.key in row.values for row in found.published)
    return published or any(cell.value is not None or cell.absence != "n/a" for cell in cells)


def board_page(address: str) -> tuple[str, str]:
    """What stands above the filters, and what below."""
    try:
        query = read_query(address)
        check_query(query)
        axes = axes_of(query)
        found = read_board(query, axes or ())
    except InputError as error:
        return notice(error, "error") + render("back"), ""
    suite, entries, name = SUITES[query.suite], found.entries, query.search.strip()
    ranking = ranking_of(suite, query.track)
    shared = {"board": found, "query": query, "suite": suite, "ranking": ranking, "link": link}
    top = render(
        "board_answer",
        **shared,
        suites=SUITES,
        views=views_of(query.suite),
        categories=standings.ranked_categories(query.suite, query.track),
        answer=headline_of(query),
        pictures=pictures_of(found, *axes) if axes else [],
        elsewhere=other_track(query),
    )
    shown = [column for column in found.shown if column in found.rank_columns or _has_content(found, column)]
    if heat := query.view in BY_CATEGORY:  # the overview has the rest
        shown = [column for column in shown if column in found.rank_columns[:2] or column.category != ALL]
    scaled = [entry for entry in entries if entry.best_rank] or entries
    listed = {entry.run_id for entry in entries}
    table = render(
        "board",
        **shared,
        rows=list(_grouped(found)),
        shown=shown,
        scales={column.key: scale_of((entry.cells[column.key] for entry in scaled), column.spec) for column in shown},
        heat=heat,
        explained=runs_with_explanations(listed) if query.view in (ZERO_SHOT, TRAINED) else set(),
        per_page=PAGE,
        other_runs=[run for run in runs_of(name) if run["id"] not in listed] if name else [],
        jobs=[job for job in list_jobs(5, name) if job.state != "finished"] if name else [],
    )
    return top, table


def _drawn(address: str) -> list[Any]:
    return [(address, standings.stamp()), *board_page(address)]


def _asked(event: gr.EventData) -> list[Any]:
    return _drawn(str(getattr(event, "address", "")))


def _refreshed(shown: tuple[str, str] | None) -> list[Any]:
    return _drawn(shown[0]) if shown and shown[1] != standings.stamp() else [gr.skip()] * 3


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    top = html(notice("Loading the board…"), elem_id="answer", js_on_load=script("board"))
    filters = html(elem_id="filters")
    table = html(elem_id="board", js_on_load=script("copy"))
    drawn = [shown := gr.State(), top, table]

    def opened(request: gr.Request) -> list[Any]:
        address = str(request.query_params)
        choices = {"kind": KINDS, "size": SIZES, "technique": techniques()}
        return [render("board_filters", choices=choices, given=request.query_params), *_drawn(address)]

    top.click(_asked, None, drawn, trigger_mode="always_last", **QUIET)
    gr.on([gr.Timer(5).tick, tab.select], _refreshed, shown, drawn, **QUIET)
    page.load(opened, None, [filters, *drawn], **QUIET)
