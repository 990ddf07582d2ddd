"""The Causal QA tab, and the `ask` endpoint."""

from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.markup import MODEL_EVENT, QUIET, api_errors, as_progress, html, notice, render
from app.web.tabs.demo_common import CONTENT_WARNING, example_buttons, model_menu, offered_model, pool
from evaluation.data.ecare import CausalQuestion
from evaluation.demos import questions
from evaluation.demos.inputs import MAX_SENTENCE, QUESTION_EXAMPLES
from evaluation.errors import FairWhyError

INTRO = "Give a premise and two hypotheses. The model picks the one that the premise makes more probable."
ABDUCTION = [("Off", ""), ("Retrieve", "retrieve"), ("Generate", "generate")]
NO_GUESS = -1
GUESSES = [("No guess", NO_GUESS), ("The first", 0), ("The second", 1)]


def ask(premise: str, hypothesis1: str, hypothesis2: str, ask_for: str, model: str = "", abduce: str = "") -> dict:
    """Choose the hypothesis that is the premise's cause, or its effect. `abduce` is retrieve or generate."""
    with api_errors():
        question = questions.make_question(premise, hypothesis1, hypothesis2, ask_for)
        return asdict(questions.ask(pool(), offered_model("ask", model), question, abduce))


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
        result = questions.ask(pool(), offered_model("ask", model), question, abduce, as_progress(bar))
    except FairWhyError as error:
        return [notice(error, "error"), None, gr.update(interactive=False)]
    # An edited question no longer has the dataset's answer.
    label = drawn[0].label if drawn and questions.same_question(question, drawn[0]) else None
    guessed = None if guess == NO_GUESS else guess
    page = render("choice", result=result, key=label, guess=guessed, source=drawn and drawn[1])
    # Offer to explain the right pair if it is known, or else the visitor's guess, or else the model's choice.
    chosen = next((choice for choice in (label, guessed, result.choice) if choice is not None), None)
    whose = "the chosen" if chosen == result.choice else "the right" if chosen == label else "your"
    button = gr.update(interactive=chosen is not None, value=f"Explain {whose} pair")
    return [page, None if chosen is None else (question, chosen), button]


def _clear_if_edited(
    premise: str, ask_for: str, first: str, second: str, answered: tuple[CausalQuestion, int] | None
) -> list[Any]:
    """Clear the answer and the guess once the question has changed."""
    typed = CausalQuestion(category=ask_for, premise=premise, hypotheses=(first, second), label=0)
    if not answered or questions.same_question(typed, answered[0]):
        return [gr.skip()] * 4
    return ["", None, gr.update(interactive=False), NO_GUESS]


def _draw_question() -> list[Any]:
    try:
        question, source = questions.draw_question()
    except FairWhyError as error:
        return [gr.skip()] * 5 + [notice(error, "error")] + [gr.skip()] * 3
    hint = notice(f"A question from the {source}. Make your guess, then press Answer to reveal it.")
    fields = [question.premise, question.category, *question.hypotheses]
    return [*fields, (question, source), hint, None, gr.update(interactive=False), NO_GUESS]


def build() -> tuple[gr.Button, gr.State]:
    """Build the tab. Return the button that sends a pair to the Explanation tab, and the state that holds the pair."""
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    start = QUESTION_EXAMPLES["A flat loaf"]
    with gr.Row():
        premise = gr.Textbox(start[0], label="Premise", max_length=MAX_SENTENCE, scale=2)
        ask_for = gr.Radio(["cause", "effect"], value=start[1], label="Ask for its")
    with gr.Row():
        first = gr.Textbox(start[2], label="Hypothesis 1", max_length=MAX_SENTENCE)
        second = gr.Textbox(start[3], label="Hypothesis 2", max_length=MAX_SENTENCE)
    question = [premise, ask_for, first, second]
    example_buttons(QUESTION_EXAMPLES, question)
    guess = gr.Radio(GUESSES, value=NO_GUESS, label="Your guess, before the model answers")
    with gr.Accordion("Model and abduction", open=False), gr.Row():
        model = model_menu("ask")
        abduce = gr.Radio(ABDUCTION, value="", label="Abduction: explain each hypothesis before choosing")
    with gr.Row():
        answer, draw = gr.Button("Answer", variant="primary"), gr.Button("Draw a question")
        send = gr.Button("Explain the chosen pair", interactive=False)
    output = html(elem_id="choice", min_height=90)
    drawn, answered = gr.State(), gr.State()
    triggers, outputs = [answer.click, premise.submit, first.submit, second.submit], [output, answered, send]
    gr.on(triggers, _answer, [model, abduce, guess, *question, drawn], outputs, api_visibility="private", **MODEL_EVENT)
    edits = [part.change for part in question]
    gr.on(
        [*edits, answered.change],
        _clear_if_edited,
        [*question, answered],
        [*outputs, guess],
        trigger_mode="always_last",
        **QUIET,
    )
    draw.click(_draw_question, None, [*question, drawn, *outputs, guess], **QUIET)
    gr.api(ask, api_name="ask", **MODEL_EVENT)
    return send, answered
