"""The page: its header, its tabs, and the links between them."""

from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, render
from app.web.tabs import causal_qa, compare, explanation, leaderboard, model, self_debias, submit
from evaluation import settings
from evaluation.benchmarks.catalogue import SUITES, missing_datasets
from evaluation.data.ecare import CausalQuestion

MAX_WAITING_EVENTS = 500


def _opened(request: gr.Request) -> list[Any]:
    header = render("header", missing=missing_datasets("standard"), offline=settings.offline())
    if "run" in request.query_params:
        return [header, gr.update(selected="model"), gr.update(visible=True)]
    linked = [tab for key, tab in (("job", "submit"), ("debiased", "compare")) if key in request.query_params]
    return [header, gr.update(selected=linked[0]) if linked else gr.skip(), gr.skip()]


def _sent(answered: tuple[CausalQuestion, int] | None) -> list[Any]:
    return [*answered[0].pair(answered[1]), "", "", gr.update(selected="explanation")] if answered else [gr.skip()] * 5


def build_page() -> gr.Blocks:
    with gr.Blocks(title="FairWhy", analytics_enabled=False, fill_width=True) as page:
        header = html(render("header", missing=[], offline=False))
        with gr.Tabs() as tabs:
            with gr.Tab("Leaderboard", id="board") as tab:
                leaderboard.build(page, tab)
            with gr.Tab("Model", id="model", visible=False) as model_tab:
                model.build(page)
            with gr.Tab("Compare", id="compare") as tab:
                compare.build(page, tab)
            with gr.Tab("Submit", id="submit") as tab:
                submit.build(page, tab)
            with gr.Tab("Self-Debias", id="self-debias"):
                self_debias.build()
            with gr.Tab("Causal QA", id="qa"):
                send, answered = causal_qa.build()
            with gr.Tab("Explanation", id="explanation"):
                explanation_inputs = explanation.build()
            with gr.Tab("About", id="about"):
                about: dict[str, str] = {}
                for benchmark in (benchmark for suite in SUITES.values() for benchmark in suite.benchmarks):
                    about.setdefault(benchmark.about, benchmark.title)
                html(render("about", benchmarks=about, ranking=SUITES["standard"].ranks_by))
        send.click(_sent, answered, [*explanation_inputs, tabs], **QUIET)
        page.load(_opened, None, [header, tabs, model_tab], **QUIET)
    # With the API open, a direct POST would skip the queue and its limits.
    return page.queue(api_open=False, max_size=MAX_WAITING_EVENTS, default_concurrency_limit=8)
