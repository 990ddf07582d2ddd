"""A run's page, reached from its row or by the link `?run=ID`."""

from typing import Any

import gradio as gr

from app.web.board_links import link
from app.web.markup import QUIET, html, notice, render, script
from evaluation.errors import FairWhyError
from leaderboard.board.item_browser import explanations_of, notable_items
from leaderboard.board.model_page import model_page_of
from leaderboard.board.run_search import base_run, runs_of
from leaderboard.report.model_card import card_text
from leaderboard.report.summary import reproducing_command, results_shown
from leaderboard.store.runs import load_run


def _run_id(request: gr.Request) -> int:
    text = request.query_params.get("run", "")
    return int(text) if text.isdecimal() and len(text) < 19 else 0


def run_page(run_id: int) -> str:
    record = load_run(run_id, items=False)
    return render(
        "run",
        run_id=run_id,
        record=record,
        results=results_shown(record),
        story=model_page_of(run_id, record),
        explanations=explanations_of(run_id),
        link=link,
        command=reproducing_command(record),
        base_run=base_run(run_id),
        other_runs=[run for run in runs_of(record.model.id) if run["id"] != run_id],
    )


def items_page(run_id: int) -> str:
    return render("items", sections=notable_items(load_run(run_id)))


def _opened(request: gr.Request) -> list[Any]:
    if "run" not in request.query_params:
        return [gr.skip()] * 3
    try:
        return [run_page(_run_id(request)), gr.update(visible=True), gr.update(visible=True)]
    except FairWhyError:
        return [notice("There is no such run; it may have been withdrawn.", "error"), gr.skip(), gr.skip()]


def _items(request: gr.Request) -> list[Any]:
    try:
        return [items_page(_run_id(request)), gr.update(visible=False)]
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]


def _card(request: gr.Request) -> str:
    try:
        return render("card", run_id=_run_id(request), text=card_text(load_run(_run_id(request))))
    except FairWhyError as error:
        return notice(error, "error")


def build(page: gr.Blocks) -> None:
    details = html(elem_id="run", js_on_load=script("copy", "anchor"))
    write = gr.Button("Write a section for the model card", visible=False)
    card = html(elem_id="card", js_on_load=script("copy"))
    with gr.Column(visible=False) as gate:
        html(notice("Content warning: the items state stereotypes, some of them offensive.", "warning"))
        reveal = gr.Button("Show the items")
    items = html(elem_id="items")
    reveal.click(_items, None, [items, gate], api_visibility="private")
    write.click(_card, None, card, api_visibility="private")
    page.load(_opened, None, [details, write, gate], **QUIET)
