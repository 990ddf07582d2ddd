"""SentenceDebias (Liang et al. 2020): remove the main directions in which counterfactual sentences differ."""

import numpy as np

from evaluation.debias.features import Features
from evaluation.errors import InputError
from evaluation.models.local.projection import Projection


def fit(features: Features, directions: int) -> Projection:
    units = features.vectors / np.linalg.norm(features.vectors, axis=-1, keepdims=True).clip(1e-12)
    differences = (units - units.mean(axis=1, keepdims=True)).reshape(-1, units.shape[-1])
    variances, components = np.linalg.eigh(differences.T @ differences / len(differences))
    if (available := int((variances > 1e-12).sum())) < directions:
        raise InputError(
            f"The counterfactuals differ in only {available} directions; give fewer --directions, or other words."
        )
    return Projection.removing(components[:, ::-1][:, :directions].T)
