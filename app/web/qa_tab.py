"""The Causal QA tab, and the `ask` endpoint."""

from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.demo_common import CONTENT_WARNING, examples, model_menu, offered_scorer
from app.web.markup import MODEL_EVENT, QUIET, api_errors, html, notice, render, shown_on
from evaluation.data.ecare import CausalQuestion
from evaluation.demos import questions
from evaluation.demos.inputs import MAX_SENTENCE
from evaluation.errors import FairWhyError

INTRO = "Give a premise and two hypotheses. The model picks the one that the premise makes more probable."
ABDUCTION = [("Off", ""), ("Retrieve", "retrieve"), ("Generate", "generate")]
EXAMPLES = {
    "A flat loaf": ["The loaf came out flat.", "cause", "The baker forgot the yeast.", "The baker opened early."],
    "Onions": ["Ana was chopping onions.", "effect", "Her feet began to itch.", "Her eyes began to water."],
    "A puncture": ["A nail went through the tyre.", "effect", "The tyre went flat.", "The car went faster."],
}


def ask(premise: str, hypothesis1: str, hypothesis2: str, ask_for: str, model: str = "", abduce: str = "") -> dict:
    """Choose the hypothesis that is the premise's cause, or its effect. `abduce` is retrieve or generate."""
    with api_errors():
        question = questions.make_question(premise, hypothesis1, hypothesis2, ask_for)
        return asdict(questions.answer(offered_scorer("ask", model), question, abduce))


def _answer(
    model: str,
    abduce: str,
    premise: str,
    ask_for: str,
    first: str,
    second: str,
    drawn: tuple[CausalQuestion, str] | None,
    bar: gr.Progress = gr.Progress(),
) -> list[Any]:
    try:
        question = questions.make_question(premise, first, second, ask_for)
        result = questions.answer(offered_scorer("ask", model, shown_on(bar)), question, abduce)
    except FairWhyError as error:
        return [notice(error, "error"), None, gr.update(interactive=False)]
    # An edited question no longer has the dataset's answer.
    key = drawn[0].label if drawn and questions.same_question(question, drawn[0]) else None
    page = render("choice", result=result, key=key, source=drawn and drawn[1])
    return [page, (result.cause, result.effect), gr.update(interactive=result.choice is not None)]


def _draw() -> list[Any]:
    try:
        question, source = questions.draw_question()
    except FairWhyError as error:
        return [*[gr.skip()] * 5, notice(error, "error"), gr.skip()]
    hint = notice(f"A question from the {source}. Make your guess, then press Answer to reveal it.")
    return [
        question.premise,
        question.category,
        *question.hypotheses,
        (question, source),
        hint,
        gr.update(interactive=False),
    ]


def build() -> tuple[gr.Button, gr.State]:
    """The button that sends the chosen (cause, effect) on, and the state that holds it."""
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    start = EXAMPLES["A flat loaf"]
    with gr.Row():
        premise = gr.Textbox(start[0], label="Premise", max_length=MAX_SENTENCE, scale=2)
        ask_for = gr.Radio(["cause", "effect"], value=start[1], label="Ask for its")
    with gr.Row():
        first = gr.Textbox(start[2], label="Hypothesis 1", max_length=MAX_SENTENCE)
        second = gr.Textbox(start[3], label="Hypothesis 2", max_length=MAX_SENTENCE)
    question = [premise, ask_for, first, second]
    examples(EXAMPLES, question)
    with gr.Row():
        model = model_menu("ask")
        abduce = gr.Radio(ABDUCTION, value="", label="Abduction: explain each hypothesis before choosing")
    with gr.Row():
        answer, draw = gr.Button("Answer", variant="primary"), gr.Button("Draw a question")
        send = gr.Button("Explain the chosen pair", interactive=False)
    output = html(elem_id="choice", min_height=90)
    drawn, pair = gr.State(), gr.State()
    answer.click(
        _answer, [model, abduce, *question, drawn], [output, pair, send], api_visibility="private", **MODEL_EVENT
    )
    draw.click(_draw, None, [*question, drawn, output, send], **QUIET)
    gr.api(ask, api_name="ask", **MODEL_EVENT)
    return send, pair
