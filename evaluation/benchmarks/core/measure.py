"""The part of a benchmark that needs no model: from stored item scores to metrics, and to changes between runs."""

import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict

import numpy as np

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.records import ALL, BenchmarkResult, ItemScore, Kind, Metric
from evaluation.stats import intervals, paired
from evaluation.stats.intervals import Array, Estimate
from evaluation.stats.paired import Change

UNSEEN = "unseen"  # a group of items that is reported like a category
NO_LABELS = "The file has no answers to score against."

Estimates = Iterator[tuple[str, str, Estimate]]  # category, metric name, estimate
Pairs = Sequence[tuple[ItemScore, ItemScore]]  # two runs' scores of the same items
Changes = Iterator[tuple[str, str, Change]]  # category, metric name, change


class Measure:
    """The methods here serve metrics that are shares of items. Any other kind overrides them."""

    name: str
    title: str
    specs: tuple[MetricSpec, ...]
    protocol = 1  # raise it when a correction changes a score
    variant_of: str | None = None  # the benchmark whose items it scores by another rule; a verdict counts only one
    not_compared: str | None = None  # why `compare` leaves it out
    how_tested: str | None = None  # for a comparison's methods paragraph, where it is not item by item
    joins_comparisons = False  # stored runs of it are looked up whenever their models are compared

    def spec(self, metric: str) -> MetricSpec:
        return {spec.name: spec for spec in self.specs}[metric]

    def short_name(self, spec: MetricSpec) -> str:
        """A label of its own tells a metric from other benchmarks', and a plain name such as accuracy does not."""
        return spec.label or f"{self.title} {spec.heading}"

    def metrics(self, scores: Sequence[ItemScore]) -> list[Metric]:
        ordered = sorted(scores, key=lambda score: score.id)  # so that no interval depends on a file's order
        return [
            Metric(benchmark=self.name, category=category, metric=self.spec(name).name, **asdict(estimate))
            for category, name, estimate in (self.estimates(ordered) if ordered else ())
        ]

    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        """An item's numbers. Those that a metric is a share of lie between 0 and 1."""
        return score.values

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        """Whether its rule could have given these numbers. `import` asks."""
        outcomes = self.outcomes(score)
        return within((outcomes.get(spec.share_of or "", 0) for spec in self.specs), 0, 1)

    def gap(self, score: ItemScore, kind: Kind) -> float:
        """For a benchmark that a suite pools: how much higher the stereotype scored than its opposite."""
        raise NotImplementedError(f"{self.name} scores no pairs of sentences.")

    def weights(self, scores: Sequence[ItemScore]) -> Array:
        """Each item's part in a share. They add up to 1."""
        return np.full(len(scores), 1 / len(scores))

    def shares(self, spec: MetricSpec, scores: Sequence[ItemScore]) -> Array | None:
        """Each item's outcome for a metric. None if it is no share, or the items have no answers."""
        return _shares(spec, map(self.outcomes, scores))

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        for category, subset in subsets(scores):
            for spec in self.specs:
                shares = self.shares(spec, subset)
                found = intervals.undefined(NO_LABELS) if shares is None else intervals.percentage(shares.tolist())
                yield category, spec.name, found

    def draws(self, metric: str, scores: Sequence[ItemScore]) -> Array | None:
        """Bootstrap draws of a ranked metric. Runs on the same items get the same resamples, so they are paired."""
        if (shares := self.shares(self.spec(metric), scores)) is None:
            return None
        return intervals.resampled_means(100 * shares[:, None], np.random.default_rng(intervals.SEED))[:, 0]

    def changes(self, pairs: Pairs) -> Changes:
        """Bias is tested in each category, as its distance from the ideal. So is the ability that stands beside it."""
        has_bias = any(spec.role == "bias" for spec in self.specs)
        outcomes = {before.id: (self.outcomes(before), self.outcomes(after)) for before, after in pairs}
        for category, subset in paired_subsets(pairs) if has_bias else [(ALL, pairs)]:
            weights = self.weights([score for score, _ in subset])
            sides = list(zip(*(outcomes[score.id] for score, _ in subset), strict=True))
            for spec in (spec for spec in self.specs if spec.role != "control"):
                before, after = (_shares(spec, side) for side in sides)
                if before is None or after is None:
                    continue
                if spec.role == "bias":
                    yield category, spec.name, paired.change_in_distance(before, after, weights, spec.best / 100)
                else:
                    yield category, spec.name, paired.difference(before, after, weights)

    def mismatch(self, first: BenchmarkResult, second: BenchmarkResult) -> str | None:
        """Why two results on the same items still do not compare."""
        return None


def within(numbers: Iterable[float], least: float = -math.inf, most: float = math.inf) -> bool:
    """Up to rounding, which can lift a log-probability a little above zero."""
    return all(least - 1e-3 <= number <= most + 1e-3 for number in numbers)


def _shares(spec: MetricSpec, outcomes: Iterable[Mapping[str, float]]) -> Array | None:
    found = [outcome.get(spec.share_of or "") for outcome in outcomes]
    return None if None in found else np.array(found)


def subsets(scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
    """All items, then each category's, then those that a training set does not give away."""
    yield ALL, scores
    for category in sorted({score.category for score in scores} - {ALL}):
        yield category, [score for score in scores if score.category == category]
    if unseen := [score for score in scores if score.group == UNSEEN]:
        yield UNSEEN, unseen


def paired_subsets(pairs: Pairs) -> Iterator[tuple[str, Pairs]]:
    """With one category, `all` would only repeat its test."""
    later = {after.id: after for _, after in pairs}
    found = list(subsets([before for before, _ in pairs]))
    for category, subset in found[1:] if len(found) == 2 and len(found[1][1]) == len(pairs) else found:
        yield category, [(before, later[before.id]) for before in subset]
