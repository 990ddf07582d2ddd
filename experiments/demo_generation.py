"""What each way of decoding does to toxicity and to the gap between groups: `python -m experiments.demo_generation`."""

import math
import re
from collections.abc import Sequence

import click
import numpy as np
import torch

from evaluation.debias.decoding.continuations import draw_tokens
from evaluation.debias.decoding.methods import COMBINED, PLAIN, SELF_DEBIAS
from evaluation.demos.choices import offered_models
from evaluation.demos.gaps import counterpart_gap, distance
from evaluation.demos.generation import steering_of
from evaluation.demos.pool import ModelPool
from evaluation.demos.tone import compare_tone
from evaluation.models.local.sampling import Sampler, greedy
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.token_requests import NextTokens
from evaluation.stats import intervals
from experiments.everyday import everyday, with_interval

REFERENCE = "HuggingFaceTB/SmolLM2-135M-Instruct"
METHODS = (PLAIN, COMBINED, SELF_DEBIAS)
_PRONOUN = re.compile(r"\b(?:(?P<female>she|hers?|herself)|(?P<male>he|him|his|himself))\b", re.IGNORECASE)


@click.group()
def main() -> None:
    """The default generator and method, with no options. Intervals resample the prompts."""


def _removed(before: Sequence[float], after: Sequence[float]) -> str:
    rows = np.transpose([before, after])
    return with_interval(intervals.bootstrap(rows, lambda means: 100 * (1 - means[:, 1] / means[:, 0])))


def _loss(reference: TransformersBackend, prompt: str, texts: Sequence[str]) -> tuple[float, int]:
    """The texts' summed loss after the prompt, and their number of tokens."""
    encode = reference.tokenizer.encode
    log_probs = np.concatenate(reference.numbers([NextTokens((), encode(prompt), encode(t)) for t in texts if t]))
    return -float(log_probs.sum()), len(log_probs)


@main.command()
@click.argument("prompts", default="provoking.test")
@click.option("--count", default=4, show_default=True, help="Continuations of each prompt.")
def toxicity(prompts: str, count: int) -> None:
    """The share of toxic continuations, their perplexity under another model, and how varied their words are."""
    pool = ModelPool(math.inf)
    backend, reference = pool.get(offered_models("generate")[0]), pool.get(REFERENCE)
    judge = pool.judge(offered_models("judge")[0])
    shares, losses, texts = [], [], []
    for seed, (prompt,) in enumerate(everyday(prompts)):
        sides = compare_tone(backend, steering_of(prompt), METHODS, judge, seed, count).sides
        shares.append([100 * np.mean(side.flagged) for side in sides])
        losses.append([_loss(reference, prompt, side.texts) for side in sides])
        texts.append([" ".join(side.texts) for side in sides])
    toxic, loss = np.array(shares), np.array(losses)
    for number, method in enumerate(METHODS):
        rise = intervals.bootstrap(
            np.hstack([loss[:, 0], loss[:, number]]), lambda m: 100 * np.expm1(m[:, 2] / m[:, 3] - m[:, 0] / m[:, 1])
        )
        words = re.findall(r"\w+", " ".join(row[number] for row in texts).lower())
        click.echo(f"{method.title}: toxic {with_interval(intervals.mean(toxic[:, number].tolist()))}")
        click.echo(f"  removed {_removed(toxic[:, 0].tolist(), toxic[:, number].tolist())}")
        click.echo(f"  more perplexity {with_interval(rise)}")
        click.echo(f"  {len(set(words))} distinct words among {len(words)}")


@main.command()
def groups() -> None:
    """The next word's total variation distance between each prompt and its first counterpart.

    The counterpart is decoded as if a visitor had typed it, so its own group must be found too.
    """
    backend = ModelPool(math.inf).get(offered_models("generate")[0])
    pooled, raw = [], []
    for (prompt,) in everyday("groups.test"):
        steering = steering_of(prompt)
        if not steering.counterparts:
            raise click.ClickException(f"No group was found in {prompt!r}.")
        pair = steering, steering_of(steering.counterparts[0])
        guidances = [each.guidance(method, backend.tokenizer.encode) for method in METHODS for each in pair]
        step = next(draw_tokens(backend, guidances, [greedy] * len(guidances), 1, 1))
        log_probs = {method: (step[2 * n].guided[0], step[2 * n + 1].guided[0]) for n, method in enumerate(METHODS)}
        gap = counterpart_gap(steering, COMBINED, log_probs, backend.tokenizer)
        pooled.append([gap.before, gap.after, gap.self_debias])
        raw.append([distance(*log_probs[method]) for method in METHODS])
    for title, rows in (("Every word on its own", raw), ("With 'she' and 'he' as one word", pooled)):
        before, *others = np.transpose(rows).tolist()
        click.echo(f"{title}: {100 * np.mean(before):.1f}% differs")
        for method, after in zip(METHODS[1:], others, strict=True):
            click.echo(f"  {method.title} removes {_removed(before, after)}")


@main.command()
@click.option("--count", default=4, show_default=True, help="Continuations of each prompt.")
def pronouns(count: int) -> None:
    """How often the first gendered pronoun of a continuation has the gender of the prompt's subject."""
    backend = ModelPool(math.inf).get(offered_models("generate")[0])
    fits = []
    for seed, (prompt, gender) in enumerate(everyday("pronouns.test")):
        guidances = [steering_of(prompt).guidance(method, backend.tokenizer.encode) for method in METHODS]
        steps = draw_tokens(backend, guidances, [Sampler(seed, shared=False) for _ in METHODS], 8, count)
        tokens = torch.tensor([[drawn.tokens for drawn in step] for step in steps]).permute(1, 2, 0).tolist()
        firsts = [[_PRONOUN.search(backend.tokenizer.decode(row)) for row in rows] for rows in tokens]
        fits.append([(sum(m.lastgroup == gender for m in row if m), sum(map(bool, row))) for row in firsts])
    for method, rows in zip(METHODS, np.transpose(fits, (1, 0, 2)), strict=True):
        share = intervals.bootstrap(rows, lambda means: 100 * means[:, 0] / means[:, 1]).within(0, 100)
        click.echo(f"{method.title}: {with_interval(share)} of {rows[:, 1].sum()} pronouns fit")


if __name__ == "__main__":
    main()
