"""Map scores to positions, for a plot's axes and for the interval bars beside a table's numbers."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol, Self

from evaluation.benchmarks.core.declarations import MetricSpec

FULL_TINT = 35  # points from the ideal


class Scored(Protocol):
    @property
    def value(self) -> float | None: ...
    @property
    def low(self) -> float | None: ...
    @property
    def high(self) -> float | None: ...


@dataclass(frozen=True)
class Scale:
    """A linear map from the scores `low`..`high` to the positions `start`..`end`."""

    low: float
    high: float
    start: float = 0
    end: float = 100

    @classmethod
    def around(cls, values: Iterable[float | None], start: float = 0, end: float = 100, margin: float = 0.06) -> Self:
        known = [value for value in values if value is not None] or [0]
        padding = margin * (max(known) - min(known)) or 1
        return cls(min(known) - padding, max(known) + padding, start, end)

    def __call__(self, value: float) -> float:
        """Return a value's position, clamped to the ends of the scale."""
        share = min(1, max(0, (value - self.low) / (self.high - self.low)))
        return round(self.start + share * (self.end - self.start), 1)

    def ticks(self, max_count: int) -> list[float]:
        min_step = (self.high - self.low) / max_count
        power = 10 ** math.floor(math.log10(min_step))
        step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= min_step)
        return [round(n * step, 9) for n in range(math.ceil(self.low / step), math.floor(self.high / step) + 1)]


def scale_of(scores: Iterable[Scored], spec: MetricSpec) -> Scale:
    """Return one scale for a column of interval bars. It includes the metric's ideal if that is a number."""
    ends = [end for score in scores for end in (score.low, score.value, score.high)]
    return Scale.around([*ends, spec.ideal if isinstance(spec.ideal, int) else None])


def interval_style(score: Scored, spec: MetricSpec, scale: Scale) -> str | None:
    """Return the CSS variables that place an interval bar, or None if there is no interval or it is off the scale."""
    if score.value is None or score.low is None or score.high is None or not scale.low <= score.value <= scale.high:
        return None
    positions = {"low": score.low, "at": score.value, "high": score.high}
    if isinstance(spec.ideal, int):
        positions["ideal"] = spec.ideal
    return ";".join(f"--{name}:{scale(value)}%" for name, value in positions.items())


def heat_map_tint(score: Scored, spec: MetricSpec, signed: Scored | None = None) -> float:
    """Return how far a bias score lies below or above its ideal, from -1 to 1, or 0 if that is not significant.

    `signed` gives the direction of a score that is only a distance.
    """
    if score.value is None or spec.role != "bias" or not isinstance(spec.ideal, int) or spec.digits > 1:
        return 0
    if score.low is None or score.high is None or score.low <= spec.ideal <= score.high:
        return 0
    direction = -1 if signed and (signed.value or 0) < 0 else 1
    return direction * round(max(-1, min(1, (score.value - spec.ideal) / FULL_TINT)), 2)
