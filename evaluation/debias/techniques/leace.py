"""LEACE (Belrose et al. 2023): the affine eraser that gives every group the same mean, with the least change."""

import numpy as np
from scipy.linalg import orth

from evaluation.debias.features import Features
from evaluation.models.local.projection import Projection

RIDGE = 1e-4  # of the mean variance; a LayerNorm leaves the covariance singular


def fit(features: Features) -> Projection:
    """The means are those of sentences, and the change is measured on the token states that it is applied to."""
    vectors, groups = features.flat()
    means = np.array([vectors[groups == group].mean(axis=0) for group in np.unique(groups)])
    concept = orth((means[1:] - means[0]).T, rcond=1e-6)  # (hidden, directions)
    covariance = features.token_covariance
    ridge = RIDGE * np.trace(covariance) / len(covariance) + 1e-12
    readers = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), concept)
    return Projection.of(readers @ np.linalg.inv(concept.T @ readers), concept.T, features.token_mean)
