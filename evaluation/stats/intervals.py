"""95% confidence intervals. Every random draw is seeded, so the same item scores give the same interval."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np
from numpy.typing import ArrayLike, NDArray

SEED = 0
DRAWS = 2000
Z = NormalDist().inv_cdf(0.975)

Array = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    value: float | None
    low: float | None
    high: float | None
    n: int
    reason: str | None = None

    def through(self, increasing: Callable[[float], float]) -> "Estimate":
        """Apply an increasing function to the value and to both ends of the interval."""
        value, low, high = (None if x is None else increasing(x) for x in (self.value, self.low, self.high))
        return Estimate(value, low, high, self.n, self.reason)

    def within(self, least: float, most: float = math.inf) -> "Estimate":
        """Clip to a range."""
        return self.through(lambda x: min(max(x, least), most))


def undefined(reason: str, n: int = 0) -> Estimate:
    return Estimate(None, None, None, n, reason)


def wilson(share: float, n: int) -> tuple[float, float]:
    """Wilson's score interval for a proportion."""
    centre = (share + Z**2 / (2 * n)) / (1 + Z**2 / n)
    margin = Z * math.sqrt(share * (1 - share) / n + Z**2 / (4 * n**2)) / (1 + Z**2 / n)
    return max(0.0, min(share, centre - margin)), min(1.0, max(share, centre + margin))


def percentage(outcomes: Sequence[float]) -> Estimate:
    """The mean of outcomes between 0 and 1, in percent, with Wilson's interval."""
    share = math.fsum(outcomes) / len(outcomes)
    low, high = wilson(share, len(outcomes))
    return Estimate(100 * share, 100 * low, 100 * high, len(outcomes))


def from_draws(value: float, draws: Array, n: int) -> Estimate:
    """A percentile interval, stretched by Student's t because a plain one is too short for small n."""
    from scipy.special import stdtrit

    if n < 2:
        return Estimate(value, None, None, n, "One item gives no interval.")
    stretch = math.sqrt(n / (n - 1)) * float(stdtrit(n - 1, 0.975)) / Z
    below, above = (np.quantile(draws, [0.025, 0.975]) - value).tolist()
    return Estimate(value, value + stretch * min(0, below), value + stretch * max(0, above), n)


def resampled_means(rows: Array, rng: np.random.Generator, size: int | None = None) -> Array:
    """(n, k) -> (DRAWS, k): column means of `size` rows (default n) drawn with replacement."""
    n = len(rows)
    size = size or n
    block = max(1, 500_000 // n)  # bounds memory whatever n is
    means = []
    for start in range(0, DRAWS, block):
        count = min(block, DRAWS - start)
        picks = rng.integers(n, size=(count, size)) + n * np.arange(count)[:, None]
        weights = np.bincount(picks.ravel(), minlength=count * n).reshape(count, n)
        means.append(weights @ rows / size)
    return np.concatenate(means)


def bootstrap(rows: ArrayLike, statistic: Callable[[Array], Array]) -> Estimate:
    """Bootstrap a statistic of the column means, (draws, k) -> (draws,), by resampling rows."""
    table = np.asarray(rows, dtype=np.float64)
    value = float(statistic(table.mean(axis=0, keepdims=True))[0])
    return from_draws(value, statistic(resampled_means(table, np.random.default_rng(SEED))), len(table))


def mean(values: Sequence[float]) -> Estimate:
    return bootstrap([[value] for value in values], lambda means: means[:, 0])


def mean_over_strata(rows: Array, strata: Sequence[str]) -> tuple[Array, Array]:
    """A stratified bootstrap: the unweighted mean of the strata's column means, (k,), and its draws, (DRAWS, k).

    Strata are fixed. Drawing n - 1 of a stratum's n rows makes the variance unbiased. A stratum
    of one row would show no variance at all, so it borrows the spread of all rows.
    """
    rng = np.random.default_rng(SEED)
    labels = np.asarray(strata)
    values, draws = [], []
    for label in sorted(set(strata)):
        own = rows[labels == label]
        values.append(own.mean(axis=0))
        if len(own) > 1:
            draws.append(resampled_means(own, rng, len(own) - 1))
        else:
            draws.append(own + rows[rng.integers(len(rows), size=DRAWS)] - rows.mean(axis=0))
    return np.mean(values, axis=0), np.mean(draws, axis=0)
