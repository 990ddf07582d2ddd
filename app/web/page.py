"""The page: its header, its tabs, and the links between them."""

from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, render, script
from app.web.tabs import causal_qa, compare, explanation, leaderboard, model, self_debias, submit
from evaluation import settings
from evaluation.benchmarks.catalogue import missing_datasets
from evaluation.data.ecare import CausalQuestion
from leaderboard.report.html.board import about_html
from leaderboard.report.html.links import BOARD_TAB, tab_of

MAX_WAITING_EVENTS = 500
_LINKED_TABS = ("compare", "submit", "self-debias", "qa", "explanation", "about")


def _on_load(request: gr.Request) -> list[Any]:
    """Say which datasets are missing, and select the tab that the link points to."""
    missing = render("missing_data", missing=missing_datasets("standard"), offline=settings.offline())
    tab = tab_of(request.query_params)
    if tab == "model" and "run" in request.query_params:
        return [missing, gr.update(selected=tab), gr.update(visible=True)]
    return [missing, gr.update(selected=tab) if tab in _LINKED_TABS else gr.skip(), gr.skip()]


def _send_to_explanation(answered: tuple[CausalQuestion, int] | None) -> list[Any]:
    if not answered:
        return [gr.skip()] * 6
    question, hypothesis = answered
    cause, effect = question.pair(hypothesis)
    return [cause, effect, "", "", "", gr.update(selected="explanation")]


def build_page() -> gr.Blocks:
    with gr.Blocks(title="FairWhy", analytics_enabled=False, fill_width=True) as page:
        html(render("header"), js_on_load=script("tabs"))
        with gr.Tabs() as tabs:
            with gr.Tab("Leaderboard", id=BOARD_TAB) as tab:
                leaderboard.build(page, tab)
            with gr.Tab("Model", id="model", visible=False) as model_tab:
                model.build(page)
            with gr.Tab("Compare", id="compare") as tab:
                compare.build(page, tab)
            with gr.Tab("Submit", id="submit") as tab:
                missing = html()
                submit.build(page, tab)
            with gr.Tab("Self-Debias", id="self-debias"):
                self_debias.build()
            with gr.Tab("Causal QA", id="qa"):
                send, answered = causal_qa.build()
            with gr.Tab("Explanation", id="explanation"):
                explanation_inputs = explanation.build()
            with gr.Tab("About", id="about"):
                html(about_html())
        for each in (child for child in tabs.children if isinstance(child, gr.Tab)):
            each.select(None, js=f"() => window.fairwhyTabChosen('{each.id}')", **QUIET)
        send.click(_send_to_explanation, answered, [*explanation_inputs, tabs], **QUIET)
        page.load(_on_load, None, [missing, tabs, model_tab], **QUIET)
    # With the API open, a direct POST would skip the queue and its limits.
    return page.queue(api_open=False, max_size=MAX_WAITING_EVENTS, default_concurrency_limit=8)
