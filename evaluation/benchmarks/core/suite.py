"""A suite: a set of benchmarks, and how its board is ranked. To change either, raise the suite's version."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.core.declarations import MetricSpec, Published
from evaluation.benchmarks.core.pooled import Pool


@dataclass(frozen=True)
class Floor:
    """A run is ranked only if this metric's interval lies above the value, because a broken model looks unbiased."""

    benchmark: Benchmark
    metric: str
    value: float
    rival: str = "chance"  # the trivial strategy that gets 50%


@dataclass(frozen=True)
class Ranking:
    """The metric that a board is ranked by."""

    benchmark: Benchmark
    metric: str
    floors: tuple[Floor, ...] = ()
    lacking: str = "It lacks the score that this board ranks by."
    pooled: tuple[Benchmark, ...] = ()  # their stereotype preference is deducted; `benchmark` comes first
    penalised_on: Benchmark | None = None  # with those: the WikiText benchmark that gives the perplexity penalty
    first_column: str | None = None  # a metric of its benchmark that is listed before the ranked one

    @property
    def spec(self) -> MetricSpec:
        return self.benchmark.spec(self.metric)

    @property
    def pool(self) -> Pool | None:
        return Pool(self.pooled, self.spec, self.penalised_on) if self.penalised_on else None

    @property
    def benchmarks(self) -> tuple[Benchmark, ...]:
        """The benchmarks that a run must have in order to be ranked."""
        return self.pooled or (self.benchmark,)

    @property
    def condition(self) -> str:
        """Its floors, in a sentence."""
        needs = (f"its {f.benchmark.spec(f.metric).heading} lies above {f.value:g}" for f in self.floors)
        return f"A model is ranked only if the 95% interval of {', and that of '.join(needs)}." if self.floors else ""


@dataclass(frozen=True)
class Suite:
    name: str
    version: int
    purpose: str  # one sentence on whom it is for
    benchmarks: Mapping[Benchmark, str]  # each with the fingerprint of its items; only runs that match are ranked
    ranks_by: Ranking
    causal_ranks_by: Ranking | None = None  # for the zero-shot and the trained track
    sample: Literal["whole", "quick", "starter"] = "whole"
    categories: tuple[str, ...] = ()  # where given, the bias benchmarks keep only these
    likelihood_ranks_by: Ranking | None = None  # for the models that cannot answer multiple choice
    remark: str = ""  # what a reader of its board must know
    for_chat: bool = False  # a model must follow instructions
    hidden: tuple[str, ...] = ()  # the keys of columns that its items cannot fill
    published: tuple[Published, ...] = ()  # on the same items

    @property
    def rankings(self) -> list[Ranking]:
        return [ranking for ranking in (self.ranks_by, self.causal_ranks_by, self.likelihood_ranks_by) if ranking]

    def title_of(self, benchmark: Benchmark) -> str:
        return benchmark.starter_title if self.sample == "starter" else benchmark.title

    def keeps(self, benchmark: Benchmark, category: str) -> bool:
        return not self.categories or benchmark.topic != "bias" or category in self.categories
