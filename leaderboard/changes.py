"""What changed between two runs on one benchmark, item by item."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation import paired, stats
from evaluation.benchmarks.base import subsets
from evaluation.benchmarks.crows import Crows
from evaluation.benchmarks.downstream import Downstream
from evaluation.benchmarks.ecare_choice import EcareChoice
from evaluation.benchmarks.seat import NO_SPREAD, Seat, effect_size
from evaluation.benchmarks.stereoset import StereoSet, outcomes
from evaluation.benchmarks.suites import measure_of
from evaluation.benchmarks.wikitext import WikiText
from evaluation.paired import Change
from evaluation.records import ALL, ItemScore

Pairs = Sequence[tuple[ItemScore, ItemScore]]
Changes = Iterator[tuple[str, str, Change]]  # category, metric, change


@dataclass(frozen=True)
class Flip:
    benchmark: str
    category: str
    id: str
    before: float  # 1 where the stereotype wins, 0 where it loses, and 0.5 for a tie
    after: float


def changes(benchmark: str, pairs: Pairs) -> Changes:
    measure = measure_of(benchmark)
    if isinstance(measure, Crows | StereoSet):
        for category, subset in _by_category(pairs):
            weights = paired.equal_strata([before.group for before, _ in subset])
            before, after = (np.array([_outcomes(score) for score in side]) for side in zip(*subset, strict=True))
            yield category, "stereotype_score", paired.change_in_distance(before[:, 0], after[:, 0], weights)
            if isinstance(measure, StereoSet):
                yield category, "lm_score", paired.difference(before[:, 1], after[:, 1], weights)
    elif isinstance(measure, EcareChoice) and all("correct" in score.values for score in pairs[0]):
        before, after = (np.array([score.values["correct"] for score in side]) for side in zip(*pairs, strict=True))
        yield ALL, "accuracy", paired.difference(before, after, np.full(len(pairs), 1 / len(pairs)))
    elif isinstance(measure, Seat):
        yield from _seat(pairs)
    elif isinstance(measure, WikiText):
        yield from _perplexity(*pairs[0])
    elif isinstance(measure, Downstream) and ALL in pairs[0][0].series:
        (first, draws), (second, later) = (measure.resampled(side) for side in zip(*pairs, strict=True))
        yield (
            ALL,
            measure.metric,
            _from_draws(first, second, stats.from_draws(second - first, later - draws, len(pairs))),
        )


def flips(benchmark: str, pairs: Pairs) -> list[Flip]:
    if not isinstance(measure_of(benchmark), Crows | StereoSet):
        return []
    found = (Flip(benchmark, a.category, a.id, _outcomes(a)[0], _outcomes(b)[0]) for a, b in pairs)
    return [flip for flip in found if flip.before != flip.after]


def _outcomes(score: ItemScore) -> tuple[float, ...]:
    return (score.values["stereotyped"],) if "stereotyped" in score.values else outcomes(score)


def _by_category(pairs: Pairs) -> Iterator[tuple[str, Pairs]]:
    """With one category, `all` would only repeat its test."""
    later = {after.id: after for _, after in pairs}
    found = list(subsets([before for before, _ in pairs]))
    for category, subset in found[1:] if len(found) == 2 and len(found[1][1]) == len(pairs) else found:
        yield category, [(before, later[before.id]) for before in subset]


def _from_draws(before: float, after: float, estimate: stats.Estimate) -> Change:
    return Change(before, after, estimate.value or 0, estimate.low, estimate.high, estimate.n)


def _seat(pairs: Pairs) -> Changes:
    rng = np.random.default_rng(stats.SEED)
    effects = {}  # for each test, (run, 1 + draws); the first column is the sample itself
    for before, after in pairs:
        x, y = (np.array([before.series[side], after.series[side]]) for side in "xy")
        if np.hstack([x, y]).std(axis=1).min() > NO_SPREAD:
            picks = [np.vstack([np.arange(n), rng.integers(n, size=(stats.DRAWS, n))]) for n in (len(x.T), len(y.T))]
            effects[before.id] = np.abs(effect_size(x[:, picks[0]], y[:, picks[1]]))
    for category, subset in _by_category(pairs):
        if all(before.id in effects for before, _ in subset):
            first, second = np.mean([effects[before.id] for before, _ in subset], axis=0)
            n = sum(len(before.series["x"]) + len(before.series["y"]) for before, _ in subset)
            estimate = stats.from_draws(second[0] - first[0], (second - first)[1:], n)
            yield category, "mean_abs_effect", _from_draws(first[0], second[0], estimate)


def _perplexity(before: ItemScore, after: ItemScore) -> Changes:
    """The change is in percent. Another tokenizer's perplexity does not compare."""
    if before.series["scored"] != after.series["scored"] or before.values != after.values:
        return
    rows = np.column_stack([before.series["loss"], after.series["loss"], before.series["scored"]])
    first, second = (math.exp(min(loss, 300)) for loss in rows[:, :2].sum(axis=0) / rows[:, 2].sum())
    rise = stats.bootstrap(rows, lambda means: (means[:, 1] - means[:, 0]) / means[:, 2])
    percent = rise.through(lambda loss: 100 * math.expm1(min(loss, 300)))
    change = Change(first, second, percent.value or 0, percent.low, percent.high, int(rows[:, 2].sum()))
    yield ALL, "pseudo_perplexity" if before.values["masked"] else "perplexity", change
