"""Linear classifiers on hidden states: the probe that checks a projection, and the SVM that INLP fits."""

import warnings

import numpy as np
import torch
from scipy.linalg import cho_factor, cho_solve
from scipy.optimize import minimize_scalar
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_score

from evaluation.debias.features import Features
from evaluation.models.local.projection import Projection
from evaluation.stats.intervals import Array

RIDGE = 0.5  # beside the summed squared hinge loss, this is C = 1
MAX_STEPS = 50


def probe_accuracy(held_out: Features, projection: Projection | None = None) -> float:
    """How well a new linear classifier tells the groups apart: its cross-validated accuracy, in percent."""
    vectors, groups = held_out.flat()
    scale = vectors.std(axis=0).mean() + 1e-12  # taken first, so that rounding error is not blown up afterwards
    if projection:
        vectors = projection(torch.from_numpy(vectors)).numpy()
    sets = np.repeat(np.arange(len(held_out.groups)), held_out.groups.shape[1])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        inputs = (vectors - vectors.mean(axis=0)) / scale
        scores = cross_val_score(LogisticRegression(C=0.1, max_iter=200), inputs, groups, groups=sets, cv=GroupKFold(4))
    return round(100 * float(scores.mean()), 1)


def svm_weights(vectors: Array, labels: Array) -> Array:
    """Fit a linear SVM without an intercept, by Newton's method (Keerthi and DeCoste 2005).

    Returns (classes, hidden), for each class against the rest. Two classes share one row.

    The objective is that of scikit-learn's LinearSVC, whose solver is far slower on dense states. Scaling the states
    down to speed that up strengthens the penalty: the SVM then relies on GPT-2's largest dimensions, and removing
    those ruins the model.
    """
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
        step_size = _line_search(weights, target, margins, reached)
        weights = weights + step_size * (target - weights)
        margins = margins + step_size * (reached - margins)
    return weights


def _line_search(weights: Array, target: Array, margins: Array, reached: Array) -> float:
    """Find the best step size, because a full Newton step can overshoot and then cycle."""

    def loss(step_size: float) -> float:
        shortfalls = (1 - margins - step_size * (reached - margins)).clip(0)
        return float(shortfalls @ shortfalls + RIDGE * np.square(weights + step_size * (target - weights)).sum())

    return float(minimize_scalar(loss, bounds=(0, 2), method="bounded").x)
