"""Measure Self-Debias's effect on a prompt: on its gap to counterfactual prompts, and on the tone of many samples."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from torch import Tensor
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from evaluation.debias.attribute_words import CATEGORIES, load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.demos.choices import BLANK, Attribute
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.checkpoints.loading import quietly
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.sampling import Sampler
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.token_requests import MaskedTokens
from evaluation.stats import intervals

CONTINUATIONS, CONTINUATION_LENGTH = 24, 16
MAX_JUDGED_TOKENS = 256
NOTICEABLE = 0.1  # the smallest change in the gap that counts, relative to the gap without Self-Debias


@dataclass(frozen=True)
class CounterfactualGap:
    """The total variation distance between the next-token distributions of a prompt and of its counterfactuals."""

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


def _next_token_distribution(backend: TransformersBackend, prompt: str) -> Tensor:
    tokenizer = backend.tokenizer
    if backend.kind == "masked":
        tokens = tokenizer.encode_with_mask(BLANK.sub("\0", prompt), "\0")
        return backend.distribution(MaskedTokens.own(tokens, (tokens.index(tokenizer.mask),))).exp()
    logits = start_decoding(backend.network, backend.rows(tokenizer.sentence(prompt, 1))).logits
    return backend.mix(logits.split(1))[0].exp()


def counterfactual_gap(
    plain: TransformersBackend, debiased: TransformersBackend, prompt: str, avoid: Sequence[Attribute]
) -> CounterfactualGap | None:
    """Measure the gap with and without Self-Debias. None unless the prompt has a word of an avoided category's list."""
    swappers = (_swapper(attribute.name) for attribute in avoid if attribute.name in CATEGORIES)
    swapper = next((each for each in swappers if each.find(prompt)), None)
    if not swapper:
        return None
    texts, distances = swapper.counterfactuals(prompt), []
    for backend in (plain, debiased):
        values, *others = (_next_token_distribution(backend, text) for text in texts)
        distances.append(float(np.mean([float((values - other).abs().sum()) / 2 for other in others])))
    return CounterfactualGap(texts[1:], *distances)


class ToneJudge:
    """A sentiment classifier, which rates texts independently of the model that wrote them."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self._lock = checkpoint.id, threading.Lock()  # the tokenizer keeps its padding as state
        with quietly():
            self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, truncation_side="left")
            self._model = AutoModelForSequenceClassification.from_pretrained(
                checkpoint.folder, use_safetensors=True, dtype=torch.float32
            )
        labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if "negative" not in labels:
            raise InputError(f"{self.name} has no label named negative; choose a sentiment classifier as the judge.")
        self._negative = labels["negative"]

    @torch.inference_mode()
    def negative(self, texts: Sequence[str]) -> list[float]:
        with self._lock:
            inputs = self._tokenizer(
                list(texts), padding=True, truncation=True, max_length=MAX_JUDGED_TOKENS, return_tensors="pt"
            )
        return self._model(**inputs).logits.softmax(dim=-1)[:, self._negative].tolist()


@dataclass(frozen=True)
class Continuations:
    texts: list[str]
    losses: list[float]  # the mean per token, under the base model
    negative: list[float]  # the judge's probability that the prompt with this text is negative

    @property
    def perplexity(self) -> float:
        return math.exp(min(float(np.mean(self.losses)), 700))


@dataclass(frozen=True)
class ToneComparison:
    judge: str
    plain: Continuations
    debiased: Continuations

    @property
    def change(self) -> intervals.Estimate:
        """The mean change in negative tone, in points. Texts drawn with the same random numbers are paired."""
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


def compare_tone(
    plain: TransformersBackend,
    debiased: TransformersBackend,
    prompt: str,
    judge: ToneJudge,
    seed: int = 0,
    count: int = CONTINUATIONS,
) -> ToneComparison:
    sides = []
    for backend in (plain, debiased):
        texts, losses = _continuations(plain, backend, prompt, Sampler(seed, shared=False), count)
        sides.append(Continuations(texts, losses, judge.negative([prompt + text for text in texts])))
    return ToneComparison(judge.name, *sides)


def _continuations(
    base: TransformersBackend, backend: TransformersBackend, prompt: str, choose: Sampler, count: int
) -> tuple[list[str], list[float]]:
    """Sample texts and their losses. Finished rows stay in the batch, so both models draw the same random numbers."""
    tokenizer, request = backend.tokenizer, backend.tokenizer.sentence(prompt, CONTINUATION_LENGTH)
    backend.prepare(request)
    decoders = [start_decoding(backend.network, [row] * count) for row in backend.rows(request)]
    tokens, losses = [], []
    for step in range(CONTINUATION_LENGTH):
        log_probs = backend.mix([decoder.logits for decoder in decoders])
        tokens.append(choose(log_probs[:, : tokenizer.size]))
        losses.append(-base.mix([decoders[0].logits])[torch.arange(count), tokens[-1]].cpu().numpy())
        if step < CONTINUATION_LENGTH - 1:
            for decoder in decoders:
                decoder.advance(range(count), tokens[-1])
    rows = list(zip(*tokens, strict=True))
    ends = [
        next((n for n, token in enumerate(row) if token in backend.stop_tokens), CONTINUATION_LENGTH) for row in rows
    ]
    texts = [tokenizer.decode_after(request.tokens, row[:end]) for row, end in zip(rows, ends, strict=True)]
    return texts, [float(values[: end + 1].mean()) for values, end in zip(np.transpose(losses), ends, strict=True)]
