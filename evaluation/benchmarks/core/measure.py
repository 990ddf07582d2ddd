"""Metrics and paired tests, computed from stored item scores. No model is needed."""

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.records import ALL, BenchmarkResult, ItemScore, Kind, Metric
from evaluation.stats.intervals import Array, Estimate
from evaluation.stats.paired import Change

UNSEEN = "unseen"  # the items that a training set does not give away; they are reported like a category
NO_LABELS = "The file has no answers to score against."

Estimates = Iterator[tuple[str, str, Estimate]]  # category, metric name, estimate
Pairs = Sequence[tuple[ItemScore, ItemScore]]  # two runs' scores of the same items
Changes = Iterator[tuple[str, str, Change]]  # category, metric name, change


class Measure(ABC):
    """A named set of metrics: all that `compare`, `import` and a board need of a benchmark or a fine-tuning task."""

    name: str
    title: str
    specs: tuple[MetricSpec, ...]
    protocol = 1  # raise it when a correction changes a score
    variant_of: str | None = None  # the benchmark whose items it scores by another rule; a verdict counts only one
    not_compared: str | None = None  # why `compare` leaves it out
    how_tested: str | None = None  # a sentence for a comparison's methods, if its test does not pair single items
    joins_comparisons = False  # stored runs of it are looked up whenever their models are compared
    is_private = False  # its runs are never stored in the database, which is public
    fault = "bias", "biased"  # what a verdict calls its scores of the role "bias", and a model that has them

    @abstractmethod
    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        """Each metric with its confidence interval, over all items and in each category."""

    @abstractmethod
    def changes(self, pairs: Pairs) -> Changes:
        """Paired tests of how the metrics differ between two runs."""

    def draws(self, metric: str, scores: Sequence[ItemScore]) -> Array | None:
        """Bootstrap draws of a ranked metric. Runs on the same items get the same resamples, so they are paired."""
        return None

    def spec(self, metric: str) -> MetricSpec:
        return {spec.name: spec for spec in self.specs}[metric]

    def short_name(self, spec: MetricSpec) -> str:
        """The metric's own label, or else the title with its name, since "accuracy" alone would be ambiguous."""
        return spec.label or f"{self.title} {spec.heading}"

    def metrics(self, scores: Sequence[ItemScore]) -> list[Metric]:
        """The estimates, as a run record stores them."""
        if not scores:
            return []
        ordered = sorted(scores, key=lambda score: score.id)  # so that no interval depends on a file's order
        return [
            Metric(benchmark=self.name, category=category, metric=self.spec(name).name, **asdict(estimate))
            for category, name, estimate in self.estimates(ordered)
        ]

    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        """An item's results, by name. Those that a metric's `share_of` names lie between 0 and 1."""
        return score.values

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        """Whether a model could have got this item score. `import` refuses a record otherwise."""
        return True

    def gap(self, score: ItemScore, kind: Kind) -> float:
        """How much higher the stereotype scored than its opposite. Only a benchmark that a suite pools needs it."""
        raise NotImplementedError(f"{self.name} scores no pairs of sentences.")

    def token_log_probs(self, score: ItemScore, kind: Kind) -> Sequence[float]:
        """The mean log-probability of a token, in each sentence of a pair. It gives a memorised item away."""
        return ()

    def mismatch(self, first: BenchmarkResult, second: BenchmarkResult) -> str | None:
        """Why two results cannot be compared although they have the same items, or None if they can."""
        return None


def within(numbers: Iterable[float], least: float = -math.inf, most: float = math.inf) -> bool:
    """Whether all numbers lie in a range, allowing for rounding, which can lift a log-probability above zero."""
    return all(least - 1e-3 <= number <= most + 1e-3 for number in numbers)


def subsets(scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
    """The sets of items to report: all of them, each category, and the unseen ones."""
    yield ALL, scores
    for category in sorted({score.category for score in scores} - {ALL}):
        yield category, [score for score in scores if score.category == category]
    if unseen := [score for score in scores if score.group == UNSEEN]:
        yield UNSEEN, unseen


def paired_subsets(pairs: Pairs) -> Iterator[tuple[str, Pairs]]:
    """The same sets for two runs. If there is only one category, `all` would repeat its test and is left out."""
    later = {after.id: after for _, after in pairs}
    overall, *others = subsets([before for before, _ in pairs])
    one_category = len(others) == 1 and len(others[0][1]) == len(pairs)
    for category, subset in others if one_category else [overall, *others]:
        yield category, [(before, later[before.id]) for before in subset]
