"""Wilcoxon's signed-rank statistic, and a multiplier bootstrap whose draws are paired between any two runs."""

import hashlib
import math
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from evaluation.stats.intervals import Array, Estimate, Z

DRAWS = 500


@dataclass(frozen=True)
class Bootstrapped:
    """A statistic with its bootstrap draws. Arithmetic applies to both."""

    value: float
    draws: Array
    n: int

    def __sub__(self, other: "Bootstrapped") -> "Bootstrapped":
        return Bootstrapped(self.value - other.value, self.draws - other.draws, self.n)

    def __mul__(self, factor: float) -> "Bootstrapped":
        return Bootstrapped(factor * self.value, factor * self.draws, self.n)

    def __abs__(self) -> "Bootstrapped":
        """The draws are mirrored with the value. Folding each at zero would hide their spread."""
        return self * math.copysign(1, self.value)

    @property
    def error(self) -> float:
        """The standard error."""
        return float(self.draws.std(ddof=1))

    def estimate(self) -> Estimate:
        return Estimate(self.value, self.value - Z * self.error, self.value + Z * self.error, self.n)


@lru_cache(8)
def random_signs(keys: tuple[str, ...]) -> NDArray[np.float32]:
    """(keys, DRAWS) of +1 and -1. A row depends only on its key, so runs stay paired if one skips an item."""
    bits = b"".join(hashlib.shake_128(key.encode()).digest(math.ceil(DRAWS / 8)) for key in keys)
    rows = np.unpackbits(np.frombuffer(bits, np.uint8).reshape(len(keys), math.ceil(DRAWS / 8)), axis=1, count=DRAWS)
    return 2 * rows.astype(np.float32) - 1


def multiplier_bootstrap(value: float, influences: Array, signs: NDArray[np.float32]) -> Bootstrapped:
    """Draws of a value from each item's influence on it. Student's t widens them when there are few items."""
    from scipy.special import stdtrit

    n = len(influences)
    stretch = math.sqrt(n / (n - 1)) * float(stdtrit(n - 1, 0.975)) / Z
    return Bootstrapped(value, value + stretch * (influences.astype(np.float32) @ signs).astype(np.float64), n)


def signed_rank(gaps: Array) -> tuple[float, Array]:
    """Wilcoxon's statistic from -1 to 1, and each gap's influence on it. It is robust to scale and outliers."""
    ordered, n = np.sort(gaps), len(gaps)
    outweighs = n - np.searchsorted(ordered, -gaps, "right") - np.searchsorted(ordered, -gaps, "left")
    value = float(outweighs.mean()) / n
    return value, 2 * (outweighs / n - value) / n
