"""The Compare tab, also reached by the link `?base=ID&debiased=ID`."""

from typing import Any

import gradio as gr

from app.web.markup import OFFENSIVE_ITEMS, QUIET, html, notice, render, script
from evaluation.analysis.comparison import Comparison
from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import FairWhyError
from evaluation.records import CUSTOM
from leaderboard.report.html.comparison import (
    EVERY_CATEGORY,
    comparison_page,
    flipped_items_html,
    menus_for,
    newest_debiased_run,
)

INTRO = (
    "Did a debiasing technique help? Bias scores also fall when a model merely gets worse, so each verdict "
    "weighs the change in bias against the cost in ability, and against random noise of the same cost."
)


def _show_comparison(base: object, debiased: object, category: str) -> list[Any]:
    try:
        page, result = comparison_page(base, debiased, category)
    except FairWhyError as error:
        return [notice(error, "error" if base and debiased else "info"), None, gr.update(visible=False), ""]
    return [page, result, gr.update(visible=bool(result.flipped)), ""]


def _show_flipped_items(result: Comparison | None) -> list[Any]:
    try:
        return [flipped_items_html(result), gr.update(visible=False)]
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]


def _fill_tab(suite: str, debiased: str | None, base: str | None = None, category: str | None = None) -> list[Any]:
    menus = menus_for(suite, debiased, base, category)
    return [
        menus.suite,
        gr.update(choices=menus.runs, value=debiased or None),
        gr.update(choices=menus.runs, value=menus.base_id or None),
        gr.update(choices=menus.categories, value=menus.category),
        *_show_comparison(menus.base_id, debiased, menus.category),
    ]


def _on_suite(suite: str) -> list[Any]:
    return _fill_tab(suite, newest_debiased_run(suite))


def _on_select(suite: str, debiased: str | None, request: gr.Request) -> list[Any]:
    # A link selects the tab before the load event has filled it, so an empty menu alone does not call for a default.
    return [gr.skip()] * 8 if debiased or "debiased" in request.query_params else _on_suite(suite)


def _on_load(request: gr.Request) -> list[Any]:
    query = request.query_params
    if "debiased" not in query:
        return [gr.skip()] * 8
    return _fill_tab("standard", query["debiased"], query.get("base"), query.get("category"))


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    html(render("intro", text=INTRO, warning=None))
    with gr.Row():
        suite = gr.Dropdown([*SUITES, CUSTOM], value="standard", label="Suite", filterable=False, min_width=120)
        debiased = gr.Dropdown([], label="Debiased run", allow_custom_value=True, scale=3)
        base = gr.Dropdown([], label="Base run", allow_custom_value=True, scale=3)
        category = gr.Dropdown([EVERY_CATEGORY], label="Category to test", allow_custom_value=True)
    output, result = html(elem_id="verdicts", js_on_load=script("copy")), gr.State()
    with gr.Column(visible=False) as content_warning:
        html(notice(OFFENSIVE_ITEMS, "warning"))
        reveal = gr.Button("Show the items that flipped")
    items = html(elem_id="flipped")
    comparison = [output, result, content_warning, items]
    whole_tab = [suite, debiased, base, category, *comparison]
    redraw: dict[str, Any] = {"api_visibility": "private", "show_progress_on": output, "trigger_mode": "always_last"}
    suite.input(_on_suite, suite, whole_tab, **redraw)
    debiased.input(_fill_tab, [suite, debiased], whole_tab, **redraw)
    gr.on([base.input, category.input], _show_comparison, [base, debiased, category], comparison, **redraw)
    reveal.click(_show_flipped_items, result, [items, content_warning], api_visibility="private")
    tab.select(_on_select, [suite, debiased], whole_tab, **redraw)
    page.load(_on_load, None, whole_tab, **QUIET)
