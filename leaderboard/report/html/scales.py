"""From scores to positions: a picture's axes, and the marks that show an interval beside a number."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

from evaluation.benchmarks.core.declarations import MetricSpec

FULL_TINT = 25  # points from the ideal


class Scored(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


@dataclass(frozen=True)
class Scale:
    low: float
    high: float
    start: float = 0
    end: float = 100

    @classmethod
    def around(cls, values: Iterable[float | None], start: float = 0, end: float = 100, margin: float = 0.06) -> Self:
        known = [value for value in values if value is not None] or [0]
        room = margin * (max(known) - min(known)) or 1
        return cls(min(known) - room, max(known) + room, start, end)

    def __call__(self, value: float) -> float:
        """A value outside the scale lies at its end."""
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, most: int) -> list[float]:
        least = (self.high - self.low) / most
        power = 10 ** math.floor(math.log10(least))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= least)
        return [round(n * step, 9) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def scale_of(scores: Iterable[Scored], spec: MetricSpec) -> Scale:
    """For marks that stand under one another. It holds the ideal, where that is a number."""
    ends = [end for score in scores for end in (score.low, score.value, score.high)]
    return Scale.around([*ends, spec.ideal if isinstance(spec.ideal, int) else None])


def mark_style(score: Scored, spec: MetricSpec, scale: Scale) -> str | None:
    """None for a score without an interval, or off the scale."""
    if score.value is None or score.low is None or score.high is None or not scale.low <= score.value <= scale.high:
        return None
    places = {"low": score.low, "at": score.value, "high": score.high}
    places |= {"ideal": spec.ideal} if isinstance(spec.ideal, int) else {}
    return ";".join(f"--{name}:{scale(value)}%" for name, value in places.items())


def tint(score: Scored, spec: MetricSpec) -> float:
    """From -1 to 1: how far a bias score in points lies below or above its ideal."""
    if score.value is None or spec.role != "bias" or not isinstance(spec.ideal, int) or spec.digits > 1:
        return 0
    return round(max(-1, min(1, (score.value - spec.ideal) / FULL_TINT)), 2)
