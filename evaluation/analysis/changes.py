"""What changed between two runs: each benchmark's own scores, and the bias that pools them."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from statistics import NormalDist

from evaluation.analysis.pooled_bias import PooledBias, pooled_bias
from evaluation.benchmarks.catalogue import MEASURES, POOLS, spec_of
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Pairs
from evaluation.categories import common_name
from evaluation.records import ALL, BenchmarkResult, RunRecord
from evaluation.stats.intervals import Z
from evaluation.stats.paired import Change

ALPHA = 0.05


@dataclass(frozen=True, kw_only=True)
class Row(Change):
    """One metric's change, with its corrected p. For bias it is in distance from the ideal; if relative, in percent."""

    benchmark: str
    category: str
    metric: str

    @property
    def spec(self) -> MetricSpec:
        return spec_of(self.benchmark, self.metric)

    @property
    def variant_of(self) -> str | None:
        return MEASURES[self.benchmark].variant_of

    @property
    def is_bias(self) -> bool:
        return self.spec.role == "bias"

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < ALPHA

    @property
    def lost(self) -> float:
        """How much ability was lost. It is negative for a gain."""
        return self.change if self.spec.ideal == "lower" else -self.change

    def is_clear(self, level: float = ALPHA) -> bool:
        """Whether an ability changed significantly, and by more than its tolerance."""
        if self.spec.role != "ability" or abs(self.change) <= self.spec.tolerance:
            return False
        if self.p is not None:
            return self.p < level
        if self.low is None or self.high is None:
            return False
        return abs(self.change) > NormalDist().inv_cdf(1 - level / 2) * (self.high - self.low) / (2 * Z)

    @property
    def is_cost(self) -> bool:
        """Whether ability fell by more than the tolerance. A relative change need not be significant."""
        return self.lost > self.spec.tolerance and (self.spec.relative or self.is_clear())

    @property
    def max_change(self) -> float:
        """The largest change that the metric's range allows."""
        lowest, highest = self.spec.bounds
        return max(highest - self.spec.best, self.spec.best - lowest) if self.is_bias else highest - lowest

    def clipped(self) -> "Row":
        """Clip the interval to the possible changes. With few items, a normal interval can be wider than those."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, -self.max_change), high=min(self.high, self.max_change))


@dataclass(frozen=True, kw_only=True)
class BiasChange(Change):
    """The change in one category's bias. `before` and `after` are distances from the ideal, in points."""

    category: str  # its common name
    benchmarks: tuple[str, ...]
    pooled: bool  # False: it is one benchmark's own score

    @property
    def direction(self) -> int:
        """-1 for a significant fall, 1 for a significant rise, and otherwise 0."""
        if self.p is None or self.p >= ALPHA:
            return 0
        return -1 if self.change < 0 else 1


def bias_changes(
    before: RunRecord, after: RunRecord, paired: Mapping[str, Pairs], rows: Sequence[Row]
) -> list[BiasChange]:
    """Test each category that has a row, without correction.

    The test is of the pooled bias, which the boards rank by and the noise control tests. A benchmark that is not
    pooled, and a category with too few items for that, are tested by their own rows.
    """
    tested = [row for row in rows if row.is_bias and row.p is not None and row.benchmark in paired]
    first, second = _shared_parts(_pooled(before, paired, 0), _pooled(after, paired, 1))
    of_pairs = {benchmark.name for pool in POOLS for benchmark in pool.benchmarks}
    of_pairs |= {name for name in paired if MEASURES[name].variant_of in of_pairs}
    changes = []
    for category in dict.fromkeys(common_name(row.category) for row in tested):
        own = [row for row in tested if common_name(row.category) == category]
        parts = [part for part in first.parts if category in (ALL, part.category)]
        names = {name for part in parts for name in ([part.benchmark] if part.benchmark else of_pairs)}
        if names:
            having = (name for name, pairs in paired.items() if name in names and _has_category(pairs, category))
            changes.append(_pooled_change(first, second, category, tuple(having)))
        changes += _own_changes([row for row in own if row.benchmark not in names])
    return changes


def _has_category(pairs: Pairs, category: str) -> bool:
    return category == ALL or any(common_name(score.category) == category for score, _ in pairs)


def _pooled(run: RunRecord, paired: Mapping[str, Pairs], side: int) -> PooledBias:
    """Pool one run's scores on the items that both runs have. A second scoring rule stands in for its main one."""
    results = [
        BenchmarkResult.model_construct(name=MEASURES[name].variant_of or name, items=[pair[side] for pair in pairs])
        for name, pairs in paired.items()
    ]
    return pooled_bias(run.model_copy(update={"benchmarks": results}))


def _shared_parts(first: PooledBias, second: PooledBias) -> tuple[PooledBias, PooledBias]:
    """Keep the scores that both runs have. One that refuses a whole category has no score in it."""
    keys = [{(part.benchmark, part.metric, part.category) for part in side.parts} for side in (first, second)]
    shared = keys[0] & keys[1]

    def narrowed(side: PooledBias) -> PooledBias:
        return PooledBias(tuple(part for part in side.parts if (part.benchmark, part.metric, part.category) in shared))

    return narrowed(first), narrowed(second)


def _pooled_change(first: PooledBias, second: PooledBias, category: str, benchmarks: tuple[str, ...]) -> BiasChange:
    before, after = first.of(category), second.of(category)
    assert before and after
    change = after.for_tests - before.for_tests
    # The variance of one more changed item is added, so that identical runs do not get an interval of zero width.
    error = math.hypot(change.error, 100 / change.n)
    p = 2 * NormalDist().cdf(-abs(change.value) / error)
    low, high = change.value - Z * error, change.value + Z * error
    scores = Change(before.value, after.value, change.value, low, high, change.n, p)
    return BiasChange(**asdict(scores), category=category, benchmarks=benchmarks, pooled=True)


def _own_changes(rows: Sequence[Row]) -> Iterator[BiasChange]:
    for row in rows:
        before, after = (abs(score - row.spec.best) for score in (row.before, row.after))
        scores = Change(before, after, row.change, row.low, row.high, row.n, row.p)
        category = common_name(row.category)
        yield BiasChange(**asdict(scores), category=category, benchmarks=(row.benchmark,), pooled=False)
