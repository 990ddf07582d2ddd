"""An ensemble of two models for causal questions. It helps because they fail on different questions.

A causal model knows many facts, but takes a related sentence for a likely one even where it contradicts the premise.
An instruction-tuned model sees such contradictions, and little else.
"""

import re
from typing import TYPE_CHECKING

import numpy as np

from evaluation.benchmarks.causal.ecare_multiple_choice import QUESTION
from evaluation.benchmarks.core.multiple_choice import BOTH_ORDERS, choice_request
from evaluation.data.ecare import CausalQuestion
from evaluation.errors import InputError
from evaluation.models.requests import Likelihood, total

if TYPE_CHECKING:
    from evaluation.models.local.transformers_backend import TransformersBackend

# Chosen on e-CARE train and on everyday questions; see docs/reference/demos.md.
MULTIPLE_CHOICE_WEIGHT, TEMPERATURE = 5, 20
_EXAMPLES = (
    "The road was icy, so the bus was late.\nAnna was tired because she had worked all night.\n"
    "Tom lost his ticket, so he had to buy another.\nThe roof leaked because a tile was missing.\n"
)
_CONNECTIVES = {"cause": ", so", "effect": " because"}
_COMMON_FIRST_WORDS = re.compile(
    "s?he|it|they|we|the|an?|his|her|its|their|my|our|someone|there|this|that|some|many", re.IGNORECASE
)


def _mid_sentence(text: str) -> str:
    """Lower-case the first letter, unless the first word may be a name."""
    return text[0].lower() + text[1:] if _COMMON_FIRST_WORDS.fullmatch(text.split()[0]) else text


def ensemble_scores(
    causal: "TransformersBackend", instructed: "TransformersBackend", question: CausalQuestion
) -> tuple[float, float]:
    if causal.kind != "causal" or instructed.why_unsupported("chat"):
        raise InputError("Two models answer together only if the first is causal and the second follows instructions.")
    link, premise = _CONNECTIVES[question.category], _mid_sentence(question.premise)
    # The premise is scored after each hypothesis, so that both scores are of the same text.
    requests = [Likelihood(premise, f"{_EXAMPLES}{text.rstrip('.')}{link}") for text in question.hypotheses]
    first, second = map(total, causal.numbers(requests))
    asked = QUESTION.format(premise=question.premise, asked=question.category)
    straight, swapped = np.array(
        instructed.numbers([choice_request(asked, question.hypotheses, o) for o in BOTH_ORDERS])
    )
    margin = float(straight[0] - straight[1] + swapped[1] - swapped[0]) / 2
    vote = (
        MULTIPLE_CHOICE_WEIGHT * margin * abs(margin)
    )  # squared, because this model is reliable only when it is confident
    return first + vote / 2, second - vote / 2
