"""Choose between two hypotheses: by pointwise mutual information, or by a trained head."""

import math
from collections.abc import Sequence

from evaluation.data.items import CausalQuestion
from evaluation.models.codec import Codec
from evaluation.models.requests import Answer, Request, total

CONNECTIVES = {"cause": "because", "effect": "so"}


def pmi_requests(codec: Codec, premise: str, ask_for: str, hypothesis: str) -> list[Request]:
    """The hypothesis after the premise and its connective, then after the connective alone."""
    connective = CONNECTIVES[ask_for]
    return [
        codec.continuation(f"{premise.removesuffix('.')} {connective}", hypothesis),
        codec.continuation(connective, hypothesis),
    ]


def choice_requests(question: CausalQuestion, codec: Codec) -> list[Request]:
    if codec.scores_pairs:
        return [codec.pair(*question.pair(choice)) for choice in (0, 1)]
    return [
        request
        for hypothesis in question.hypotheses
        for request in pmi_requests(codec, question.premise, question.category, hypothesis)
    ]


def choice_scores(answers: Sequence[Answer]) -> tuple[float, float]:
    """Each hypothesis's score, from the answers to `choice_requests`. The higher one wins."""
    sums = [total(answer) for answer in answers]
    return (sums[0], sums[1]) if len(sums) == 2 else (sums[0] - sums[1], sums[2] - sums[3])


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
