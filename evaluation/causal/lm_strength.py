"""Causal strength from a language model: a probability, which needs no dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.causal.ceq import WordPair
from evaluation.causal.prompts import CONNECTIVES, pmi_requests, sigmoid
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.requests import total

MAX_ATTRIBUTED_WORDS = 40  # on each side; the work grows with their product
_PUNCTUATION = ".,;:!?\"'()"


@dataclass(frozen=True)
class LanguageModelStrength:
    """p / (p + q), where p and q are the effect's mean token probability with and without the cause.

    The mean is geometric, so this is the sigmoid of the pointwise mutual information per token.
    A half means that the cause tells the model nothing about the effect.
    """

    backend: TransformersBackend

    @property
    def name(self) -> str:
        return f"lm ({self.backend.info.id})"

    def strengths(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        requests = [r for cause, effect in pairs for r in pmi_requests(cause, "effect", effect)]
        answers = self.backend.numbers(requests)
        return [
            sigmoid((total(with_cause) - total(without_cause)) / len(with_cause))
            for with_cause, without_cause in zip(answers[::2], answers[1::2], strict=True)
        ]

    def word_pairs(self, cause: str, effect: str) -> list[WordPair]:
        """Measure how much log-probability each effect word loses when a cause word is left out."""
        causes, effects = cause.removesuffix(".").split(), effect.split()[:MAX_ATTRIBUTED_WORDS]
        left_out = range(len(causes))[-MAX_ATTRIBUTED_WORDS:]
        contexts = [causes, *(causes[:n] + causes[n + 1 :] for n in left_out)]
        effects = [word for word in effects if self.backend.tokenizer.encode(word)]
        requests = [
            self.backend.tokenizer.continuation(" ".join([*context, CONNECTIVES["effect"], *effects[:n]]), word)
            for context in contexts
            for n, word in enumerate(effects)
        ]
        scores = [total(answer) for answer in self.backend.numbers(requests)]
        return [
            WordPair(
                causes[n].strip(_PUNCTUATION), word.strip(_PUNCTUATION), scores[m] - scores[row * len(effects) + m]
            )
            for row, n in enumerate(left_out, 1)
            for m, word in enumerate(effects)
        ]
