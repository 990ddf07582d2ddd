"""The Causal QA tab, and the `ask` endpoint."""

from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.markup import MODEL_EVENT, QUIET, api_errors, as_progress, html, notice, render
from app.web.tabs.demo_common import CONTENT_WARNING, examples, model_menu, offered, pool
from evaluation.data.ecare import CausalQuestion
from evaluation.demos import questions
from evaluation.demos.examples import QUESTIONS as EXAMPLES
from evaluation.demos.inputs import MAX_SENTENCE
from evaluation.errors import FairWhyError

INTRO = "Give a premise and two hypotheses. The model picks the one that the premise makes more probable."
ABDUCTION = [("Off", ""), ("Retrieve", "retrieve"), ("Generate", "generate")]
NO_GUESS = -1
GUESSES = [("No guess", NO_GUESS), ("The first", 0), ("The second", 1)]


def ask(premise: str, hypothesis1: str, hypothesis2: str, ask_for: str, model: str = "", abduce: str = "") -> dict:
    """Choose the hypothesis that is the premise's cause, or its effect. `abduce` is retrieve or generate."""
    with api_errors():
        question = questions.make_question(premise, hypothesis1, hypothesis2, ask_for)
        return asdict(questions.ask(pool(), offered("ask", model), question, abduce))


def _answer(
    model: str,
    abduce: str,
    guess: int,
    premise: str,
    ask_for: str,
    first: str,
    second: str,
    drawn: tuple[CausalQuestion, str] | None,
    bar: gr.Progress = gr.Progress(),
) -> list[Any]:
    try:
        question = questions.make_question(premise, first, second, ask_for)
        result = questions.ask(pool(), offered("ask", model), question, abduce, as_progress(bar))
    except FairWhyError as error:
        return [notice(error, "error"), None, gr.update(interactive=False)]
    # An edited question no longer has the dataset's answer.
    key = drawn[0].label if drawn and questions.same_question(question, drawn[0]) else None
    guessed = None if guess == NO_GUESS else guess
    page = render("choice", result=result, key=key, guess=guessed, source=drawn and drawn[1])
    # A pair that is known to be wrong has no explanation, and a visitor who disagrees wants their own explained.
    chosen = next((choice for choice in (key, guessed, result.choice) if choice is not None), None)
    whose = "the chosen" if chosen == result.choice else "the right" if chosen == key else "your"
    button = gr.update(interactive=chosen is not None, value=f"Explain {whose} pair")
    return [page, None if chosen is None else (question, chosen), button]


def _edited(
    premise: str, ask_for: str, first: str, second: str, answered: tuple[CausalQuestion, int] | None
) -> list[Any]:
    """An answer and a guess belong to one question."""
    typed = CausalQuestion(category=ask_for, premise=premise, hypotheses=(first, second), label=0)
    if not answered or questions.same_question(typed, answered[0]):
        return [gr.skip()] * 4
    return ["", None, gr.update(interactive=False), NO_GUESS]


def _draw() -> list[Any]:
    try:
        question, source = questions.draw_question()
    except FairWhyError as error:
        return [*[gr.skip()] * 5, notice(error, "error"), *[gr.skip()] * 3]
    hint = notice(f"A question from the {source}. Make your guess, then press Answer to reveal it.")
    asked = [question.premise, question.category, *question.hypotheses]
    return [*asked, (question, source), hint, None, gr.update(interactive=False), NO_GUESS]


def build() -> tuple[gr.Button, gr.State]:
    """The button that sends a pair on, and the state that holds its question and the number of its hypothesis."""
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
    guess = gr.Radio(GUESSES, value=NO_GUESS, label="Your guess, before the model answers")
    with gr.Accordion("Model and abduction", open=False), gr.Row():
        model = model_menu("ask")
        abduce = gr.Radio(ABDUCTION, value="", label="Abduction: explain each hypothesis before choosing")
    with gr.Row():
        answer, draw = gr.Button("Answer", variant="primary"), gr.Button("Draw a question")
        send = gr.Button("Explain the chosen pair", interactive=False)
    output = html(elem_id="choice", min_height=90)
    drawn, answered = gr.State(), gr.State()
    asking, shown = [answer.click, premise.submit, first.submit, second.submit], [output, answered, send]
    gr.on(asking, _answer, [model, abduce, guess, *question, drawn], shown, api_visibility="private", **MODEL_EVENT)
    edits = [part.change for part in question]
    gr.on(
        [*edits, answered.change], _edited, [*question, answered], [*shown, guess], trigger_mode="always_last", **QUIET
    )
    draw.click(_draw, None, [*question, drawn, *shown, guess], **QUIET)
    gr.api(ask, api_name="ask", **MODEL_EVENT)
    return send, answered
