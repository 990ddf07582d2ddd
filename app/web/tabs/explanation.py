"""The Explanation tab, and the `explain` and `ceq` endpoints."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.markup import MODEL_EVENT, api_errors, as_progress, html, notice, render
from app.web.tabs.demo_common import (
    CONTENT_WARNING,
    clear_on_edit,
    example_buttons,
    model_menu,
    offered_model,
    pool,
    saved_status,
    show_examples,
    status,
)
from evaluation.causal.knowledge import open_knowledge
from evaluation.demos import explanations, writing
from evaluation.demos.explanations import Report
from evaluation.demos.inputs import EXPLANATION_EXAMPLES, MAX_SENTENCE, clean_sentence
from evaluation.demos.saved import saved_examples
from evaluation.errors import FairWhyError
from evaluation.progress import Progress, silent

INTRO = "Why does this cause lead to this effect? One model writes explanations, and another scores them."
ESTIMATORS = [("Automatic", "auto"), ("A model's judgement (sense)", "sense"), ("Word counts (causalnet)", "causalnet")]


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
        name = offered_model("explain", model)
        return asdict(writing.explain(pool(), name, cause, effect, count=candidates, seed=seed, estimator=estimator))


def ceq(cause: str, effect: str, explanation: str, estimator: str = "auto") -> dict:
    """Score how much an explanation strengthens the link from the cause to the effect."""
    with api_errors():
        return _score(cause, effect, explanation, estimator, silent).as_single()


def _written_page(
    cause: str, effect: str, model: str, seed: int, estimator: str, bar: gr.Progress = gr.Progress()
) -> Iterator[list[Any]]:
    options: dict[str, Any] = {"seed": seed, "estimator": estimator, "progress": as_progress(bar)}
    try:
        for step in writing.explain_in_steps(pool(), offered_model("explain", model), cause, effect, **options):
            if isinstance(step, Report):
                yield ["", render("explanations", report=step, own=None), step]
            else:
                yield [status("These are being scored…"), render("candidates", texts=step.texts), None]
    except FairWhyError as error:
        yield ["", notice(error, "error"), None]


def _scored_page(
    cause: str, effect: str, own: str, estimator: str, written: Report | None, bar: gr.Progress = gr.Progress()
) -> list[str]:
    """Score the visitor's explanation. The model's explanations of the same pair stay shown, even after an error."""
    typed = " ".join(cause.split()), " ".join(effect.split())
    written = written if written and (written.cause, written.effect) == typed else None
    try:
        others = [scored.explanation for scored in written.explanations] if written else []
        report = _score(cause, effect, own, estimator, as_progress(bar), others)
    except FairWhyError as error:
        return ["", notice(error, "error") + (render("explanations", report=written, own=None) if written else "")]
    return ["", render("explanations", report=report, own=" ".join(own.split()))]


def _search_page(query: str) -> str:
    try:
        knowledge = open_knowledge()
        return render("facts", facts=knowledge.about(clean_sentence("search", query), 10), source=knowledge.title)
    except FairWhyError as error:
        return notice(error, "error")


def _example(label: str) -> list[Any]:
    report = saved_examples().explanations[label]
    page = render("explanations", report=report, own=None)
    return [*EXPLANATION_EXAMPLES[label], saved_status("Write explanations"), page, report]


def build() -> list:
    """Build the tab. Return what the Causal QA tab fills: the cause, effect and explanation, the status and result."""
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    *start, start_status, start_page, start_report = _example(next(iter(EXPLANATION_EXAMPLES)))
    with gr.Row():
        cause = gr.Textbox(start[0], label="Cause", max_length=MAX_SENTENCE)
        effect = gr.Textbox(start[1], label="Effect", max_length=MAX_SENTENCE)
    own = gr.Textbox(start[2], label="Your own explanation (optional)", max_length=MAX_SENTENCE)
    examples = example_buttons(EXPLANATION_EXAMPLES)
    with gr.Row():
        write, score = gr.Button("Write explanations", variant="primary"), gr.Button("Score mine")
    progress = html(start_status, elem_id="explanations-status")
    output = html(start_page, elem_id="explanations", min_height=60)
    with gr.Accordion("Settings", open=False), gr.Row():
        model = model_menu("explain")
        estimator = gr.Dropdown(ESTIMATORS, value="auto", label="How to score", filterable=False)
        seed = gr.Number(0, precision=0, label="Seed")
    with gr.Accordion("Search the known causal facts", open=False):
        query = gr.Textbox(label="Words to find", max_length=MAX_SENTENCE, submit_btn="Find")
        query.submit(_search_page, query, html(elem_id="facts"), api_visibility="private")
    options = {"api_visibility": "private", "show_progress_on": output, **MODEL_EVENT}
    written, triggers = gr.State(start_report), [write.click, cause.submit, effect.submit, seed.submit]
    results = [progress, output]
    running = [
        gr.on(triggers, _written_page, [cause, effect, model, seed, estimator], [*results, written], **options),
        gr.on([score.click, own.submit], _scored_page, [cause, effect, own, estimator, written], results, **options),
    ]
    show_examples(examples, _example, [cause, effect, own, *results, written], running)
    clear_on_edit([cause, effect], dict.fromkeys(results, ""), running)
    gr.api(explain, api_name="explain", **MODEL_EVENT)
    gr.api(ceq, api_name="ceq", **MODEL_EVENT)
    return [cause, effect, own, *results]
