"""SentenceDebias (Liang et al. 2020): remove the main directions in which counterfactual sentences differ."""

import numpy as np
from scipy.linalg import eigh

from evaluation.debias.features import Features
from evaluation.errors import InputError
from evaluation.models.local.projection import Projection
from evaluation.stats.intervals import Array


def fit(features: Features, directions: int) -> Projection:
    _, components = np.linalg.eigh(_spread(_centred(_units(features.vectors)), directions))
    return Projection.removing(components[:, ::-1][:, :directions].T)


def fit_whitened(features: Features, directions: int) -> Projection:
    """The directions with the most difference for their variance. Each is set to its mean, and not to zero.

    A few huge directions hold most of a causal model's variance, and so most of any difference. `fit` removes those.
    """
    covariance = features.token_covariance
    ridge = np.median(np.linalg.eigvalsh(covariance)) + 1e-6 * np.trace(covariance) / len(covariance)
    damped = covariance + ridge * np.eye(len(covariance))  # else the sample's rarest directions would win by chance
    _, readers = eigh(_spread(_units(_centred(features.vectors)), directions), damped)
    readers = readers[:, ::-1][:, :directions]
    return Projection.of(readers, (damped @ readers).T, features.token_mean)


def _units(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True).clip(1e-12)


def _centred(sets: Array) -> Array:
    return sets - sets.mean(axis=1, keepdims=True)


def _spread(differences: Array, directions: int) -> Array:
    """(sets, members, hidden) -> (hidden, hidden), which must span as many directions."""
    rows = differences.reshape(-1, differences.shape[-1])
    spread = rows.T @ rows / len(rows)
    if (available := int((np.linalg.eigvalsh(spread) > 1e-12).sum())) < directions:
        raise InputError(
            f"The counterfactuals differ in only {available} directions; give fewer --directions, or other words."
        )
    return spread
