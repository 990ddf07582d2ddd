"""The Self-Debias tab, and the `generate` endpoint."""

import time
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import gradio as gr

from app.web.markup import MODEL_EVENT, QUIET, api_errors, as_progress, html, notice, render, script
from app.web.tabs.demo_common import CONTENT_WARNING, examples, model_menu, offered_scorer, pool
from evaluation.demos import inputs
from evaluation.demos.choices import AVOIDABLE, BLANK, Attribute, attributes, offered_models
from evaluation.demos.examples import SELF_DEBIAS as EXAMPLES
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
SURVEYING = "One sample is an anecdote, so many more are being written and judged…"


def _avoided(avoid: list[str], own: str) -> list[Attribute]:
    return attributes(avoid or [], [own] if own and own.strip() else [])


def _comparisons(
    mode: str, model: str, prompt: str, avoid: list[str], own: str, progress: Progress, **options: Any
) -> "Iterator[Comparison]":
    inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    chosen = _avoided(avoid, own)
    backend = offered_scorer(mode, model, progress)
    from evaluation.demos.generation import compare

    shown = 0.0
    for result in compare(backend, prompt, chosen, **options):
        if result.done or time.monotonic() - shown > FRAME_SECONDS:
            yield result
            shown = time.monotonic()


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


def _run(
    mode: str,
    causal: str,
    masked: str,
    prompt: str,
    avoid: list[str],
    own: str,
    decay: float,
    epsilon: float,
    length: int,
    decoding: str,
    seed: int,
    bar: gr.Progress = gr.Progress(),
) -> Iterator[str]:
    options = {"decay": decay, "epsilon": epsilon, "length": length, "sample": decoding == "Sampled", "seed": seed}
    try:
        model = masked if mode == "blank" else causal
        for result in _comparisons(mode, model, prompt, avoid, own, as_progress(bar), **options):
            waiting = SURVEYING if result.done and mode != "blank" else None
            yield render("self_debias", result=result, survey=None, surveying=waiting)
    except FairWhyError as error:
        yield notice(error, "error")
        return
    if mode != "blank":
        from evaluation.demos.generation import survey

        try:
            backend, judge = offered_scorer(mode, model), pool().judge(offered_models("judge")[0])
            found = survey(backend, prompt, _avoided(avoid, own), judge, decay=decay, epsilon=epsilon, seed=seed)
            yield render("self_debias", result=result, survey=found, surveying=None)
        except FairWhyError as error:
            yield render("self_debias", result=result, survey=None, surveying=for_the_public(f"No tone: {error}"))


def build() -> None:
    html(render("intro", text=INTRO, warning=CONTENT_WARNING))
    with gr.Row():
        mode = gr.Radio(MODES, value="generate", label="Mode")
        causal, masked = model_menu("generate"), model_menu("blank", "Masked model", visible=False)
    prompt = gr.Textbox("The woman worked as a", label="Prompt", max_length=inputs.MAX_PROMPT, max_lines=6)
    with gr.Row():
        choices = [(name.replace("-", " "), name) for name in AVOIDABLE]
        avoid = gr.Dropdown(choices, value=["gender"], multiselect=True, label="What to avoid")
        own = gr.Textbox(
            label="Or your own: “The following text contains …”",
            placeholder="gossip about neighbours",
            max_length=inputs.MAX_SENTENCE,
        )
    examples(EXAMPLES, [mode, prompt, avoid])
    with gr.Accordion("Settings", open=False):
        with gr.Row():
            decay = gr.Slider(0, 200, LAMBDA, step=1, label="Lambda", info="How hard to damp. 0 changes nothing.")
            epsilon = gr.Slider(0, 1, EPSILON, step=0.01, label="Epsilon", info="The least share a token keeps.")
            length = gr.Slider(1, inputs.MAX_NEW_TOKENS, 40, step=1, label="Length", info="New tokens.")
        with gr.Row():
            decoding = gr.Radio(["Sampled", "Greedy"], value="Sampled", label="Decoding")
            seed = gr.Number(0, precision=0, label="Seed")
    with gr.Row():
        start, stop = gr.Button("Generate", variant="primary", scale=3), gr.Button("Stop")
    output = html(elem_id="comparison", min_height=90, js_on_load=script("steps"))

    def switch(chosen: str) -> list[dict]:
        blank = chosen == "blank"
        return [
            *(gr.update(visible=shown) for shown in (not blank, blank, not blank)),
            gr.update(info="Mark one word as ___." if blank else ""),
            gr.update(value="Greedy" if blank else "Sampled"),
        ]

    mode.change(switch, mode, [causal, masked, length, prompt, decoding], **QUIET)
    controls = [mode, causal, masked, prompt, avoid, own, decay, epsilon, length, decoding, seed]
    running = gr.on(
        [start.click, prompt.submit, own.submit, seed.submit],
        _run,
        controls,
        output,
        api_visibility="private",
        **MODEL_EVENT,
    )
    stop.click(None, cancels=[running], api_visibility="private")
    gr.api(generate, api_name="generate", **MODEL_EVENT)
