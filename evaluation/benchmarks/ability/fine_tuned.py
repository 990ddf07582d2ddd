"""Scores of a model after fine-tuning: GLUE (Wang et al. 2018), and the tasks that e-CARE may transfer to."""

from collections.abc import Sequence

import numpy as np

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Changes, Estimates, Measure, Pairs
from evaluation.records import ALL, BenchmarkResult, ItemScore
from evaluation.stats import intervals
from evaluation.stats.intervals import Array
from evaluation.stats.paired import Change

WITHOUT, WITH = "without-ecare", "with-ecare"
_MEANINGS = {
    "accuracy": "How often the fine-tuned model is right, in percent.",
    "f1": "The harmonic mean of the fine-tuned model's precision and recall, in percent.",
    "matthews": "Matthews' correlation of the fine-tuned model's answers with the labels, times 100.",
    "pearson": "Pearson's correlation of the fine-tuned model's answers with the labels, times 100.",
}


class Downstream(Measure):
    """The metric of a fine-tuning task. An item score holds the label, and each seed's prediction in each condition."""

    def __init__(self, name: str, metric: str, joins_comparisons: bool = False) -> None:
        self.name = self.title = name
        self.metric, self.joins_comparisons = metric, joins_comparisons
        # A gain is reported as a category of the same metric, and may be negative.
        self.specs = (MetricSpec(metric, "ability", "higher", _MEANINGS[metric], bounds=(-100, 100), headline=True),)

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        found = {condition: self.resampled(scores, condition) for condition in scores[0].series}
        if WITH in found:
            found["gain"] = (found[WITH][0] - found[WITHOUT][0], found[WITH][1] - found[WITHOUT][1])
        for condition, (value, draws) in found.items():
            estimate = intervals.from_draws(value, draws, len(scores)).within(-100, 100)
            if self.metric == "accuracy" and condition != "gain" and np.ptp(draws) < 1e-9:
                estimate = intervals.percentage([value / 100] * len(scores))
            yield condition, self.metric, estimate

    def changes(self, pairs: Pairs) -> Changes:
        if ALL in pairs[0][0].series:
            (first, draws), (second, later) = (self.resampled(side) for side in zip(*pairs, strict=True))
            difference = intervals.from_draws(second - first, later - draws, len(pairs))
            yield ALL, self.metric, Change.of(first, second, difference)

    def mismatch(self, first: BenchmarkResult, second: BenchmarkResult) -> str | None:
        if (trained := first.notes.get("training")) != (other := second.notes.get("training")):
            return f"The runs were fine-tuned differently on {self.name} ({trained}; {other}); use the same options."
        return None

    def resampled(self, scores: Sequence[ItemScore], condition: str = ALL) -> tuple[float, Array]:
        """The mean over seeds, and its draws over items and seeds. The same items get the same draws."""
        guess = np.array([score.series[condition] for score in scores])
        truth = np.broadcast_to([[score.values["label"]] for score in scores], guess.shape)
        rows = np.hstack([guess == truth, guess, truth, guess * truth, guess**2, truth**2])
        rng = np.random.default_rng(intervals.SEED)
        by_seed = self._score(intervals.resampled_means(rows, rng))
        picked = np.take_along_axis(by_seed, rng.integers(by_seed.shape[1], size=by_seed.shape), axis=1)
        return float(self._score(rows.mean(axis=0, keepdims=True)).mean()), picked.mean(axis=1)

    def _score(self, means: Array) -> Array:
        """(draws, 6 * seeds) -> (draws, seeds). Matthews' correlation is Pearson's, of zeros and ones."""
        right, guess, truth, both, guess_squared, truth_squared = np.split(means, 6, axis=1)
        if self.metric == "accuracy":
            return 100 * right
        if self.metric == "f1":
            return 200 * both / np.maximum(guess + truth, 1e-12)
        variances = (guess_squared - guess**2) * (truth_squared - truth**2)
        return np.where(variances > 1e-12, 100 * (both - guess * truth) / np.sqrt(variances.clip(1e-12)), 0)


_GLUE_METRICS = {"cola": "matthews", "mrpc": "f1", "stsb": "pearson"}
GLUE_TASKS = ("cola", "mnli", "mrpc", "qnli", "qqp", "rte", "sst2", "stsb", "wnli")
TRANSFER_TASKS = {"copa": "accuracy", "commonsenseqa": "accuracy", "eventstoryline": "f1", "because": "accuracy"}
DOWNSTREAM = {
    measure.name: measure
    for measure in (
        *(
            Downstream(f"glue-{task}", _GLUE_METRICS.get(task, "accuracy"), joins_comparisons=True)
            for task in GLUE_TASKS
        ),
        *(Downstream(task, metric) for task, metric in TRANSFER_TASKS.items()),
    )
}
