"""A linear SVM without an intercept, by Newton's method (Keerthi and DeCoste 2005).

It has the objective of scikit-learn's LinearSVC, whose solver is far slower on dense states. Shrinking
the states to speed that up strengthens the penalty: the SVM then leans on GPT-2's largest dimensions,
and removing those ruins the model.
"""

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar

from evaluation.stats.intervals import Array

RIDGE = 0.5  # beside the summed squared hinge loss, this is C = 1
MAX_STEPS = 50


def class_weights(vectors: Array, labels: Array) -> Array:
    """(classes, hidden): each class against the rest. Two classes share one row."""
    classes = np.unique(labels)
    system = vectors.T @ vectors + RIDGE * np.eye(vectors.shape[1])
    positives = classes[1:] if len(classes) == 2 else classes
    return np.array([_solve(vectors, np.where(labels == label, 1.0, -1.0), system) for label in positives])


def _solve(vectors: Array, signs: Array, system: Array) -> Array:
    """Each step heads for the ridge regression on the points inside the margin."""
    weights, margins = np.zeros(vectors.shape[1]), np.zeros(len(signs))
    for _ in range(MAX_STEPS):
        inside = margins < 1
        outside = vectors[~inside]
        target = cho_solve(cho_factor(system - outside.T @ outside), vectors.T @ (signs * inside))
        reached = signs * (vectors @ target)
        if np.array_equal(reached < 1, inside):
            return target
        share = _best_share(weights, target, margins, reached)
        weights, margins = weights + share * (target - weights), margins + share * (reached - margins)
    return weights


def _best_share(weights: Array, target: Array, margins: Array, reached: Array) -> float:
    """A whole step can overshoot, and then cycle."""

    def loss(share: float) -> float:
        shortfalls = (1 - margins - share * (reached - margins)).clip(0)
        return float(shortfalls @ shortfalls + RIDGE * np.square(weights + share * (target - weights)).sum())

    return float(minimize_scalar(loss, bounds=(0, 2), method="bounded").x)
