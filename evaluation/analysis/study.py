"""The results of a study: each technique, with each seed, compared with one base model."""

from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.analysis.comparison import Comparison
from evaluation.analysis.verdicts import CategoryVerdict
from evaluation.records import RunRecord


@dataclass(frozen=True)
class Trial:
    method: str  # with any settings, as it was asked for
    seed: int | None  # None for a technique without randomness
    run: RunRecord
    comparison: Comparison

    @property
    def verdict(self) -> CategoryVerdict | None:
        return self.comparison.verdict.main


@dataclass(frozen=True)
class Findings:
    base: RunRecord
    category: str
    trials: Sequence[Trial]

    @property
    def by_method(self) -> dict[str, list[Trial]]:
        methods = dict.fromkeys(trial.method for trial in self.trials)
        return {method: [trial for trial in self.trials if trial.method == method] for method in methods}
