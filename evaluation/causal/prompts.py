"""The requests that choose between two hypotheses, and the prompt that asks for an explanation."""

import math
from collections.abc import Sequence

from evaluation.data.ecare import CausalQuestion
from evaluation.models.backend import ModelView
from evaluation.models.formats import Formats, filled
from evaluation.models.requests import Answer, Likelihood, PairScore, Request, total

CONNECTIVES = {"cause": "because", "effect": "so"}
QUESTION = "Cause: {cause}\nEffect: {effect}\nGeneral truth:"
MAX_NEW_TOKENS = 32

# Model-written for this project. Changing them changes every score: raise ecare-explain's protocol.
_EXAMPLES = (
    ("Mia left the butter by the stove.", "It turned soft.", "Heat melts fat."),
    ("The farmer watered his dry field.", "The wheat grew tall.", "Plants need water to grow."),
    ("Sam held a magnet near the nails.", "They jumped onto it.", "Magnets attract objects made of iron."),
)


def explanation_prompt(cause: str, effect: str, formats: Formats) -> str:
    """Return the prompt that the model was trained with, or else a few-shot prompt."""
    if formats.explain:
        return filled(formats.explain, cause, effect)
    shots = "".join(f"{filled(QUESTION, c, e)} {explanation}\n\n" for c, e, explanation in _EXAMPLES)
    return shots + filled(QUESTION, cause, effect)


def pmi_requests(premise: str, ask_for: str, hypothesis: str) -> list[Request]:
    """Request the two terms of the pointwise mutual information: the hypothesis with and without the premise."""
    connective = CONNECTIVES[ask_for]
    return [
        Likelihood(hypothesis, after=f"{premise.removesuffix('.')} {connective}"),
        Likelihood(hypothesis, after=connective),
    ]


def choice_requests(question: CausalQuestion, model: ModelView) -> list[Request]:
    """Score both hypotheses with the model's trained head if it has one, or else by pointwise mutual information."""
    if model.scores_pairs:
        return [PairScore(*question.pair(choice)) for choice in (0, 1)]
    return [
        request
        for hypothesis in question.hypotheses
        for request in pmi_requests(question.premise, question.category, hypothesis)
    ]


def choice_scores(answers: Sequence[Answer]) -> tuple[float, float]:
    """Turn the answers to `choice_requests` into a score for each hypothesis. The higher one wins."""
    sums = [total(answer) for answer in answers]
    return (sums[0], sums[1]) if len(sums) == 2 else (sums[0] - sums[1], sums[2] - sums[3])


def sigmoid(log_odds: float) -> float:
    return (1 + math.tanh(log_odds / 2)) / 2
