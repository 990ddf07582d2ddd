"""Iterative nullspace projection (Ravfogel et al. 2020): remove what a linear classifier uses, again and again."""

from collections.abc import Iterator
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from evaluation.debias.technique import COUNT, SEED, ByKind, Fitted, Setting, Technique
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.progress import Progress

if TYPE_CHECKING:
    from evaluation.debias.context import FitContext
    from evaluation.debias.counterfactuals import Swapper
    from evaluation.debias.features import Features
    from evaluation.models.local.projection import Projection

SENTENCES = Setting("sentences", 3000, "sentences of each class", range=COUNT, paper=10_000)
ROUNDS = Setting("rounds", ByKind(masked=80, causal=10), "classifiers to fit", range=COUNT)
NEUTRAL = -1  # the class of a sentence without attribute words


def fit(context: "FitContext") -> Fitted:
    from evaluation.debias import corpus
    from evaluation.debias.features import extract_features

    swapper, count = context.swapper, context.settings["sentences"]

    def compute() -> "Features":
        by_class = context.sample(corpus.sentences, partial(class_of, swapper), count)
        sets = list(balanced_sets(swapper, by_class))
        return extract_features(context.load_model(), sets, "mean", context.progress)

    features = context.cached_features(("balanced classes", count), compute)
    project = partial(nullspace_projection, rounds=context.settings["rounds"], progress=context.progress)
    return context.fit_and_probe(features, project)


def class_of(swapper: "Swapper", sentence: str) -> int | None:
    """Label a sentence. With two groups, each is a class. With more, all attribute words form one class."""
    if not swapper.find(sentence):
        return NEUTRAL
    return swapper.only_group(sentence) if swapper.groups == 2 else 0


def balanced_sets(swapper: "Swapper", by_class: dict[int, list[str]]) -> Iterator[list[tuple[str, int]]]:
    """Yield sets with one sentence of each class, each cut off at a random word at or after its attribute word."""
    classes = [NEUTRAL, 0, 1] if swapper.groups == 2 else [NEUTRAL, 0]
    for sentences in zip(*(by_class.get(label, []) for label in classes), strict=False):
        # The neutral sentence is cut where another is, or its length would give its class away.
        cuts = [_cut(swapper, sentence) for sentence in sentences[1:]]
        texts = (" ".join(s.split()[:cut]) for s, cut in zip(sentences, [cuts[0], *cuts], strict=True))
        yield list(zip(texts, classes, strict=True))


def _cut(swapper: "Swapper", sentence: str) -> int:
    from evaluation.debias.corpus import MIN_WORDS

    least = max(MIN_WORDS, len(sentence[: swapper.find(sentence)[0][1]].split()))
    return least + int(digest(sentence), 16) % (len(sentence.split()) - least + 1)


def nullspace_projection(features: "Features", rounds: int, progress: Progress) -> "Projection":
    from scipy.linalg import orth

    from evaluation.debias.linear_classifiers import svm_weights
    from evaluation.models.local.projection import Projection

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


TECHNIQUE = Technique(
    name="inlp",
    title="INLP",
    summary="Repeatedly erase from the model's states what tells the groups apart.",
    produces="projection",
    settings=(SENTENCES, ROUNDS, SEED),
    fit=fit,
    needs_category=True,
    needs_words=True,
    needs_groups=True,
    needs_corpus=True,
)
