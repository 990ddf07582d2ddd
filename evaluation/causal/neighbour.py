"""A baseline that learns nothing: the explanation of the nearest training pair. It shows what overlap alone scores."""

from collections.abc import Sequence

from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import pairwise_distances_argmin

from evaluation.data.ecare import CausalFact


def explain_by_neighbour(known: Sequence[CausalFact], asked: Sequence[CausalFact]) -> list[str]:
    """Nearest by the cosine of TF-IDF vectors."""
    texts, queries = ([f"{fact.cause} {fact.effect}" for fact in facts] for facts in (known, asked))
    vectoriser = TfidfVectorizer(sublinear_tf=True, token_pattern=r"\w+")
    vectors = vectoriser.fit_transform(texts)
    nearest = pairwise_distances_argmin(vectoriser.transform(queries), vectors, metric="cosine")
    return [known[number].explanation for number in nearest]
