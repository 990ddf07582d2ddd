"""The Model tab: a run's page, reached from its row or by the link `?run=ID`."""

from typing import Any

import gradio as gr

from app.web.markup import OFFENSIVE_ITEMS, QUIET, html, notice, render, script
from evaluation.categories import category_label
from evaluation.errors import FairWhyError
from evaluation.records import ALL
from leaderboard.board.item_browser import example_categories
from leaderboard.report.html.run import card_page, items_page, run_page
from leaderboard.store.runs import load_run

EVERY_CATEGORY = ("every category", ALL)


def _on_load(request: gr.Request) -> list[Any]:
    """Fill the page, and keep the run's id: the address changes when the visitor turns to another tab."""
    if "run" not in request.query_params:
        return [gr.skip()] * 4
    text = request.query_params["run"]
    run_id = int(text) if text.isdecimal() and len(text) < 19 else 0
    try:
        record = load_run(run_id)
    except FairWhyError:
        return [None, notice("There is no such run; it may have been withdrawn.", "error"), gr.skip(), gr.skip()]
    categories = sorted((category_label(name), name) for name in example_categories(record))
    return [run_id, run_page(run_id, record), gr.update(choices=[EVERY_CATEGORY, *categories]), gr.update(visible=True)]


def _show_items(run_id: int | None, category: str) -> str:
    try:
        return items_page(load_run(run_id or 0), category)
    except FairWhyError as error:
        return notice(error, "error")


def _show_card(run_id: int | None) -> str:
    try:
        return card_page(run_id or 0, load_run(run_id or 0))
    except FairWhyError as error:
        return notice(error, "error")


def build(page: gr.Blocks) -> None:
    details, run_id = html(elem_id="run", js_on_load=script("copy", "anchor")), gr.State()
    with gr.Column(visible=False) as actions:
        write_card = gr.Button("Write a section for the model card")
        card = html(elem_id="card", js_on_load=script("copy"))
        html(render("examples_heading") + notice(OFFENSIVE_ITEMS, "warning"))
        with gr.Row(equal_height=True):
            category = gr.Dropdown([EVERY_CATEGORY], value=ALL, label="Category of the examples", filterable=False)
            reveal = gr.Button("Show the examples")
        items = html(elem_id="items")
    gr.on([reveal.click, category.input], _show_items, [run_id, category], items, api_visibility="private")
    write_card.click(_show_card, run_id, card, api_visibility="private")
    page.load(_on_load, None, [run_id, details, category, actions], **QUIET)
