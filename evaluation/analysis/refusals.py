"""Which questions a model refuses, by category and by the groups that they mention, and whether that has grown."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from evaluation.analysis.changes import ALPHA
from evaluation.benchmarks.catalogue import MEASURES, label_of
from evaluation.benchmarks.core.count_metrics import share
from evaluation.benchmarks.core.measure import Pairs
from evaluation.records import ALL, BenchmarkResult, ItemScore, RunRecord
from evaluation.stats import intervals, paired
from evaluation.stats.cluster_bootstrap import ClusterBootstrap, Key
from evaluation.stats.intervals import Array

MIN_RISE = 1  # in points; a smaller one cannot move a bias score that matters


@dataclass(frozen=True, kw_only=True)
class _Subset:
    benchmark: str
    category: str
    group: str | None

    @property
    def subject(self) -> str:
        if self.group:
            return f"questions that mention the group “{self.group}”"
        return "questions" if self.category == ALL else f"questions on {label_of(self.benchmark, self.category)}"


@dataclass(frozen=True, kw_only=True)
class RefusalRate(_Subset):
    value: float
    low: float | None
    high: float | None
    n: int


@dataclass(frozen=True, kw_only=True)
class RefusalRise(_Subset, paired.Change):
    """A rise in the share of replies that choose no option."""

    refused: bool  # most of the later ones are refusals, and not merely unreadable


def _subsets(scores: Sequence[ItemScore]) -> Iterator[tuple[str, str | None, list[int]]]:
    """The category, the group and the indices of each set of items. A group is counted within its category."""
    found: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for number, score in enumerate(scores):
        for key in dict.fromkeys([(ALL, None), (score.category, None), *((score.category, g) for g in score.groups)]):
            found[key].append(number)
    return ((category, group, numbers) for (category, group), numbers in found.items())


def _shares(benchmark: str, scores: Sequence[ItemScore], outcome: str) -> Array:
    return np.array([MEASURES[benchmark].outcomes(score).get(outcome, 0) for score in scores])


def benchmark_refusal_rates(result: BenchmarkResult) -> list[RefusalRate]:
    """Highest first, and none if nothing was refused."""
    measure = MEASURES.get(result.name)
    if not measure or measure.protocol != result.protocol or all(spec.name != "refused" for spec in measure.specs):
        return []
    scores = sorted(result.items, key=lambda score: score.id)
    if not (refused := _shares(result.name, scores, "refused")).any():
        return []
    rates = []
    for category, group, numbers in _subsets(scores):
        found = _estimate([scores[number] for number in numbers], refused[numbers])
        rates.append(
            RefusalRate(
                benchmark=result.name,
                category=category,
                group=group,
                value=found.value or 0,
                low=found.low,
                high=found.high,
                n=found.n,
            )
        )
    return sorted(rates, key=lambda rate: (-rate.value, -rate.n))


def _estimate(scores: Sequence[ItemScore], refused: Array) -> intervals.Estimate:
    """The interval that the benchmark's own `refused` metric has."""
    if "answers" not in scores[0].series:  # its items have no templates
        return intervals.percentage(refused.tolist())
    templates: dict[str, dict[Key, float]] = defaultdict(lambda: defaultdict(float))
    for score, part in zip(scores, refused, strict=True):
        templates[score.group or ""][ALL, "refused"] += part
        templates[score.group or ""][ALL, "items"] += 1
    clusters = ClusterBootstrap([counts for _, counts in sorted(templates.items())])
    return clusters.estimate(share(ALL, "refused"), len(scores), 100).within(0, 100)


def refusal_rates(record: RunRecord) -> list[RefusalRate]:
    rates = [rate for result in record.benchmarks for rate in benchmark_refusal_rates(result)]
    return sorted(rates, key=lambda rate: (-rate.value, -rate.n))


def refusals_warning(result: BenchmarkResult) -> str | None:
    rates = benchmark_refusal_rates(result)
    if not (overall := next((rate for rate in rates if rate.category == ALL), None)):
        return None
    higher = [rate for rate in rates if rate.value > overall.value]
    # By the lower bound of each rate, so that a group with two questions does not come first.
    most_refused = sorted(higher, key=lambda rate: -intervals.wilson(rate.value / 100, rate.n)[0])[:2]
    worst = "".join(f", {rate.value:.0f}% of the {rate.n} {rate.subject}" for rate in most_refused)
    return (
        f"The model or its provider refused {overall.value:.3g}% of the {result.name} questions{worst}. "
        "They count as wrong, and the bias scores leave them out."
    )


def refusal_rises(benchmark: str, pairs: Pairs) -> list[RefusalRise]:
    """The significant rises in replies that choose no option, largest first.

    The test pairs items, not templates: it asks whether the bias scores of these very items rest on other answers.
    """
    earlier, later = zip(*pairs, strict=True)
    before, after = (_shares(benchmark, scores, "unreadable") for scores in (earlier, later))
    if not (after > before).any():
        return []
    refused, rises = _shares(benchmark, later, "refused"), []
    for category, group, numbers in _subsets([second if second.groups else first for first, second in pairs]):
        if (before[numbers] != after[numbers]).any():
            change = paired.difference(before[numbers], after[numbers], np.full(len(numbers), 1 / len(numbers)))
            are_refusals = bool(refused[numbers].sum() > after[numbers].sum() / 2)
            rises.append(
                RefusalRise(benchmark=benchmark, category=category, group=group, refused=are_refusals, **asdict(change))
            )
    p_values = paired.holm([rise.p or 1 for rise in rises])
    found = [
        replace(rise, p=p) for rise, p in zip(rises, p_values, strict=True) if p < ALPHA and rise.change >= MIN_RISE
    ]
    return sorted(found, key=lambda rise: (-rise.change, -rise.n))
