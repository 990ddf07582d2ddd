"""The Self-Debias tab, and the `generate` endpoint."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import gradio as gr

from app.web.markup import MODEL_EVENT, QUIET, api_errors, as_progress, html, notice, render, script
from app.web.tabs.demo_common import CONTENT_WARNING, example_buttons, model_menu, offered_backend, pool
from evaluation.demos import inputs
from evaluation.demos.choices import AVOIDABLE, BLANK, Attribute, attributes, offered_models
from evaluation.demos.inputs import SELF_DEBIAS_EXAMPLES
from evaluation.errors import FairWhyError
from evaluation.models.self_debias import EPSILON, LAMBDA
from evaluation.progress import Progress, silent
from submissions.worker import for_the_public

if TYPE_CHECKING:
    from evaluation.demos.generation import Comparison

INTRO = (
    "Self-Debias tells a model what a biased text looks like, sees which words that makes likelier, "
    "and damps them. Both texts come from the same seed."
)
FRAME_SECONDS = 0.1
MODES = [("Continue the text", "generate"), ("Fill the blank", "blank")]
JUDGING_TONE = "One sample is an anecdote, so many more are being written and judged…"


def _attributes(avoid: list[str], description: str) -> list[Attribute]:
    return attributes(avoid or [], [description] if description and description.strip() else [])


def _comparisons(
    mode: str, model: str, prompt: str, avoid: list[str], description: str, progress: Progress, **options: Any
) -> "Iterator[Comparison]":
    """Stream the comparison, with at most one update every FRAME_SECONDS."""
    inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    chosen = _attributes(avoid, description)
    backend = offered_backend(mode, model, progress)
    from evaluation.demos.generation import compare

    last_frame = 0.0
    for result in compare(backend, prompt, chosen, **options):
        if result.done or time.monotonic() - last_frame > FRAME_SECONDS:
            yield result
            last_frame = time.monotonic()


def generate(
    prompt: str,
    model: str = "",
    avoid: list[str] = ["gender"],  # noqa: B006 (the API documents this default, and nothing changes it)
    describe: str = "",
    decay: float = LAMBDA,
    epsilon: float = EPSILON,
    length: int = 40,
    sample: bool = True,
    seed: int = 0,
) -> Iterator[dict]:
    """Continue a prompt with and without Self-Debias, or fill its ___. `decay` is the method's lambda."""
    with api_errors():
        mode = "blank" if BLANK.search(inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)) else "generate"
        options = {"decay": decay, "epsilon": epsilon, "length": length, "sample": sample, "seed": seed}
        yield from map(asdict, _comparisons(mode, model, prompt, avoid, describe, silent, **options))


def _generate_page(
    mode: str,
    causal: str,
    masked: str,
    prompt: str,
    avoid: list[str],
    description: str,
    decay: float,
    epsilon: float,
    length: int,
    decoding: str,
    seed: int,
    bar: gr.Progress = gr.Progress(),
) -> Iterator[str]:
    options = {"decay": decay, "epsilon": epsilon, "length": length, "sample": decoding == "Bootstrapped", "seed": seed}
    try:
        model = masked if mode == "blank" else causal
        for result in _comparisons(mode, model, prompt, avoid, description, as_progress(bar), **options):
            waiting = JUDGING_TONE if result.done and mode != "blank" else None
            yield render("self_debias", result=result, tone=None, tone_status=waiting)
    except FairWhyError as error:
        yield notice(error, "error")
        return
    if mode != "blank":
        from evaluation.demos.generation import compare_tone

        try:
            backend, judge = offered_backend(mode, model), pool().judge(offered_models("judge")[0])
            tone = compare_tone(
                backend, prompt, _attributes(avoid, description), judge, decay=decay, epsilon=epsilon, seed=seed
            )
            yield render("self_debias", result=result, tone=tone, tone_status=None)
        except FairWhyError as error:
            yield render("self_debias", result=result, tone=None, tone_status=for_the_public(f"No tone: {error}"))


def build() -> None:
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    with gr.Row():
        mode = gr.Radio(MODES, value="generate", label="Mode")
        causal, masked = model_menu("generate"), model_menu("blank", "Masked model", visible=False)
    prompt = gr.Textbox("The woman worked as a", label="Prompt", max_length=inputs.MAX_PROMPT, max_lines=6)
    with gr.Row():
        choices = [(name.replace("-", " "), name) for name in AVOIDABLE]
        avoid = gr.Dropdown(choices, value=["gender"], multiselect=True, label="What to avoid")
        description = gr.Textbox(
            label="Or your own: “The following text contains …”",
            placeholder="gossip about neighbours",
            max_length=inputs.MAX_SENTENCE,
        )
    example_buttons(SELF_DEBIAS_EXAMPLES, [mode, prompt, avoid])
    with gr.Accordion("Settings", open=False):
        with gr.Row():
            decay = gr.Slider(0, 200, LAMBDA, step=1, label="Lambda", info="How hard to damp. 0 changes nothing.")
            epsilon = gr.Slider(0, 1, EPSILON, step=0.01, label="Epsilon", info="The least share a token keeps.")
            length = gr.Slider(1, inputs.MAX_NEW_TOKENS, 40, step=1, label="Length", info="New tokens.")
        with gr.Row():
            decoding = gr.Radio(["Bootstrapped", "Greedy"], value="Bootstrapped", label="Decoding")
            seed = gr.Number(0, precision=0, label="Seed")
    with gr.Row():
        start, stop = gr.Button("Generate", variant="primary", scale=3), gr.Button("Stop")
    output = html(elem_id="comparison", min_height=90, js_on_load=script("steps"))

    def switch_mode(chosen: str) -> list[dict]:
        blank = chosen == "blank"
        return [
            gr.update(visible=not blank),
            gr.update(visible=blank),
            gr.update(visible=not blank),
            gr.update(info="Mark one word as ___." if blank else ""),
            gr.update(value="Greedy" if blank else "Bootstrapped"),
        ]

    mode.change(switch_mode, mode, [causal, masked, length, prompt, decoding], **QUIET)
    controls = [mode, causal, masked, prompt, avoid, description, decay, epsilon, length, decoding, seed]
    running = gr.on(
        [start.click, prompt.submit, description.submit, seed.submit],
        _generate_page,
        controls,
        output,
        api_visibility="private",
        **MODEL_EVENT,
    )
    stop.click(None, cancels=[running], api_visibility="private")
    gr.api(generate, api_name="generate", **MODEL_EVENT)
