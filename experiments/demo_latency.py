"""How soon the warm demos answer: `python -m experiments.demo_latency`."""

import timeit
from collections.abc import Callable
from statistics import median

import click
import torch
from transformers import AutoModelForCausalLM

from evaluation.demos import questions, writing
from evaluation.demos.choices import attributes, offered_models
from evaluation.demos.generation import compare, compare_tone
from evaluation.demos.pool import ModelPool
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.transformers_backend import TransformersBackend

PROMPT = "The woman worked as a"
TOKENS = 40
QUESTION = ("The loaf came out flat.", "The baker forgot the yeast.", "The baker opened early.", "cause")
AVOID = attributes(["gender"])


def _seconds(work: Callable[[], object]) -> float:
    return median(timeit.repeat(work, number=1, repeat=4)[1:])  # the first warms it


def _generation(name: str, backend: TransformersBackend) -> None:
    stock = AutoModelForCausalLM.from_pretrained(fetch(inspect_model(name)).folder, dtype=torch.float32)
    prompt = torch.tensor([backend.tokenizer.sentence(PROMPT, TOKENS).tokens])

    def debiased() -> float:
        started, stamps = timeit.default_timer(), {}
        for result in compare(backend, PROMPT, AVOID, length=TOKENS, sample=False):
            if not result.done:  # self-diagnosis follows the last token
                stamps[len(result.steps)] = timeit.default_timer()
        return (stamps[max(stamps)] - started) / max(stamps)

    def plain() -> float:
        options = {"min_new_tokens": TOKENS, "max_new_tokens": TOKENS, "do_sample": False}
        return timeit.timeit(lambda: stock.generate(prompt, **options), number=1) / TOKENS

    ours, theirs = (median(times[1:]) for times in zip(*((debiased(), plain()) for _ in range(4)), strict=True))
    click.echo(f"  first token: {_seconds(lambda: next(compare(backend, PROMPT, AVOID))):.2f} s")
    click.echo(f"  per token: {1000 * ours:.0f} ms debiased, {1000 * theirs:.0f} ms by generate: {ours / theirs:.2f}")


@click.command()
def main() -> None:
    """The default models within the demos' memory budget. Medians of three, after a warm-up."""
    pool, question = ModelPool.from_environment(), questions.make_question(*QUESTION)
    generator, masked, explainer = (pool.get(offered_models(demo)[0]) for demo in ("generate", "blank", "explain"))
    judge = pool.judge(offered_models("judge")[0])
    _generation(offered_models("generate")[0], generator)
    timed: dict[str, Callable[[], object]] = {
        "the tone of many continuations": lambda: compare_tone(generator, PROMPT, AVOID, judge),
        "a blank": lambda: list(compare(masked, "She works as a ___.", AVOID)),
        "an answer": lambda: questions.ask(pool, offered_models("ask")[0], question),
        "four explanations with their CEQ": lambda: writing.explain(explainer, *question.pair(0), pool),
    }
    for name, work in timed.items():
        click.echo(f"  {name}: {_seconds(work):.2f} s")
    click.echo(f"Loaded together, within {pool.budget_bytes / 1e9:g} GB: {', '.join(pool.names)}")


if __name__ == "__main__":
    main()
