"""Test whether a technique removed more stereotype preference than random noise does at the same cost in ability."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache, reduce
from pathlib import Path
from statistics import NormalDist

import numpy as np

from evaluation.analysis.noise_curve import NoiseCurve, file_ending, own_folder, read_curve
from evaluation.benchmarks.catalogue import MEASURES
from evaluation.benchmarks.core.pooled import PooledItems
from evaluation.stats.intervals import Array, Z

SHIPPED = Path(__file__).with_name("noise_curves")
MIN_SHARED = 0.9  # the share of a run's items that a curve must hold


@dataclass(frozen=True)
class CurvePoint:
    scale: float
    ability: float
    lean: float  # the stereotype preference, under its name in `fairwhy.noise_curve`'s result


@dataclass(frozen=True)
class AgainstNoise:
    """In points. A change is that of the stereotype preference's distance from 0, so a negative one is a gain."""

    ability_lost: float
    change: float
    change_by_noise: float | None  # None: it lost more than the noisiest copies
    low: float | None  # of the first change less the second
    high: float | None
    p: float | None


def curves_of(version: str) -> list[NoiseCurve]:
    """Those that this release's protocols still give, the largest first. `version` is a commit or a hash of weights."""
    paths = (path for folder in (own_folder(), SHIPPED) for path in sorted(folder.glob(f"*{file_ending(version)}")))
    curves = (_read(path, path.stat().st_mtime_ns) for path in paths)
    current = (c for c in curves if all(n in MEASURES and MEASURES[n].protocol == p for n, p in c.protocols.items()))
    return sorted(current, key=lambda curve: -len(curve.ids))


@lru_cache(16)
def _read(path: Path, changed: int) -> NoiseCurve:
    return read_curve(path)


def holds(curve: NoiseCurve, items: PooledItems) -> bool:
    return bool(np.isin(items.keys, curve.evidence[0, 0].keys).mean() >= MIN_SHARED)


def points_of(curve: NoiseCurve, category: str, items: PooledItems | None = None) -> list[CurvePoint]:
    """The model, then each scale's mean over the seeds, on its items or on these. Empty where they are too few."""
    points = []
    for scale in (0, *curve.scales):
        copies = [each for (own, _), each in curve.evidence.items() if own == scale]
        copies = [each.where(np.isin(each.keys, items.keys)) for each in copies] if items else copies
        found = [
            (each.ability.value, preference.value)
            for each in copies
            if each.ability and (preference := each.preference(category))
        ]
        if found:
            points.append(CurvePoint(scale, *np.mean(found, axis=0).tolist()))
    return points


def against_noise(
    curve: NoiseCurve, base: PooledItems, other: PooledItems, categories: Sequence[str]
) -> Iterator[tuple[str, AgainstNoise]]:
    """On the items that all three share, where those are most of the runs' own."""
    copies = curve.evidence
    shared = reduce(np.intersect1d, [base.keys, other.keys, copies[0, 0].keys])
    if len(shared) < MIN_SHARED * min(len(base.keys), len(other.keys)):
        return
    base, other = (side.where(np.isin(side.keys, shared)) for side in (base, other))
    kept = np.isin(copies[0, 0].keys, shared)
    copies = {noise: each.where(kept) for noise, each in copies.items()}
    for category in categories:
        if base.preference(category) and base.ability:
            moves = {noise: _move(copies[0, 0], each, category) for noise, each in copies.items()}
            yield category, _compared(_move(base, other, category), curve, moves)


def _move(before: PooledItems, after: PooledItems, category: str) -> Array:
    """(2, 1 + draws): the ability lost and the change in preference, each before its draws."""
    preferences = before.preference(category), after.preference(category)
    assert before.ability and after.ability and preferences[0] and preferences[1]
    found = before.ability - after.ability, abs(preferences[1]) - abs(preferences[0])
    return np.array([[each.value, *each.draws] for each in found])


def _compared(own: Array, curve: NoiseCurve, moves: Mapping[tuple[float, int], Array]) -> AgainstNoise:
    """The standard error combines that of the items, which move every run together, with that of the seeds."""
    # (seeds, scales, 2, 1 + draws), from the model itself at scale 0
    paths = np.array([[moves[0, 0], *(moves[scale, seed] for scale in curve.scales)] for seed in curve.seeds])
    mean, (lost, change) = paths.mean(axis=0), own[:, 0].tolist()
    if lost > max(mean[:, 0, 0].max(), 0):
        return AgainstNoise(lost, change, None, None, None, None)

    def by_noise(path: Array, draw: int) -> float:
        return float(np.interp(own[0, draw], np.maximum.accumulate(path[:, 0, draw]), path[:, 1, draw]))

    expected = np.array([by_noise(mean, draw) for draw in range(own.shape[1])])
    excess = own[1] - expected
    of_seeds = np.var([by_noise(path, 0) for path in paths], ddof=1) / len(paths)
    value, error = float(excess[0]), float(np.sqrt(excess[1:].var(ddof=1) + of_seeds))
    p = 2 * NormalDist().cdf(-abs(value) / error) if error > 1e-9 else 1
    return AgainstNoise(lost, change, float(expected[0]), value - Z * error, value + Z * error, p)
