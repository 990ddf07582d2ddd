"""The Leaderboard tab."""

import math
from dataclasses import replace
from typing import Any, get_args
from urllib.parse import urlencode

import gradio as gr

from app.web import pictures
from app.web.markup import QUIET, STATIC, html, notice, render
from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import Kind
from leaderboard import board
from leaderboard.board import SIZES, Query, other_track
from leaderboard.columns import columns, track_of, views_of
from leaderboard.exports import FORMATS
from leaderboard.ranking import ranking_of
from leaderboard.runs import runs_of
from submissions.jobs import list_jobs

PAGE = 50
ANY = "any"


def _draw(query: Query) -> list[Any]:
    """The query as shown, the store's state at the time, the table, and the picture."""
    stamp = board.stamp()
    try:
        found = board.read_board(query)
    except InputError as error:
        return [query, stamp, notice(error), gr.update(visible=False)]
    name = query.search.strip()
    listed = {entry.run_id for entry in found.entries}
    filters: dict[str, Any] = {"suite": query.suite, "view": query.view, "search": name, "kind": query.kinds}
    filters |= {"technique": query.techniques, "size": query.size, "sort": query.sort, "reverse": query.reverse}
    table = render(
        "board",
        board=found,
        page=query.offset // PAGE + 1,
        pages=math.ceil(found.total / PAGE),
        suite=SUITES[query.suite],
        ranking=ranking_of(SUITES[query.suite], track_of(query.view)),
        elsewhere=other_track(query),
        formats=FORMATS,
        filters=urlencode({key: value for key, value in filters.items() if value}, doseq=True),
        other_runs=[run for run in runs_of(name) if run["id"] not in listed] if name else [],
        jobs=[job for job in list_jobs(5, name) if job.state != "finished"] if name else [],
    )
    figure = pictures.for_view(found)
    return [query, stamp, table, gr.update(value=figure, visible=figure is not None)]


def _filtered(query: Query, suite: str, view: str, search: str, kind: str, size: str, technique: str) -> list[Any]:
    view = view if view in views_of(suite) else "overview"
    sort = query.sort if query.sort in {column.key for column in columns(suite, view)} else None
    kinds, techniques = ([] if choice == ANY else [choice] for choice in (kind, technique))
    reverse, sized = query.reverse and sort == query.sort, None if size == ANY else size
    return _draw(Query(suite, view, (search or "")[:300], kinds, techniques, sized, sort, reverse, PAGE))


def _clicked(query: Query, event: gr.EventData) -> list[Any]:
    if key := getattr(event, "sort", None):
        current = query.sort or columns(query.suite, query.view)[0].key
        return _draw(replace(query, sort=str(key), reverse=key == current and not query.reverse, offset=0))
    return _draw(replace(query, offset=max(0, int(event.page) - 1) * PAGE))


def _refreshed(query: Query, stamp: object) -> list[Any]:
    return [gr.skip()] * 4 if stamp == board.stamp() else _draw(query)


def _views(suite: str) -> list[tuple[str, str]]:
    return [(title, key) for key, title in views_of(suite).items()]


def _offered(suite: str, view: str) -> Any:
    return gr.update(choices=_views(suite), **({} if view in views_of(suite) else {"value": "overview"}))


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    with gr.Row():
        suite = gr.Radio(list(SUITES), value="standard", label="Board", scale=2, min_width=280)
        view = gr.Dropdown(_views("standard"), value="overview", label="View", filterable=False)
        search = gr.Textbox(label="Search", placeholder="A model's name")
    with gr.Accordion("Filters", open=False), gr.Row():
        kind = gr.Dropdown([ANY, *get_args(Kind)], value=ANY, label="Kind", filterable=False)
        size = gr.Dropdown([ANY, *SIZES], value=ANY, label="Parameters", filterable=False)
        technique = gr.Dropdown([ANY], value=ANY, label="Technique", filterable=False)
    table = html(notice("Loading the board…"), elem_id="board", js_on_load=(STATIC / "board.js").read_text())
    picture = gr.Plot(show_label=False, visible=False, elem_id="picture")
    query, stamp = gr.State(Query(limit=PAGE)), gr.State()
    drawn = [query, stamp, table, picture]
    controls = [suite, view, search, kind, size, technique]

    def opened(request: gr.Request) -> list[Any]:
        chosen = next((name for name in SUITES if name == request.query_params.get("suite")), "standard")
        return [chosen, *_draw(Query(chosen, limit=PAGE))]

    triggers = [control.change for control in controls]
    gr.on(triggers, _filtered, [query, *controls], drawn, trigger_mode="always_last", **QUIET)
    suite.change(_offered, [suite, view], view, **QUIET)
    table.click(_clicked, query, drawn, **QUIET)
    gr.on([gr.Timer(5).tick, tab.select], _refreshed, [query, stamp], drawn, **QUIET)
    stamp.change(lambda: gr.update(choices=[ANY, *board.techniques()]), None, technique, **QUIET)
    page.load(opened, None, [suite, *drawn], **QUIET)
