"""Test whether a technique removed more bias than random noise does at the same cost in ability."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from statistics import NormalDist

import numpy as np

from evaluation.analysis.noise_curve import NoiseCurve, file_ending, own_folder, read_curve
from evaluation.analysis.pooled_bias import PooledBias, bias_of_pairs
from evaluation.benchmarks.catalogue import MEASURES
from evaluation.benchmarks.core.pooled import PooledItems
from evaluation.stats.intervals import Array, Z
from evaluation.stats.signed_rank import Bootstrapped

SHIPPED = Path(__file__).with_name("noise_curves")
MIN_SHARED = 0.9  # the share of a run's items that a curve must hold

Scores = tuple[Bootstrapped | None, PooledBias]  # a run's ability and its bias


@dataclass(frozen=True)
class CurvePoint:
    scale: float
    ability: float
    lean: float  # the stereotype preference, under its name in `fairwhy.noise_curve`'s result


@dataclass(frozen=True)
class AgainstNoise:
    """A test's result, in points. A change is in the pooled bias; negative is better."""

    ability_lost: float
    change: float
    change_by_noise: float | None  # None: it lost more than the noisiest copies
    low: float | None  # of the first change less the second
    high: float | None
    p: float | None


def curves_of(version: str) -> list[NoiseCurve]:
    """Load the curves for a commit or hash of weights that match this release's protocols, the largest first."""
    paths = (path for folder in (own_folder(), SHIPPED) for path in sorted(folder.glob(f"*{file_ending(version)}")))
    curves = (_read(path, path.stat().st_mtime_ns) for path in paths)
    current = (c for c in curves if all(n in MEASURES and MEASURES[n].protocol == p for n, p in c.protocols.items()))
    return sorted(current, key=lambda curve: -len(curve.ids))


@lru_cache(16)
def _read(path: Path, modified_ns: int) -> NoiseCurve:
    return read_curve(path)


def covers(curve: NoiseCurve, items: PooledItems) -> bool:
    return bool(np.isin(items.keys, curve.pooled_items[0, 0].keys).mean() >= MIN_SHARED)


def ability_and_preference(runs: Iterable[PooledItems], category: str) -> list[tuple[float, float]]:
    """Return both scores for each run that has enough items."""
    scores = []
    for items in runs:
        if items.ability and (preference := items.preference(category)):
            scores.append((items.ability.value, preference.value))
    return scores


def points_of(curve: NoiseCurve, category: str, items: PooledItems | None = None) -> list[CurvePoint]:
    """Average each scale over its seeds, from scale 0, on `items` or else on all. Empty if the items are too few."""
    points = []
    for scale in (0, *curve.scales):
        copies = [copy for (copy_scale, _), copy in curve.pooled_items.items() if copy_scale == scale]
        if items:
            copies = [copy.where(np.isin(copy.keys, items.keys)) for copy in copies]
        if scores := ability_and_preference(copies, category):
            points.append(CurvePoint(scale, *np.mean(scores, axis=0).tolist()))
    return points


def against_noise(
    curve: NoiseCurve, base: PooledItems, other: PooledItems, categories: Sequence[str]
) -> Iterator[tuple[str, AgainstNoise]]:
    """Test each category on the items that the curve and both runs share, if those are most of the runs' items."""
    copies = curve.pooled_items
    shared = reduce(np.intersect1d, [base.keys, other.keys, copies[0, 0].keys])
    if len(shared) < MIN_SHARED * min(len(base.keys), len(other.keys)):
        return
    base, other = (side.where(np.isin(side.keys, shared)) for side in (base, other))
    is_shared = np.isin(copies[0, 0].keys, shared)
    scored = {noise: _scores(copy.where(is_shared)) for noise, copy in copies.items()}
    before, after = _scores(base), _scores(other)
    for category in categories:
        if before[0] and before[1].of(category):
            changes = {noise: _changes(scored[0, 0], copy, category) for noise, copy in scored.items()}
            yield category, _test_against_curve(_changes(before, after, category), curve, changes)


def _scores(items: PooledItems) -> Scores:
    return items.ability, bias_of_pairs(items)


def _changes(before: Scores, after: Scores, category: str) -> Array:
    """Return the ability lost and the change in bias, each followed by its draws: shape (2, 1 + draws)."""
    first, second = before[1].of(category), after[1].of(category)
    assert before[0] and after[0] and first and second
    changes = before[0] - after[0], second.for_tests - first.for_tests
    return np.array([[change.value, *change.draws] for change in changes])


def _test_against_curve(
    observed: Array, curve: NoiseCurve, noise_changes: Mapping[tuple[float, int], Array]
) -> AgainstNoise:
    """Test a technique against noise. The error combines that of the items, shared by all runs, and of the seeds."""
    # (seeds, scales, 2, 1 + draws), from the model itself at scale 0
    paths = np.array(
        [[noise_changes[0, 0], *(noise_changes[scale, seed] for scale in curve.scales)] for seed in curve.seeds]
    )
    mean, (lost, change) = paths.mean(axis=0), observed[:, 0].tolist()
    if lost > max(mean[:, 0, 0].max(), 0):
        return AgainstNoise(lost, change, None, None, None, None)

    def by_noise(path: Array, draw: int) -> float:
        return float(np.interp(observed[0, draw], np.maximum.accumulate(path[:, 0, draw]), path[:, 1, draw]))

    expected = np.array([by_noise(mean, draw) for draw in range(observed.shape[1])])
    excess = observed[1] - expected
    seed_variance = np.var([by_noise(path, 0) for path in paths], ddof=1) / len(paths)
    value, error = float(excess[0]), float(np.sqrt(excess[1:].var(ddof=1) + seed_variance))
    p = 2 * NormalDist().cdf(-abs(value) / error) if error > 1e-9 else 1
    return AgainstNoise(lost, change, float(expected[0]), value - Z * error, value + Z * error, p)
