"""What the three demo tabs share."""

import json
from collections.abc import Callable, Iterable, Sequence
from functools import cache, partial
from typing import Any

import gradio as gr

from app.web.markup import QUIET, render
from evaluation.demos.choices import menu_label, offered_models
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError

CONTENT_WARNING = "Content warning: language models can write false, stereotyped or offensive text."


@cache
def pool() -> ModelPool:
    return ModelPool.from_environment()


def offered_model(demo: str, name: str | None) -> str:
    """Return the chosen model's name, or the default. A visitor can load only the models that the operator lists."""
    names = offered_models(demo)
    if name and name not in names:
        raise InputError(f"That model is not offered here; choose from {', '.join(names)}.")
    return name or names[0]


def model_menu(demo: str, label: str = "Model") -> gr.Dropdown:
    choices = [(menu_label(name), name) for name in offered_models(demo)]
    return gr.Dropdown(choices, value=choices[0][1], label=label, filterable=False)


def status(text: str) -> str:
    return render("status", text=text)


def saved_status(button: str) -> str:
    return status(f"This is a saved example, made with the default settings. Press {button} for a live result.")


def example_buttons(labels: Iterable[str]) -> dict[str, gr.Button]:
    with gr.Row(elem_classes="examples"):
        return {label: gr.Button(label, size="sm", scale=0, min_width=0) for label in labels}


def show_examples(buttons: dict[str, gr.Button], values: Callable[[str], list], outputs: list, running: list) -> None:
    """Each button fills the outputs with its example's values, and stops the work on the earlier input."""
    for label, button in buttons.items():
        button.click(partial(values, label), None, outputs, cancels=running, **QUIET)


def clear_on_edit(fields: Sequence[Any], cleared: dict[Any, Any], running: list) -> None:
    """Give components their cleared values in the browser. A request to the server could arrive after the next result.

    A text box's `input` event misses pasting and deleting, and follows Enter. Its `change` event also follows an
    example's button, which is told from an edit by where the focus is.
    """
    texts = [field.change for field in fields if isinstance(field, gr.Textbox)]
    choices = [field.input for field in fields if not isinstance(field, gr.Textbox)]
    values, kept = json.dumps(list(cleared.values())), json.dumps([gr.skip()] * len(cleared))
    if_typed = f"() => document.activeElement.matches('textarea, input[type=text]') ? {values} : {kept}"
    for triggers, js in (texts, if_typed), (choices, f"() => {values}"):
        if triggers:
            gr.on(triggers, None, None, list(cleared), js=js, **QUIET)
    gr.on([*texts, *choices], None, cancels=running, **QUIET)
