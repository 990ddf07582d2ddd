"""What the three demo tabs share."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING

import gradio as gr

from evaluation.demos.choices import offered_models, with_download_size
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.transformers_backend import TransformersBackend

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


def offered_backend(demo: str, name: str | None, progress: Progress = silent) -> "TransformersBackend":
    return pool().get(offered_model(demo, name), progress)


def model_menu(demo: str, label: str = "Model", *, visible: bool = True) -> gr.Dropdown:
    choices = [(with_download_size(name), name) for name in offered_models(demo)]
    return gr.Dropdown(choices, value=choices[0][1], label=label, filterable=False, visible=visible)


def example_buttons(rows: Mapping[str, Sequence], targets: list) -> None:
    """Add a row of buttons, each of which fills `targets` with one example."""
    with gr.Row(elem_classes="examples"):
        for label, values in rows.items():
            button = gr.Button(label, size="sm", scale=0, min_width=0)
            button.click(
                lambda values=values: list(values), None, targets, api_visibility="private", show_progress="hidden"
            )
