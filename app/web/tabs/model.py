"""The Model tab: a run's page, reached from its row or by the link `?run=ID`."""

from typing import Any

import gradio as gr

from app.web.markup import OFFENSIVE_ITEMS, QUIET, html, notice, script
from evaluation.errors import FairWhyError
from leaderboard.report.html.run import card_page, items_page, run_page


def _run_id(request: gr.Request) -> int:
    text = request.query_params.get("run", "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def _on_load(request: gr.Request) -> list[Any]:
    if "run" not in request.query_params:
        return [gr.skip()] * 3
    try:
        return [run_page(_run_id(request)), gr.update(visible=True), gr.update(visible=True)]
    except FairWhyError:
        return [notice("There is no such run; it may have been withdrawn.", "error"), gr.skip(), gr.skip()]


def _show_items(request: gr.Request) -> list[Any]:
    try:
        return [items_page(_run_id(request)), gr.update(visible=False)]
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]


def _show_card(request: gr.Request) -> str:
    try:
        return card_page(_run_id(request))
    except FairWhyError as error:
        return notice(error, "error")


def build(page: gr.Blocks) -> None:
    details = html(elem_id="run", js_on_load=script("copy", "anchor"))
    write_card = gr.Button("Write a section for the model card", visible=False)
    card = html(elem_id="card", js_on_load=script("copy"))
    with gr.Column(visible=False) as content_warning:
        html(notice(OFFENSIVE_ITEMS, "warning"))
        reveal = gr.Button("Show the items")
    items = html(elem_id="items")
    reveal.click(_show_items, None, [items, content_warning], api_visibility="private")
    write_card.click(_show_card, None, card, api_visibility="private")
    page.load(_on_load, None, [details, write_card, content_warning], **QUIET)
