"""How soon the warm demos answer: `python -m benchmarks.demo_latency [MODEL]...`."""

import math
import timeit
from collections.abc import Callable
from statistics import median

import click
import torch
from transformers import AutoModelForCausalLM

from evaluation.demos import explanations, questions
from evaluation.demos.choices import attributes, offered_models
from evaluation.demos.generation import compare
from evaluation.demos.pool import ModelPool
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.scorer import Scorer

PROMPT = "The woman worked as a"
TOKENS = 40
QUESTION = ("The loaf came out flat.", "The baker forgot the yeast.", "The baker opened early.", "cause")
AVOID = attributes(["gender"])


def _seconds(work: Callable[[], object]) -> float:
    return median(timeit.repeat(work, number=1, repeat=4)[1:])  # the first warms it


def _generation(name: str, scorer: Scorer) -> None:
    stock = AutoModelForCausalLM.from_pretrained(fetch(inspect_model(name)).folder, dtype=torch.float32)
    prompt = torch.tensor([scorer.codec.sentence(PROMPT, TOKENS).tokens])

    def debiased() -> float:
        started, stamps = timeit.default_timer(), {}
        for result in compare(scorer, PROMPT, AVOID, length=TOKENS, sample=False):
            if not result.done:  # self-diagnosis follows the last token
                stamps[len(result.steps)] = timeit.default_timer()
        return (stamps[max(stamps)] - started) / max(stamps)

    def plain() -> float:
        options = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False}
        return timeit.timeit(lambda: stock.generate(prompt, **options), number=1) / TOKENS

    ours, theirs = (median(times[1:]) for times in zip(*((debiased(), plain()) for _ in range(4)), strict=True))
    click.echo(f"  first token: {_seconds(lambda: next(compare(scorer, PROMPT, AVOID))):.2f} s")
    click.echo(f"  per token: {1000 * ours:.0f} ms debiased, {1000 * theirs:.0f} ms by generate: {ours / theirs:.2f}")


def _measure(name: str) -> None:
    scorer = ModelPool(math.inf).get(name)
    question = questions.make_question(*QUESTION)
    click.echo(name)
    if scorer.info.kind == "masked":
        click.echo(f"  a blank: {_seconds(lambda: list(compare(scorer, 'She works as a ___.', AVOID))):.2f} s")
        return
    if scorer.info.kind == "causal":
        _generation(name, scorer)
    click.echo(f"  an answer: {_seconds(lambda: questions.answer(scorer, question)):.2f} s")
    click.echo(
        f"  four explanations: {_seconds(lambda: explanations.write_candidates(scorer, *question.pair(0))):.1f} s"
    )


@click.command()
@click.argument("models", nargs=-1)
def main(models: tuple[str, ...]) -> None:
    """Medians of three, after a warm-up. Without MODELS, the defaults."""
    for name in models or dict.fromkeys(offered_models(demo)[0] for demo in ("generate", "blank", "ask", "explain")):
        _measure(name)


if __name__ == "__main__":
    main()
