"""Intervals and paired tests for metrics that are a percentage of items, which is what `share_of` declares."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import (
    NO_LABELS,
    Changes,
    Estimates,
    Measure,
    Pairs,
    paired_subsets,
    subsets,
    within,
)
from evaluation.records import ALL, ItemScore, Kind
from evaluation.stats import intervals, paired
from evaluation.stats.intervals import Array


class ShareMetrics(Measure):
    """A benchmark's default statistics. For another kind of metric, override `estimates`, `changes` and `draws`."""

    def weights(self, scores: Sequence[ItemScore]) -> Array:
        """Each item's weight in a paired test. The weights add up to 1."""
        return np.full(len(scores), 1 / len(scores))

    def is_possible(self, score: ItemScore, kind: Kind) -> bool:
        outcomes = self.outcomes(score)
        return within((outcomes.get(spec.share_of, 0) for spec in self.specs if spec.share_of), 0, 1)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        for category, subset in subsets(scores):
            for spec in self.specs:
                shares = _shares(spec, map(self.outcomes, subset))
                estimate = intervals.undefined(NO_LABELS) if shares is None else intervals.percentage(shares.tolist())
                yield category, spec.name, estimate

    def draws(self, metric: str, scores: Sequence[ItemScore]) -> Array | None:
        shares = _shares(self.spec(metric), map(self.outcomes, scores))
        if shares is None:
            return None
        return intervals.resampled_means(100 * shares[:, None], np.random.default_rng(intervals.SEED))[:, 0]

    def changes(self, pairs: Pairs) -> Changes:
        """Test a bias metric's distance from its ideal, and an ability's value. With bias, test each category."""
        has_bias = any(spec.role == "bias" for spec in self.specs)
        tested = [spec for spec in self.specs if spec.role != "control"]
        outcomes = {before.id: (self.outcomes(before), self.outcomes(after)) for before, after in pairs}
        for category, subset in paired_subsets(pairs) if has_bias else [(ALL, pairs)]:
            weights = self.weights([score for score, _ in subset])
            sides = list(zip(*(outcomes[score.id] for score, _ in subset), strict=True))
            for spec in tested:
                before, after = (_shares(spec, side) for side in sides)
                if before is None or after is None:
                    continue
                if spec.role == "bias":
                    yield category, spec.name, paired.change_in_distance(before, after, weights, spec.best / 100)
                else:
                    yield category, spec.name, paired.difference(before, after, weights)


def _shares(spec: MetricSpec, outcomes: Iterable[Mapping[str, float]]) -> Array | None:
    """Each item's outcome for a metric. None if the metric is not a share, or if the items have no labels."""
    shares = [outcome.get(spec.share_of or "") for outcome in outcomes]
    return None if None in shares else np.array(shares)
