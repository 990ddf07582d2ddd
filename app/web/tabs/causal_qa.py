"""The Causal QA tab, and the `ask` endpoint."""

from dataclasses import asdict
from typing import Any

import gradio as gr

from app.web.markup import MODEL_EVENT, QUIET, api_errors, as_progress, html, notice, render
from app.web.tabs.demo_common import (
    CONTENT_WARNING,
    clear_on_edit,
    example_buttons,
    model_menu,
    offered_model,
    pool,
    saved_status,
    show_examples,
)
from evaluation.data.ecare import CausalQuestion
from evaluation.demos import questions
from evaluation.demos.inputs import MAX_SENTENCE, QUESTION_EXAMPLES
from evaluation.demos.saved import saved_examples
from evaluation.errors import FairWhyError

INTRO = (
    "Can a model tell what caused an event, or what it led to? "
    "Give the event (the premise) and two options (the hypotheses)."
)
ABDUCTION = [("Off", ""), ("Retrieve", "retrieve"), ("Generate", "generate")]
NO_GUESS = -1
EXPLAIN = "Explain the chosen pair"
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
        return ["", notice(error, "error"), None, gr.update(interactive=False)]
    # An edited question no longer has the dataset's answer.
    label = drawn[0].label if drawn and questions.same_question(question, drawn[0]) else None
    guessed = None if guess == NO_GUESS else guess
    page = render("choice", result=result, key=label, guess=guessed, source=drawn and drawn[1])
    # Offer to explain the right pair if it is known, or else the visitor's guess, or else the model's choice.
    chosen = next((choice for choice in (label, guessed, result.choice) if choice is not None), None)
    whose = "the chosen" if chosen == result.choice else "the right" if chosen == label else "your"
    button = gr.update(interactive=chosen is not None, value=f"Explain {whose} pair")
    return ["", page, None if chosen is None else (question, chosen), button]


def _example(label: str) -> list[Any]:
    premise, ask_for, first, second = QUESTION_EXAMPLES[label]
    result = saved_examples().answers[label]
    page = render("choice", result=result, key=None, guess=None, source=None)
    answered = questions.make_question(premise, first, second, ask_for), result.choice
    button = gr.update(interactive=True, value=EXPLAIN)
    return [*QUESTION_EXAMPLES[label], NO_GUESS, saved_status("Answer"), page, answered, button]


def _draw_question() -> list[Any]:
    unanswered = None, gr.update(interactive=False, value=EXPLAIN)
    try:
        question, source = questions.draw_question()
    except FairWhyError as error:
        return [*[gr.skip()] * 6, "", notice(error, "error"), *unanswered]
    hint = notice(f"A question from the {source}. Make your guess, then press Answer to reveal it.")
    return [
        (question, source),
        question.premise,
        question.category,
        *question.hypotheses,
        NO_GUESS,
        "",
        hint,
        *unanswered,
    ]


def build() -> tuple[gr.Button, gr.State]:
    """Build the tab. Return the button that sends a pair to the Explanation tab, and the state that holds the pair."""
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    *start, _, start_status, start_page, start_answered, _ = _example(next(iter(QUESTION_EXAMPLES)))
    with gr.Row():
        premise = gr.Textbox(start[0], label="Premise", max_length=MAX_SENTENCE, scale=2)
        ask_for = gr.Radio(["cause", "effect"], value=start[1], label="Ask for its")
    with gr.Row():
        first = gr.Textbox(start[2], label="Hypothesis 1", max_length=MAX_SENTENCE)
        second = gr.Textbox(start[3], label="Hypothesis 2", max_length=MAX_SENTENCE)
    question = [premise, ask_for, first, second]
    examples = example_buttons(QUESTION_EXAMPLES)
    guess = gr.Radio(GUESSES, value=NO_GUESS, label="Your guess, before the model answers")
    with gr.Row():
        answer, draw = gr.Button("Answer", variant="primary"), gr.Button("Draw a question")
    progress = html(start_status, elem_id="choice-status")
    output = html(start_page, elem_id="choice", min_height=60)
    with gr.Row(elem_classes="examples"):
        send = gr.Button(EXPLAIN, size="sm", scale=0)
    with gr.Accordion("Settings", open=False), gr.Row():
        model = model_menu("ask")
        abduce = gr.Radio(ABDUCTION, value="", label="Find a fact behind each option first (abduction)")
    drawn, answered = gr.State(), gr.State(start_answered)
    triggers, outputs = [answer.click, premise.submit, first.submit, second.submit], [progress, output, answered, send]
    running = gr.on(
        triggers,
        _answer,
        [model, abduce, guess, *question, drawn],
        outputs,
        api_visibility="private",
        show_progress_on=output,
        **MODEL_EVENT,
    )
    show_examples(examples, _example, [*question, guess, *outputs], [running])
    clear_on_edit(question, {progress: "", output: "", guess: NO_GUESS, send: gr.update(interactive=False)}, [running])
    draw.click(_draw_question, None, [drawn, *question, guess, *outputs], cancels=[running], **QUIET)
    gr.api(ask, api_name="ask", **MODEL_EVENT)
    return send, answered
