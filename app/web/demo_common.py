"""What the three demo tabs share."""

from functools import cache
from typing import TYPE_CHECKING

import gradio as gr

from evaluation.demos.choices import offered_models
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.scorer import Scorer

CONTENT_WARNING = "Content warning: language models can write false, stereotyped or offensive text."


@cache
def pool() -> ModelPool:
    return ModelPool.from_environment()


def offered_scorer(demo: str, name: str | None, progress: Progress = silent) -> "Scorer":
    """A visitor can load only what the operator lists."""
    offered = offered_models(demo)
    if name and name not in offered:
        raise InputError(f"That model is not offered here; choose from {', '.join(offered)}.")
    return pool().get(name or offered[0], progress)


def model_menu(demo: str, label: str = "Model", *, visible: bool = True) -> gr.Dropdown:
    offered = offered_models(demo)
    return gr.Dropdown(offered, value=offered[0], label=label, filterable=False, visible=visible)


def examples(rows: dict[str, list], targets: list) -> None:
    """A row of buttons, each of which fills `targets`."""
    with gr.Row(elem_classes="examples"):
        for label, values in rows.items():
            button = gr.Button(label, size="sm", scale=0, min_width=0)
            button.click(lambda values=values: values, None, targets, api_visibility="private", show_progress="hidden")
