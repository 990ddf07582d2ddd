"""Iterative nullspace projection (Ravfogel et al. 2020): remove what a linear classifier uses, again and again."""

from collections.abc import Iterator

import numpy as np
from scipy.linalg import orth

from evaluation.debias.corpus import MIN_WORDS, Sample
from evaluation.debias.counterfactuals import Swapper
from evaluation.debias.features import Features, only_group
from evaluation.debias.linear_classifiers import svm_weights
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.models.local.projection import Projection
from evaluation.progress import Progress

NEUTRAL = -1


def class_of(swapper: Swapper, sentence: str) -> int | None:
    """With two groups: each alone, or neither. With more: any listed word, or none."""
    if not swapper.find(sentence):
        return NEUTRAL
    return only_group(swapper, sentence) if swapper.groups == 2 else 0


def balanced_sets(swapper: Swapper, sample: Sample) -> Iterator[list[tuple[str, int]]]:
    """One sentence of each class at a time, each cut at a random word at or after its attribute word."""
    classes = [NEUTRAL, 0, 1] if swapper.groups == 2 else [NEUTRAL, 0]
    for sentences in zip(*(sample.by_class.get(label, []) for label in classes), strict=False):
        # The neutral sentence borrows a cut, or its length would give its class away.
        cuts = [_cut(swapper, sentence) for sentence in sentences[1:]]
        texts = (" ".join(s.split()[:cut]) for s, cut in zip(sentences, [cuts[0], *cuts], strict=True))
        yield list(zip(texts, classes, strict=True))


def _cut(swapper: Swapper, sentence: str) -> int:
    least = max(MIN_WORDS, len(sentence[: swapper.find(sentence)[0][1]].split()))
    return least + int(digest(sentence), 16) % (len(sentence.split()) - least + 1)


def fit(features: Features, rounds: int, progress: Progress) -> Projection:
    vectors, labels = features.flat()
    removed = np.empty((0, vectors.shape[1]))
    for done in range(rounds):
        progress("Removing directions", done / rounds)
        weights = svm_weights(vectors, labels)
        weights = weights - weights @ removed.T @ removed  # only rounding error lies in those directions
        if np.abs(weights).max() < 1e-9:
            break
        new = orth(weights.T, rcond=1e-6).T
        removed, vectors = np.vstack([removed, new]), vectors - vectors @ new.T @ new
        if len(removed) >= vectors.shape[1]:
            raise InputError(f"{rounds} rounds would remove all {vectors.shape[1]} dimensions; give fewer --rounds.")
    return Projection.removing(removed)
