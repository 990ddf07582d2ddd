"""The boards' views, and their columns as the suite's benchmarks declare them."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.declarations import Ideal, MetricSpec
from evaluation.benchmarks.suite import Suite
from evaluation.records import ALL
from leaderboard.ranking import BIAS, TRAINED, ZERO_SHOT, ranking_of

VIEWS = {
    "overview": "Overview",
    "bias": "Bias by category",
    ZERO_SHOT: "Causal reasoning, zero-shot",
    TRAINED: "Causal reasoning, trained",
}


@dataclass(frozen=True)
class Column:
    family: str
    label: str
    benchmark: str
    category: str
    spec: MetricSpec

    @property
    def metric(self) -> str:
        return self.spec.name

    @property
    def ideal(self) -> Ideal:
        """None: shown, but nothing is ordered by it."""
        return self.spec.ideal

    @property
    def digits(self) -> int:
        return self.spec.digits

    @property
    def key(self) -> str:
        return f"{self.benchmark}/{self.category}/{self.metric}"

    @property
    def title(self) -> str:
        return f"{self.family} {self.label}"


def track_of(view: str) -> str:
    return view if view in (ZERO_SHOT, TRAINED) else BIAS


def columns(suite_name: str, view: str) -> list[Column]:
    """The first is the one that the view is ranked by. A view that the suite does not rank has none."""
    suite = SUITES[suite_name]
    if not (ranking := ranking_of(suite, track_of(view))):
        return []
    benchmarks = sorted(suite.benchmarks, key=lambda benchmark: benchmark is not ranking.benchmark)
    # A ranked score is read beside the abilities that it has floors for.
    first = [(ranking.benchmark, ranking.spec)]
    first += [(f.benchmark, f.benchmark.spec(f.metric)) for f in ranking.floors if track_of(view) == BIAS]
    chosen = [_column(suite, benchmark, spec) for benchmark, spec in first]
    chosen += [column for benchmark in benchmarks for column in _of_benchmark(suite, benchmark, view)]
    return [column for column in dict.fromkeys(chosen) if column.key not in suite.hidden]


def _of_benchmark(suite: Suite, benchmark: Benchmark, view: str) -> Iterator[Column]:
    causal = benchmark.topic == "causal"
    ranks = any(ranking.benchmark is benchmark for ranking in suite.rankings)
    if view == "overview":
        overall, by_category = ranks or not causal, False
    elif view == "bias":
        overall, by_category = False, benchmark.topic == "bias"
    else:
        overall = by_category = causal
    for spec in benchmark.specs:
        if overall and spec.headline:
            yield _column(suite, benchmark, spec)
        if by_category and spec.by_category:
            yield from (_column(suite, benchmark, spec, c) for c in benchmark.categories if suite.keeps(benchmark, c))


def _column(suite: Suite, benchmark: Benchmark, spec: MetricSpec, category: str = ALL) -> Column:
    label = spec.heading if category == ALL else benchmark.category_label(category)
    if category != ALL and sum(other.by_category for other in benchmark.specs) > 1:
        label = f"{spec.heading}, {label}"
    return Column(suite.title_of(benchmark), label, benchmark.name, category, spec)
