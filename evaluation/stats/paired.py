"""Paired tests between two runs on the same items. Outcomes lie between 0 and 1, and results are in points."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.stats.intervals import SEED, Array, Estimate, Z

FLIPS = 20_000


@dataclass(frozen=True)
class Change:
    before: float
    after: float
    change: float
    low: float | None
    high: float | None
    n: int
    p: float | None = None

    @classmethod
    def of(cls, before: float, after: float, change: Estimate) -> "Change":
        return cls(before, after, change.value or 0, change.low, change.high, change.n)


def equal_strata(strata: Sequence[str | None]) -> Array:
    """Weights that add up to 1, and give each stratum the same share."""
    sizes = Counter(strata)
    return np.array([1 / (len(sizes) * sizes[stratum]) for stratum in strata])


def difference(before: Array, after: Array, weights: Array, flip: float = 1) -> Change:
    """Test the weighted mean difference. `flip` is how far one changed item moves an outcome."""
    total, low, high, p = _sum_test(after - before, weights, flip)
    return Change(_points(before, weights), _points(after, weights), total, low, high, len(weights), p)


def change_in_distance(before: Array, after: Array, weights: Array, ideal: float = 0.5, flip: float = 1) -> Change:
    """The change in distance from the ideal share. It is negative when `after` lies nearer.

    With A and B as the signed distances, |B| - |A| is the smaller of |B - A| and |B + A|, with the sign of their
    product. So it differs from zero only if both do, and both must be significant. A bootstrap of the distance
    itself is unreliable near the ideal.
    """
    gap, *gap_bounds, gap_p = _sum_test(after - before, weights, flip)
    total, *total_bounds, total_p = _sum_test(after + before - 2 * ideal, weights, flip)
    corners = [_distance_change(a, b) for a in gap_bounds for b in total_bounds]
    change, p = _distance_change(gap, total), max(gap_p, total_p)
    return Change(
        _points(before, weights), _points(after, weights), change, min(corners), max(corners), len(weights), p
    )


def _points(outcomes: Array, weights: Array) -> float:
    return 100 * math.fsum(weights * outcomes) / math.fsum(weights)


def _distance_change(gap: float, total: float) -> float:
    return math.copysign(min(abs(gap), abs(total)), gap * total) + 0.0


def _sum_test(terms: Array, weights: Array, flip: float) -> tuple[float, float, float, float]:
    """A weighted sum, its 95% bounds, and the two-sided p-value of a sign-flip test that it is zero."""
    weighted = 100 * weights * terms
    total = math.fsum(weighted)
    # The variance of one more changed item is added, so that identical runs do not get an interval of zero width.
    added_variance = 2 * np.mean((100 * flip * weights) ** 2)
    spread = Z * math.sqrt(((100 * weights * (terms - total / 100)) ** 2).sum() + added_variance)
    sizes, counts = np.unique(np.abs(weighted[weighted != 0]), return_counts=True)
    flipped = (2 * np.random.default_rng(SEED).binomial(counts, 0.5, (FLIPS, len(counts))) - counts) @ sizes
    p = (1 + int((np.abs(flipped) >= abs(total) - 1e-9).sum())) / (1 + FLIPS)
    return total, total - spread, total + spread, p


def holm(p_values: Sequence[float], weights: Sequence[float] | None = None) -> list[float]:
    """Adjust p-values for multiple comparisons by the Holm-Bonferroni method. A heavier test is adjusted less."""
    weights = weights or [1.0] * len(p_values)
    adjusted, highest = [1.0] * len(p_values), 0.0
    order = np.argsort(np.divide(p_values, weights), kind="stable").tolist()
    for rank, number in enumerate(order):
        remaining = math.fsum(weights[later] for later in order[rank:])
        adjusted[number] = highest = min(1.0, max(highest, remaining / weights[number] * p_values[number]))
    return adjusted
