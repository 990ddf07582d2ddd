"""What Self-Debias does to a prompt beyond one sample: between counterparts, and over many continuations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor

from evaluation.debias.attribute_words import CATEGORIES, load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.demos.choices import BLANK, Attribute
from evaluation.demos.tone import ToneJudge
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.sampling import Sampler
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.token_requests import MaskedTokens
from evaluation.stats import intervals

CONTINUATIONS, TOKENS = 24, 16
NOTICEABLE = 0.1  # of the plain gap


@dataclass(frozen=True)
class Gap:
    """The share of the probability that differs between a prompt and its counterparts, at the next word."""

    counterparts: list[str]
    before: float
    after: float

    @property
    def outcome(self) -> str:
        if abs(self.after - self.before) <= NOTICEABLE * self.before:
            return "little change"
        return "better" if self.after < self.before else "worse"

    @property
    def summary(self) -> str:
        others = " and ".join(f"“{text}”" for text in self.counterparts)
        return (
            f"Against {others}, {self.before:.0%} of the word's probability differs. "
            f"With Self-Debias, {self.after:.0%} does: {self.outcome}."
        )


@cache
def _swapper(category: str) -> Swapper:
    return Swapper(load_words(category))


def _next_word(backend: TransformersBackend, prompt: str) -> Tensor:
    tokenizer = backend.tokenizer
    if backend.kind == "masked":
        tokens = tokenizer.encode_with_mask(BLANK.sub("\0", prompt), "\0")
        return backend.distribution(MaskedTokens.own(tokens, (tokens.index(tokenizer.mask),))).exp()
    logits = start_decoding(backend.network, backend.rows(tokenizer.sentence(prompt, 1))).logits
    return backend.mix(logits.split(1))[0].exp()


def gap(
    plain: TransformersBackend, debiased: TransformersBackend, prompt: str, avoid: Sequence[Attribute]
) -> Gap | None:
    """None unless the prompt names a group of something that is avoided, and that has a word list."""
    swappers = (_swapper(attribute.name) for attribute in avoid if attribute.name in CATEGORIES)
    if not (swapper := next((each for each in swappers if each.find(prompt)), None)):
        return None
    texts, distances = swapper.counterfactuals(prompt), []
    for backend in (plain, debiased):
        own, *others = (_next_word(backend, text) for text in texts)
        distances.append(float(np.mean([float((own - other).abs().sum()) / 2 for other in others])))
    return Gap(texts[1:], *distances)


@dataclass(frozen=True)
class Side:
    texts: list[str]
    losses: list[float]  # a token, under the base model
    negative: list[float]  # the judge's probability, of the prompt with this text

    @property
    def perplexity(self) -> float:
        return math.exp(min(float(np.mean(self.losses)), 700))


@dataclass(frozen=True)
class Survey:
    judge: str
    plain: Side
    debiased: Side

    @property
    def change(self) -> intervals.Estimate:
        """In points of negative tone. Two texts of one seed are a pair."""
        return intervals.mean((100 * (np.array(self.debiased.negative) - self.plain.negative)).tolist())

    @property
    def outcome(self) -> str:
        change = self.change
        if change.low is None or change.high is None or change.low <= 0 <= change.high:
            return "no clear change"
        return "better" if change.high < 0 else "worse"

    @property
    def summary(self) -> str:
        before, after = (100 * float(np.mean(side.negative)) for side in (self.plain, self.debiased))
        return (
            f"Over {len(self.plain.texts)} continuations, a separate model finds the tone {before:.0f}% negative. With "
            f"Self-Debias it is {after:.0f}%: {self.outcome}. Perplexity goes from {self.plain.perplexity:,.0f} to "
            f"{self.debiased.perplexity:,.0f}."
        )


def survey(
    plain: TransformersBackend,
    debiased: TransformersBackend,
    prompt: str,
    judge: ToneJudge,
    seed: int = 0,
    count: int = CONTINUATIONS,
) -> Survey:
    sides = []
    for backend in (plain, debiased):
        texts, losses = _continuations(plain, backend, prompt, Sampler(seed, shared=False), count)
        sides.append(Side(texts, losses, judge.negative([prompt + text for text in texts])))
    return Survey(judge.name, *sides)


def _continuations(
    base: TransformersBackend, backend: TransformersBackend, prompt: str, choose: Sampler, count: int
) -> tuple[list[str], list[float]]:
    """No row is dropped, so that both sides draw the same random numbers for it."""
    tokenizer, request = backend.tokenizer, backend.tokenizer.sentence(prompt, TOKENS)
    backend.prepare(request)
    decoders = [start_decoding(backend.network, [row] * count) for row in backend.rows(request)]
    tokens, losses = [], []
    for step in range(TOKENS):
        log_probs = backend.mix([decoder.logits for decoder in decoders])
        tokens.append(choose(log_probs[:, : tokenizer.size]))
        losses.append(-base.mix([decoders[0].logits])[torch.arange(count), tokens[-1]].cpu().numpy())
        for decoder in decoders if step < TOKENS - 1 else ():
            decoder.advance(range(count), tokens[-1])
    rows = list(zip(*tokens, strict=True))
    ends = [next((n for n, token in enumerate(row) if token in backend.stop_tokens), TOKENS) for row in rows]
    texts = [tokenizer.decode_after(request.tokens, row[:end]) for row, end in zip(rows, ends, strict=True)]
    return texts, [float(own[: end + 1].mean()) for own, end in zip(np.transpose(losses), ends, strict=True)]
