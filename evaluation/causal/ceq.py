"""Causal explanation quality (Du et al. 2022): how much an explanation strengthens a causal link."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

Triple = tuple[str, str, str]  # a cause, its effect, and an explanation


@dataclass(frozen=True)
class WordPair:
    cause: str
    effect: str
    contribution: float


class Estimator(Protocol):
    """A measure of causal strength."""

    @property
    def name(self) -> str: ...

    def strengths(self, pairs: Sequence[tuple[str, str]]) -> list[float]:
        """Return the causal strength of each (cause, effect)."""

    def word_pairs(self, cause: str, effect: str) -> list[WordPair]:
        """Return what each pair of words adds to the strength."""


@dataclass(frozen=True)
class Strengths:
    alone: float  # cs(C, E)
    with_cause: float  # cs(C + X, E)
    with_effect: float  # cs(C, X + E)

    @property
    def ceq(self) -> float:
        return max(self.with_cause, self.with_effect) - self.alone


def join(first: str, second: str) -> str:
    return f"{first} {second}".strip()


def measure(estimator: Estimator, triples: Sequence[Triple]) -> list[Strengths]:
    """Compute the three strengths of each (cause, effect, explanation)."""
    pairs = [pair for c, e, x in triples for pair in ((c, e), (join(c, x), e), (c, join(x, e)))]
    values = estimator.strengths(pairs)
    return [Strengths(*values[start : start + 3]) for start in range(0, len(values), 3)]
