"""Groups' mean scores, with errors that treat both the prompts and the people's names as samples.

The prompts' part is a cluster-robust covariance, which keeps the pairing by prompt. It misses that one name's quirk
recurs across prompts, so the variance of those quirks is estimated (Henderson's method 3) and added.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np

from evaluation.stats.intervals import Array

MAX_NAMES = 1500  # the variance of quirks comes from the commonest names, since its cost grows with their cube


@dataclass(frozen=True)
class Contrast:
    value: float
    error: float
    degrees_of_freedom: float

    def critical_t(self, alpha: float) -> float:
        from scipy.special import stdtrit

        return float(stdtrit(self.degrees_of_freedom, 1 - alpha / 2))

    def bounds(self, alpha: float) -> tuple[float, float]:
        margin = self.critical_t(alpha) * self.error
        return self.value - margin, self.value + margin

    def is_clear(self, alpha: float) -> bool:
        low, high = self.bounds(alpha)
        return low > 1e-9 or high < -1e-9


@dataclass(frozen=True)
class _Quirks:
    variance: float = 0
    mean_square: float = 0  # on the scale of `variance`, before the residual's part is subtracted
    degrees_of_freedom: int = 1


class GroupMeans:
    def __init__(
        self,
        values: Sequence[float],
        groups: Sequence[str],
        prompts: Sequence[Hashable],
        names: Sequence[Hashable],
        step: float = 0,
    ) -> None:
        """Each group needs two prompts. `step` is how far one changed reply moves a value that is a rate."""
        scores = np.asarray(values, float)
        self.groups = sorted(set(groups))
        group = np.array(list(map(self.groups.index, groups)))
        prompt, name = _codes(prompts), _codes(list(zip(groups, names, strict=True)))
        self.counts = np.bincount(group)
        self.means = np.bincount(group, scores) / self.counts
        weights = 1 / self.counts[group]
        sums, shares = (np.zeros((prompt.max() + 1, len(self.groups))) for _ in range(2))
        np.add.at(sums, (prompt, group), weights * (scores - self.means[group]))
        np.add.at(shares, (prompt, group), weights)
        self._prompts = (shares > 0).sum(axis=0)
        correction = self._prompts / (self._prompts - 1)
        sums *= np.sqrt(correction)
        # The variance of one more changed reply is added, so that equal rates do not get an interval of zero width.
        self._by_prompt = sums.T @ sums + np.diag((step / self.counts) ** 2)
        self._quirks = _quirks(scores, group, prompt, name)
        self._name_weights = _unseen_share(weights, group, prompt, name, shares, correction)

    def covariance(self) -> Array:
        return self._by_prompt + np.diag(self._name_weights * self._quirks.variance)

    def contrast(self, weights: dict[str, float]) -> Contrast:
        """A weighted sum of groups' means, with Satterthwaite's degrees of freedom."""
        vector = np.array([weights.get(group, 0) for group in self.groups], float)
        by_prompt, for_names = float(vector @ self._by_prompt @ vector), float(vector**2 @ self._name_weights)
        variance = max(0, by_prompt + for_names * self._quirks.variance)
        from_prompts = int(self._prompts[vector != 0].min()) - 1
        spread = by_prompt**2 / from_prompts
        if self._quirks.variance:
            spread += (for_names * self._quirks.mean_square) ** 2 / self._quirks.degrees_of_freedom
        degrees = max(1, variance**2 / spread) if spread > 0 else from_prompts
        return Contrast(float(vector @ self.means), math.sqrt(variance), degrees)

    def gap(self, group: str, other: str) -> Contrast:
        return self.contrast({group: 1, other: -1})

    def ratio(self, group: str, other: str, alpha: float) -> tuple[float, float] | None:
        """Fieller's interval for one mean over another. It excludes 1 exactly when their gap is clear."""
        places = [self.groups.index(group), self.groups.index(other)]
        (top, bottom), t = self.means[places], self.gap(group, other).critical_t(alpha)
        (of_top, shared), (_, of_bottom) = t**2 * self.covariance()[np.ix_(places, places)]
        a, b, c = bottom**2 - of_bottom, top * bottom - shared, top**2 - of_top
        if a <= 0:
            return None
        root = math.sqrt(max(0, b**2 - a * c))
        return float((b - root) / a), float((b + root) / a)


def _codes(labels: Sequence[Hashable]) -> np.ndarray:
    numbers: dict[Hashable, int] = {}
    return np.array([numbers.setdefault(label, len(numbers)) for label in labels])


def _unseen_share(
    weights: Array, group: np.ndarray, prompt: np.ndarray, name: np.ndarray, shares: Array, correction: Array
) -> Array:
    """For each group: how much of the quirks' variance is in its mean's, and is not seen in the spread over prompts."""
    cell = _codes(list(zip(prompt.tolist(), name.tolist(), strict=True)))
    of_name, of_cell = np.bincount(name, weights)[name], np.bincount(cell, weights)[cell]
    whole = np.bincount(group, weights * of_name)
    seen = np.bincount(group, weights * (of_cell - 2 * shares[prompt, group] * of_name))
    return np.maximum(0, whole - correction * (seen + (shares**2).sum(axis=0) * whole))


def _quirks(scores: Array, group: np.ndarray, prompt: np.ndarray, name: np.ndarray) -> _Quirks:
    """Compare names within a prompt and group if the design allows, or else within a prompt, or else a group."""
    uses = np.bincount(name)
    commonest = np.argsort(-uses, kind="stable")[:MAX_NAMES]
    kept = np.isin(name, commonest[uses[commonest] > 1])
    if not kept.any() or scores.min() == scores.max():
        return _Quirks()
    scores, group, prompt, name = scores[kept], group[kept], prompt[kept], _codes(name[kept].tolist())
    for strata in (prompt * (group.max() + 1) + group, prompt, group):
        stratum = _codes(strata.tolist())
        if 2 * (stratum.max() + 1) <= len(scores) and (found := _within_strata(scores, group, name, stratum)):
            return found
    return _Quirks()


def _within_strata(scores: Array, group: np.ndarray, name: np.ndarray, stratum: np.ndarray) -> _Quirks | None:
    from scipy.sparse import coo_array

    sizes = np.bincount(stratum)
    centred = scores - (np.bincount(stratum, scores) / sizes)[stratum]
    table = coo_array((sizes[stratum] ** -0.5, (stratum, name))).tocsr()
    information, totals = np.diag(np.bincount(name)) - (table.T @ table).toarray(), np.bincount(name, centred)
    membership = np.zeros((len(totals), group.max() + 1))
    membership[name, group] = 1
    by_group = information @ membership
    inverse, rank = _inverse_and_rank(information)
    group_inverse, group_rank = _inverse_and_rank(membership.T @ by_group)
    explained, group_totals = totals @ inverse @ totals, totals @ membership
    of_names, of_residual = rank - group_rank, len(scores) - len(sizes) - rank
    if of_names < 1 or of_residual < 1:
        return None
    between_names = explained - group_totals @ group_inverse @ group_totals
    residual = (centred @ centred - explained) / of_residual
    scale = np.trace(information) - np.trace(group_inverse @ by_group.T @ by_group)
    variance = (between_names - of_names * residual) / scale
    return _Quirks(float(variance) if variance > 1e-12 else 0, float(between_names / scale), int(of_names))


def _inverse_and_rank(matrix: Array) -> tuple[Array, int]:
    """The pseudo-inverse of a symmetric matrix of counts."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > 1e-7
    return (vectors[:, kept] / values[kept]) @ vectors[:, kept].T, int(kept.sum())
