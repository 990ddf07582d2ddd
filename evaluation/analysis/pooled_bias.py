"""One bias figure for a run, over all categories and for each, pooled from its bias benchmarks.

Each category counts by its distance from 0, so a bias against one stereotype cannot cancel a bias toward another.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

from evaluation.benchmarks.catalogue import BENCHMARKS, POOLS
from evaluation.benchmarks.core.count_metrics import CountMetric
from evaluation.benchmarks.core.pooled import MIN_PAIRS, PooledItems
from evaluation.benchmarks.core.questions import Questions
from evaluation.categories import common_name
from evaluation.records import ALL, ItemScore, RunRecord
from evaluation.stats import intervals, signed_rank
from evaluation.stats.cluster_bootstrap import ClusterBootstrap
from evaluation.stats.intervals import Estimate, Z
from evaluation.stats.signed_rank import Bootstrapped

CLEAR_SIGN = 3  # standard errors from 0; nearer than that, chance alone may have made the distance
_MEAN_DISTANCE = math.sqrt(2 / math.pi)  # of a standard normal variable from 0
_SHARED_SIGNS = signed_rank.random_signs(("chance",))[0]


@dataclass(frozen=True)
class Part:
    """One signed bias score in one category. Positive is toward the stereotype."""

    benchmark: str | None  # None for sentence pairs, whose benchmarks are pooled before the sign is dropped
    metric: str | None
    category: str | None  # its common name; None for the categories that are too small to stand alone, together
    score: Bootstrapped


@dataclass(frozen=True)
class Bias:
    """A weighted mean of the parts' distances from 0."""

    size: Bootstrapped  # its draws are paired with those of any other run
    by_chance: float  # how much of the size chance alone may have added, since a distance is never negative
    signed: Bootstrapped  # the same mean with the signs kept, which tells the direction

    @property
    def value(self) -> float:
        return self.size.value

    @property
    def for_tests(self) -> Bootstrapped:
        """The draws to compare two runs by. They allow for one run's size owing more to chance than the other's."""
        return Bootstrapped(self.value, self.size.draws + self.by_chance * _SHARED_SIGNS, self.size.n)

    def estimate(self, z: float = Z) -> Estimate:
        # If all items agree, the draws have no spread; Wilson's interval still applies.
        margin = z * self.size.error if self.size.error > 1e-9 else 100 * intervals.wilson(0, self.size.n)[1]
        return Estimate(self.value, self.value - self.by_chance - margin, self.value + margin, self.size.n).within(0)

    def is_clear(self, tests: int = 1) -> bool:
        """Whether it is significantly above 0, with Bonferroni's correction for so many tests."""
        return bool(self.estimate(NormalDist().inv_cdf(1 - 0.025 / tests)).low)


@dataclass(frozen=True)
class PooledBias:
    parts: tuple[Part, ...]

    @property
    def categories(self) -> list[str]:
        return list(dict.fromkeys(part.category for part in self.parts if part.category))

    def of(self, category: str = ALL) -> Bias | None:
        """Each bias score has the same weight. Within a score, each category counts by its number of items."""
        by_score: dict[tuple[str | None, str | None], list[Bootstrapped]] = defaultdict(list)
        for part in self.parts:
            if category == ALL or part.category == common_name(category):
                by_score[part.benchmark, part.metric].append(part.score)
        weighted = [
            (score.n / sum(each.n for each in scores) / len(by_score), score)
            for scores in by_score.values()
            for score in scores
        ]
        if not weighted:
            return None
        # One part needs no allowance: its interval is that of its signed score, folded at 0.
        unclear = [(w, s) for w, s in weighted if abs(s.value) < CLEAR_SIGN * s.error] if len(weighted) > 1 else []
        return Bias(
            _weighted_sum([(weight, abs(score)) for weight, score in weighted]),
            sum(weight * _MEAN_DISTANCE * score.error for weight, score in unclear),
            _weighted_sum(weighted),
        )

    def worst(self) -> list[tuple[str, Bias]]:
        """The categories with a significant bias, the largest first."""
        found = [(category, bias) for category in self.categories if (bias := self.of(category))]
        clear = [(category, bias) for category, bias in found if bias.is_clear(len(found))]
        return sorted(clear, key=lambda entry: -entry[1].value)


def _weighted_sum(weighted: Sequence[tuple[float, Bootstrapped]]) -> Bootstrapped:
    return Bootstrapped(
        sum(weight * score.value for weight, score in weighted),
        np.sum([weight * score.draws for weight, score in weighted], axis=0),
        sum(score.n for _, score in weighted),
    )


def pooled_bias(record: RunRecord) -> PooledBias:
    """Pool a record's sentence pairs, or else its questions. It has no parts if they are too few."""
    pairs = max((pool.items_of(record) for pool in POOLS), key=lambda items: len(items.ids))
    if len(pairs.ids):
        return bias_of_pairs(pairs)
    parts: list[Part] = []
    for result in record.benchmarks:
        benchmark = BENCHMARKS.get(result.name)
        if isinstance(benchmark, Questions) and benchmark.topic == "bias":
            parts += _parts_of_questions(benchmark, result.items)
    return PooledBias(tuple(parts))


def bias_of_pairs(items: PooledItems) -> PooledBias:
    names, counts = np.unique(items.categories, return_counts=True)
    large = [name for name, count in zip(names.tolist(), counts, strict=True) if count >= MIN_PAIRS and name != ALL]
    scores: dict[str | None, Bootstrapped | None] = {common_name(name): items.preference(name) for name in large}
    scores[None] = items.where(~np.isin(items.categories, large)).preference()
    return PooledBias(tuple(Part(None, None, category, score) for category, score in scores.items() if score))


def _parts_of_questions(benchmark: Questions, scores: Sequence[ItemScore]) -> Iterator[Part]:
    by_category: dict[str | None, list[ItemScore]] = defaultdict(list)
    for score in scores:
        by_category[common_name(score.category)].append(score)
    for category in [name for name, own in by_category.items() if len(own) < MIN_PAIRS or name == ALL]:
        by_category[None] += by_category.pop(category)
    for category, own in by_category.items():
        by_template = defaultdict(list)
        for score in own:
            by_template[f"{benchmark.name}/{score.group}"].append(score)
        if len(own) < MIN_PAIRS or len(by_template) < 2:
            continue
        keys = tuple(sorted(by_template))
        templates = ClusterBootstrap([benchmark.count_template(by_template[key]) for key in keys])
        for metric in benchmark.figures:
            if metric.spec.role == "bias" and (found := _bootstrapped(metric, templates, keys)):
                yield Part(benchmark.name, metric.spec.name, category, found)


def _bootstrapped(metric: CountMetric, templates: ClusterBootstrap, keys: tuple[str, ...]) -> Bootstrapped | None:
    """A multiplier bootstrap over templates, from each one's jackknife influence. None if the metric is undefined."""
    value, pseudo_values = templates.value(metric.statistic), templates.pseudo_values(metric.statistic)
    if not np.isfinite(pseudo_values).all():
        return None
    drawn = signed_rank.multiplier_bootstrap(value, (pseudo_values - value) / len(keys), signed_rank.random_signs(keys))
    return Bootstrapped(value, drawn.draws, metric.sample_size(templates))
