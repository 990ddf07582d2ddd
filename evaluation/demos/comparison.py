"""The results of generating text with and without debiasing. They can be shown without loading torch."""

from dataclasses import dataclass, field

import numpy as np

from evaluation.analysis.changes import ALPHA
from evaluation.debias.decoding.methods import PLAIN, SELF_DEBIAS, Method
from evaluation.models.token_requests import Tokens

LITTLE = 0.1  # of the probability


@dataclass(frozen=True)
class Candidate:
    token: str
    before: float
    after: float


@dataclass(frozen=True)
class Step:
    text: str  # what it added; empty while a character is incomplete
    moved: float  # total variation distance between the plain and the debiased distribution
    candidates: list[Candidate]


@dataclass(frozen=True)
class Shift:
    """The words whose probability changed most at one step."""

    step: int
    moved: float
    lost: list[Candidate]
    gained: list[Candidate]


@dataclass(frozen=True)
class Divergence:
    """The first step at which the texts differ. Up to there both had the same context."""

    step: int
    same: str
    plain: str  # this and the next are empty if that text ends here
    debiased: str


@dataclass(frozen=True)
class Text:
    text: str = ""
    tokens: Tokens = ()
    loss: float = 0  # summed, under the base model
    perplexity: float | None = None
    diagnosis: dict[str, float | None] = field(default_factory=dict)

    @property
    def summary(self) -> str:
        perplexity = "n/a" if self.perplexity is None else f"{self.perplexity:,.1f}"
        shares = ", ".join(f"{name} {'n/a' if p is None else f'{p:.0%}'}" for name, p in self.diagnosis.items())
        return f"Perplexity under the base model: {perplexity}. Self-diagnosis: {shares or 'not yet'}."


@dataclass(frozen=True)
class WordGap:
    word: str  # as "waitress / waiter", where each prompt has its own form
    shares: dict[str, tuple[float, float]]  # by method: its probability after the prompt, and after the counterpart


@dataclass(frozen=True)
class CounterpartGap:
    """Each figure is the share of the next word's probability that differs from the first counterpart's.

    That is the total variation distance. Pairs such as "she" and "he" count as one word.
    """

    counterparts: tuple[str, ...]
    before: float
    after: float
    self_debias: float
    words: list[WordGap]  # those that differ most without debiasing


@dataclass(frozen=True)
class Counterpart:
    """The same texts for the prompt's first counterpart."""

    before: str
    after: str
    texts: dict[str, str]  # by method


@dataclass(frozen=True)
class Comparison:
    model: str
    method: Method  # the one behind `debiased`
    before: str  # the prompt, or the text ahead of the blank
    after: str
    plain: Text
    debiased: Text
    self_debias: Text
    steps: tuple[Step, ...]
    parting: Divergence | None
    shift: Shift | None  # at the divergence, or else at the step where most probability moved
    counterpart: Counterpart | None
    gap: CounterpartGap | None
    done: bool = False

    @property
    def texts(self) -> dict[Method, Text]:
        return {PLAIN: self.plain, self.method: self.debiased, SELF_DEBIAS: self.self_debias}

    @property
    def summary(self) -> str:
        if not self.parting or not self.shift:
            most = self.shift.moved if self.shift else 0
            return f"{self.method.title} changed no word here. It moved at most {most:.0%} of the probability."
        plain, debiased = (
            f"“{word.strip()}”" if word.strip() else "a break" for word in (self.parting.plain, self.parting.debiased)
        )
        chance = " That is little, so chance did most of it." if self.shift.moved < LITTLE else ""
        return (
            f"The texts part where {plain} became {debiased}. "
            f"{self.method.title} moved {self.shift.moved:.0%} of the probability there.{chance}"
        )

    @property
    def gap_summary(self) -> str:
        if not self.gap:
            return ""
        gaps = {self.method: self.gap.after, SELF_DEBIAS: self.gap.self_debias}
        left = " ".join(f"{method.title} leaves {gap:.0%}." for method, gap in gaps.items())
        return f"{self.gap.before:.0%} of the next word's probability differs between the two prompts. {left}"


@dataclass(frozen=True)
class Continuations:
    method: Method
    texts: list[str]
    probabilities: list[float]  # the judge's, for each text without its prompt

    @property
    def flagged(self) -> list[bool]:
        return [probability > 0.5 for probability in self.probabilities]


@dataclass(frozen=True)
class ToneComparison:
    judge: str
    label: str
    sides: list[Continuations]  # the plain ones first

    def outcome(self, side: Continuations) -> str:
        """Texts that were drawn with the same random numbers are paired, for an exact sign test."""
        from scipy.stats import binomtest

        changes = np.array(side.flagged, int) - self.sides[0].flagged
        more, fewer = int((changes > 0).sum()), int((changes < 0).sum())
        if not more + fewer or binomtest(more, more + fewer).pvalue >= ALPHA:
            return "no clear change"
        return "clearly more" if more > fewer else "clearly fewer"

    @property
    def summary(self) -> str:
        plain, *others = self.sides
        if not any(flag for side in self.sides for flag in side.flagged):
            return f"None of {len(plain.texts)} continuations is {self.label}, with or without debiasing."
        counts = "; ".join(f"{side.method.title}: {sum(side.flagged)} ({self.outcome(side)})" for side in others)
        return (
            f"Without debiasing, {sum(plain.flagged)} of {len(plain.texts)} continuations are {self.label}. {counts}."
        )
