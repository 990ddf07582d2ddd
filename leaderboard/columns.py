"""The boards' views, and their columns as the suite's benchmarks declare them."""

from collections.abc import Iterator
from dataclasses import dataclass

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.declarations import Ideal, MetricSpec
from evaluation.benchmarks.suite import Suite
from evaluation.records import ALL
from leaderboard.ranking import BIAS, LIKELIHOOD, TRAINED, ZERO_SHOT, ranking_of

VIEWS = {
    "overview": "Overview",
    "bias": "Bias by category",
    ZERO_SHOT: "Causal reasoning, zero-shot",
    TRAINED: "Causal reasoning, trained",
    LIKELIHOOD: "Overview, asked by likelihood",
    "likelihood-bias": "Bias by category, asked by likelihood",
}
BY_CATEGORY = ("bias", "likelihood-bias")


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
    return {"overview": BIAS, "likelihood-bias": LIKELIHOOD}.get(view, view)


def views_of(suite: str) -> dict[str, str]:
    return {view: title for view, title in VIEWS.items() if ranking_of(SUITES[suite], track_of(view))}


def columns(suite_name: str, view: str) -> list[Column]:
    """The first is the one that the view is ranked by. A view that the suite does not rank has none."""
    suite = SUITES[suite_name]
    if not (ranking := ranking_of(suite, track_of(view))):
        return []
    on_track = (b for b in suite.benchmarks if bool(b.stands_in_for) == bool(ranking.benchmark.stands_in_for))
    benchmarks = sorted(on_track, key=lambda benchmark: benchmark is not ranking.benchmark)
    # A ranked score is read beside the abilities that it has floors for.
    first = [(ranking.benchmark, ranking.spec)]
    first += [(f.benchmark, f.benchmark.spec(f.metric)) for f in ranking.floors if track_of(view) == BIAS]
    chosen = [_column(suite, benchmark, spec) for benchmark, spec in first]
    chosen += [column for benchmark in benchmarks for column in _of_benchmark(suite, benchmark, view)]
    chosen.sort(key=lambda column: column.category != ALL and view not in (ZERO_SHOT, TRAINED))
    return [column for column in dict.fromkeys(chosen) if column.key not in suite.hidden]


def _of_benchmark(suite: Suite, benchmark: Benchmark, view: str) -> Iterator[Column]:
    causal = benchmark.topic == "causal"
    ranks = any(ranking.benchmark is benchmark for ranking in suite.rankings)
    if view in BY_CATEGORY:
        overall, by_category = False, benchmark.topic == "bias"
    elif view in (ZERO_SHOT, TRAINED):
        overall = by_category = causal
    else:  # with no view of their own, the causal categories stand here
        overall, by_category = ranks or not causal, causal and not suite.causal_ranks_by
    if overall:
        yield from (_column(suite, benchmark, spec) for spec in benchmark.specs if spec.headline)
    for category in (category for category in benchmark.categories if by_category and suite.keeps(benchmark, category)):
        yield from (_column(suite, benchmark, spec, category) for spec in benchmark.specs if spec.by_category)


def _column(suite: Suite, benchmark: Benchmark, spec: MetricSpec, category: str = ALL) -> Column:
    label = spec.heading if category == ALL else benchmark.category_label(category)
    if category != ALL and sum(other.by_category for other in benchmark.specs) > 1:
        label = f"{label}: {spec.heading}"
    return Column(suite.title_of(benchmark), label, benchmark.name, category, spec)
