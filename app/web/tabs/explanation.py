"""The Explanation tab, and the `explain` and `ceq` endpoints."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.markup import MODEL_EVENT, api_errors, as_progress, html, notice, render
from app.web.tabs.demo_common import CONTENT_WARNING, example_buttons, model_menu, offered_backend, pool
from evaluation.causal.knowledge import open_knowledge
from evaluation.demos import explanations, writing
from evaluation.demos.explanations import Report
from evaluation.demos.inputs import EXPLANATION_EXAMPLES, MAX_SENTENCE, clean_sentence
from evaluation.errors import FairWhyError
from evaluation.progress import Progress, silent

INTRO = (
    "Why does this cause lead to this effect? CEQ measures how much an explanation X raises the causal "
    "strength cs between the cause C and the effect E."
)
ESTIMATORS = [
    ("Automatic", "auto"),
    ("Sense", "sense"),
    ("Word counts (causalnet)", "causalnet"),
    ("Likelihood (lm)", "lm"),
]


def _write(cause: str, effect: str, model: str, count: int, seed: int, estimator: str, progress: Progress) -> Report:
    explanations.clean_pair(cause, effect)
    backend = offered_backend("explain", model, progress)
    return writing.explain(
        backend, cause, effect, pool(), count=count, seed=seed, estimator=estimator, progress=progress
    )


def _score(
    cause: str, effect: str, explanation: str, estimator: str, progress: Progress, others: Sequence[str] = ()
) -> Report:
    texts = [clean_sentence("explanation", explanation), *others]
    return explanations.score_explanations(cause, effect, texts, estimator, pool(), progress=progress)


def explain(
    cause: str, effect: str, model: str = "", candidates: int = 4, seed: int = 0, estimator: str = "auto"
) -> dict:
    """Write explanations of why the cause leads to the effect, each with its CEQ."""
    with api_errors():
        return asdict(_write(cause, effect, model, candidates, seed, estimator, silent))


def ceq(cause: str, effect: str, explanation: str, estimator: str = "auto") -> dict:
    """Score how much an explanation strengthens the link from the cause to the effect."""
    with api_errors():
        return _score(cause, effect, explanation, estimator, silent).as_single()


def _written_page(
    cause: str, effect: str, model: str, seed: int, estimator: str, bar: gr.Progress = gr.Progress()
) -> list[Any]:
    try:
        report = _write(cause, effect, model, 4, seed, estimator, as_progress(bar))
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]
    return [render("explanations", report=report, own=None), report]


def _scored_page(
    cause: str, effect: str, own: str, estimator: str, written: Report | None, bar: gr.Progress = gr.Progress()
) -> str:
    """Score the visitor's explanation. The model's explanations of the same pair stay shown, even after an error."""
    typed = " ".join(cause.split()), " ".join(effect.split())
    written = written if written and (written.cause, written.effect) == typed else None
    try:
        others = [scored.explanation for scored in written.explanations] if written else []
        report = _score(cause, effect, own, estimator, as_progress(bar), others)
    except FairWhyError as error:
        return notice(error, "error") + (render("explanations", report=written, own=None) if written else "")
    return render("explanations", report=report, own=" ".join(own.split()))


def _search_page(query: str) -> str:
    try:
        knowledge = open_knowledge()
        return render("facts", facts=knowledge.about(clean_sentence("search", query), 10), source=knowledge.title)
    except FairWhyError as error:
        return notice(error, "error")


def build() -> list:
    """Build the tab. Return the components that the Causal QA tab fills: cause, effect, explanation and result."""
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    start = EXPLANATION_EXAMPLES["Rust"]
    with gr.Row():
        cause = gr.Textbox(start[0], label="Cause", max_length=MAX_SENTENCE)
        effect = gr.Textbox(start[1], label="Effect", max_length=MAX_SENTENCE)
    own = gr.Textbox(start[2], label="Your own explanation", max_length=MAX_SENTENCE)
    example_buttons(EXPLANATION_EXAMPLES, [cause, effect, own])
    with gr.Accordion("Model and estimator", open=False), gr.Row():
        model = model_menu("explain")
        estimator = gr.Dropdown(ESTIMATORS, value="auto", label="Causal strength", filterable=False)
        seed = gr.Number(0, precision=0, label="Seed")
    with gr.Row():
        write, score = gr.Button("Write explanations", variant="primary"), gr.Button("Score mine")
    output = html(elem_id="explanations", min_height=90)
    with gr.Accordion("Search the known causal facts", open=False):
        query = gr.Textbox(label="Words to find", max_length=MAX_SENTENCE, submit_btn="Find")
        query.submit(_search_page, query, html(elem_id="facts"), api_visibility="private")
    private = {"api_visibility": "private", **MODEL_EVENT}
    written, triggers = gr.State(), [write.click, cause.submit, effect.submit, seed.submit]
    gr.on(triggers, _written_page, [cause, effect, model, seed, estimator], [output, written], **private)
    gr.on([score.click, own.submit], _scored_page, [cause, effect, own, estimator, written], output, **private)
    gr.api(explain, api_name="explain", **MODEL_EVENT)
    gr.api(ceq, api_name="ceq", **MODEL_EVENT)
    return [cause, effect, own, output]
