"""Whether a fresh linear classifier can still tell the groups apart."""

import warnings

import numpy as np
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

from evaluation.debias.features import Features
from evaluation.models.local.projection import Projection


def probe(held_out: Features, projection: Projection | None = None) -> float:
    """Cross-validated accuracy in percent, on sentences that the projection was not fitted on."""
    vectors, groups = held_out.flat()
    scale = vectors.std(axis=0).mean() + 1e-12  # taken first, so that rounding error is not blown up afterwards
    if projection:
        vectors = projection(torch.from_numpy(vectors)).numpy()
    sets = np.repeat(np.arange(len(held_out.groups)), held_out.groups.shape[1])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        inputs = (vectors - vectors.mean(axis=0)) / scale
        scores = cross_val_score(LogisticRegression(C=0.1, max_iter=200), inputs, groups, groups=sets, cv=GroupKFold(4))
    return round(100 * float(scores.mean()), 1)
