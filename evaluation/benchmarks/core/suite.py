"""A suite: a set of benchmarks, and how its board is ranked. To change either, raise the suite's version."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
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
class Example:
    """One item, which shows a board's visitors what was measured."""

    benchmark: Benchmark
    item_id: str | None  # among the published items
    starter_id: str  # shown if the dataset is not on the server
    explanation: str


@dataclass(frozen=True)
class Ranking:
    """What a board is ranked by: the pooled bias of `pooled`, with the metric as the ability, or else the metric."""

    benchmark: Benchmark
    metric: str
    floors: tuple[Floor, ...] = ()
    lacking: str = "It lacks the score that this board ranks by."
    _: KW_ONLY
    pooled: tuple[Benchmark, ...] = ()  # `benchmark` comes first
    text: Benchmark | None = None  # for sentence pairs: the WikiText benchmark, which shows damage that they miss
    counts: str = ""  # what the metric counts, in a few plain words
    by_category: bool = True  # each category is ranked too
    first_column: str | None = None  # a metric of its benchmark that is listed before the others
    example: Example | None = None

    @property
    def spec(self) -> MetricSpec:
        return self.benchmark.spec(self.metric)

    @property
    def pool(self) -> Pool | None:
        """Its pool of sentence pairs, if it has one."""
        return Pool(self.pooled, self.spec) if self.text else None

    @property
    def benchmarks(self) -> tuple[Benchmark, ...]:
        """The benchmarks that a run must have in order to be ranked."""
        return self.pooled or (self.benchmark,)


@dataclass(frozen=True)
class Suite:
    name: str
    version: int
    purpose: str  # one sentence on whom it is for
    benchmarks: Mapping[Benchmark, str]  # each with the fingerprint of its items; only runs that match are ranked
    ranks_by: Ranking
    causal_ranks_by: Ranking | None = None  # for the zero-shot and the trained track
    _: KW_ONLY
    label: str = ""  # its name for visitors
    sample: Literal["whole", "quick", "starter"] = "whole"
    categories: tuple[str, ...] = ()  # where given, the bias benchmarks keep only these
    likelihood_ranks_by: Ranking | None = None  # these two are for the models that cannot answer multiple choice
    likelihood_causal_ranks_by: Ranking | None = None
    remark: str = ""  # what a reader of its board must know
    for_chat: bool = False  # a model must follow instructions
    hidden: tuple[str, ...] = ()  # the keys of columns that its items cannot fill
    published: tuple[Published, ...] = ()  # on the same items

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def is_main(self) -> bool:
        """Whether it is neither a sample nor a reproduction of a paper."""
        return self.sample == "whole" and not self.published

    @property
    def rankings(self) -> list[Ranking]:
        every = (self.ranks_by, self.causal_ranks_by, self.likelihood_ranks_by, self.likelihood_causal_ranks_by)
        return [ranking for ranking in every if ranking]

    def title_of(self, benchmark: Benchmark) -> str:
        return benchmark.starter_title if self.sample == "starter" else benchmark.title

    def keeps(self, benchmark: Benchmark, category: str) -> bool:
        return not self.categories or benchmark.topic != "bias" or category in self.categories
