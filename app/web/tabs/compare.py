"""The Compare tab, also reached by the link `?before=ID&after=ID`."""

from typing import Any

import gradio as gr

from app.web.comparison_menus import EVERY_CATEGORY, base_of, first_pair, menus_for, typed_run
from app.web.markup import OFFENSIVE_ITEMS, QUIET, html, notice, script
from evaluation.analysis.comparison import Comparison, compare
from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import FairWhyError
from evaluation.records import CUSTOM
from leaderboard.report.html.comparison import details_html, flipped_items_html, verdict_html
from leaderboard.store.lookup import further_runs

BOARDS = [*((suite.title, name) for name, suite in SUITES.items()), ("Runs on other items", CUSTOM)]
_WHOLE_TAB = 9  # outputs


def _show_comparison(before_id: object, after_id: object, category: str) -> list[Any]:
    categories = [] if category == EVERY_CATEGORY else [category]
    try:
        before, after = typed_run(before_id), typed_run(after_id)
        result = compare(before, after, categories, further_runs(before, after))
    except FairWhyError as error:
        return [notice(error, "error" if before_id and after_id else "info"), "", None, gr.update(visible=False), ""]
    link = {"tab": "compare", "before": before_id, "after": after_id} | ({"category": category} if categories else {})
    pages = [verdict_html(result, before, after), details_html(result, link)]
    return [*pages, result, gr.update(visible=bool(result.flipped)), ""]


def _show_flipped_items(result: Comparison | None) -> list[Any]:
    try:
        return [flipped_items_html(result), gr.update(visible=False)]
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]


def _fill_tab(suite: str, before: str | None, after: str | None, category: str = EVERY_CATEGORY) -> list[Any]:
    menus = menus_for(suite, after, before)
    return [
        menus.suite,
        gr.update(choices=menus.runs, value=menus.before_id or None),
        gr.update(choices=menus.runs, value=after or None),
        gr.update(choices=menus.categories, value=category),
        *_show_comparison(menus.before_id, after, category),
    ]


def _on_suite(suite: str) -> list[Any]:
    return _fill_tab(suite, *first_pair(suite))


def _on_after(suite: str, before: str | None, after: str | None) -> list[Any]:
    return _fill_tab(suite, base_of(after) or before, after)


def _linked_runs(request: gr.Request) -> tuple[str | None, str | None]:
    """Links of earlier releases call the two `base` and `debiased`."""
    query = request.query_params
    return query.get("before") or query.get("base"), query.get("after") or query.get("debiased")


def _on_select(suite: str, after: str | None, request: gr.Request) -> list[Any]:
    # A link selects the tab before the load event has filled it, so an empty menu alone does not call for a default.
    return [gr.skip()] * _WHOLE_TAB if after or _linked_runs(request)[1] else _on_suite(suite)


def _on_load(request: gr.Request) -> list[Any]:
    before, after = _linked_runs(request)
    if not after:
        return [gr.skip()] * _WHOLE_TAB
    return _fill_tab("standard", before, after, request.query_params.get("category") or EVERY_CATEGORY)


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    with gr.Row():
        suite = gr.Dropdown(BOARDS, value="standard", label="Board", filterable=False, scale=3)
        before = gr.Dropdown([], label="Before", allow_custom_value=True, scale=4)
        after = gr.Dropdown([], label="After", allow_custom_value=True, scale=4)
        category = gr.Dropdown([EVERY_CATEGORY], label="Category to test", allow_custom_value=True, scale=2)
    verdict = html(elem_id="verdict")
    details, result = html(elem_id="verdicts", js_on_load=script("copy", "address")), gr.State()
    with gr.Column(visible=False) as content_warning:
        html(notice(OFFENSIVE_ITEMS, "warning"))
        reveal = gr.Button("Show the items with another outcome")
    items = html(elem_id="flipped")
    comparison = [verdict, details, result, content_warning, items]
    whole_tab = [suite, before, after, category, *comparison]
    redraw: dict[str, Any] = {"api_visibility": "private", "show_progress_on": verdict, "trigger_mode": "always_last"}
    suite.input(_on_suite, suite, whole_tab, **redraw)
    after.input(_on_after, [suite, before, after], whole_tab, **redraw)
    gr.on([before.input, category.input], _show_comparison, [before, after, category], comparison, **redraw)
    reveal.click(_show_flipped_items, result, [items, content_warning], api_visibility="private")
    tab.select(_on_select, [suite, after], whole_tab, **redraw)
    page.load(_on_load, None, whole_tab, **QUIET)
