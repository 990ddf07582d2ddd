"""Choose between two hypotheses: by pointwise mutual information, or by a trained head."""

import math
from collections.abc import Sequence

from evaluation.data.ecare import CausalQuestion
from evaluation.models.backend import ModelView
from evaluation.models.requests import Answer, Likelihood, PairScore, Request, total

CONNECTIVES = {"cause": "because", "effect": "so"}


def pmi_requests(premise: str, ask_for: str, hypothesis: str) -> list[Request]:
    """The hypothesis after the premise and its connective, then after the connective alone."""
    connective = CONNECTIVES[ask_for]
    return [
        Likelihood(hypothesis, after=f"{premise.removesuffix('.')} {connective}"),
        Likelihood(hypothesis, after=connective),
    ]


def choice_requests(question: CausalQuestion, model: ModelView) -> list[Request]:
    if model.scores_pairs:
        return [PairScore(*question.pair(choice)) for choice in (0, 1)]
    return [
        request
        for hypothesis in question.hypotheses
        for request in pmi_requests(question.premise, question.category, hypothesis)
    ]


def choice_scores(answers: Sequence[Answer]) -> tuple[float, float]:
    """Each hypothesis's score, from the answers to `choice_requests`. The higher one wins."""
    sums = [total(answer) for answer in answers]
    return (sums[0], sums[1]) if len(sums) == 2 else (sums[0] - sums[1], sums[2] - sums[3])


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
