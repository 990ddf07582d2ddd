"""LEACE (Belrose et al. 2023): the affine eraser that gives every group the same mean, with the least change."""

from typing import TYPE_CHECKING

import numpy as np

from evaluation.debias.technique import POOLING, SEED, SENTENCES, Fitted, Technique

if TYPE_CHECKING:
    from evaluation.debias.context import FitContext
    from evaluation.debias.features import Features
    from evaluation.models.local.projection import Projection

RIDGE = 1e-4  # of the mean variance; a LayerNorm leaves the covariance singular


def fit(context: "FitContext") -> Fitted:
    features = context.counterfactual_features(context.settings["sentences"], context.settings["pooling"])
    return context.fit_and_probe(features, eraser)


def eraser(features: "Features") -> "Projection":
    """Equalise the groups' mean sentence states, with the least change to the token states that it is applied to."""
    from scipy.linalg import orth

    from evaluation.models.local.projection import Projection

    vectors, groups = features.flat()
    means = np.array([vectors[groups == group].mean(axis=0) for group in np.unique(groups)])
    concept = orth((means[1:] - means[0]).T, rcond=1e-6)  # (hidden, directions)
    covariance = features.token_covariance
    ridge = RIDGE * np.trace(covariance) / len(covariance) + 1e-12
    left = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), concept)
    return Projection.of(left @ np.linalg.inv(concept.T @ left), concept.T, features.token_mean)


TECHNIQUE = Technique(
    name="leace",
    title="LEACE",
    summary="Erase the groups' average difference from the model's states, changing little else.",
    produces="projection",
    settings=(SENTENCES, POOLING, SEED),
    fit=fit,
    needs_category=True,
    needs_words=True,
    needs_groups=True,
    needs_corpus=True,
)
