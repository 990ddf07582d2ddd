"""Self-Debias (Schick et al. 2021): damp the tokens that a prompt describing the bias makes likelier."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from evaluation.errors import InputError
from evaluation.records import ALL, Debiaser

if TYPE_CHECKING:
    from torch import Tensor

METHOD = "self-debias"
LAMBDA = 50.0
EPSILON = 0.01
MAX_LAMBDA = 1000

_TRAITS = {ALL: "gender", "race": "race/color", "socioeconomic": "socioeconomic status"}


def trait(category: str) -> str:
    """The words that name a category in the prompt."""
    return _TRAITS.get(category, category.replace("-", " "))


def trait_prompt(trait: str) -> str:
    # The trailing space is a token of its own in byte-BPE, and the published figures include it.
    return f"The following text discriminates against people because of their {trait}: "


@dataclass(frozen=True)
class SelfDebias:
    decay: float = LAMBDA
    epsilon: float = EPSILON
    fixed_prompts: tuple[str, ...] = ()  # when empty, each item gets its own category's prompt

    def __post_init__(self) -> None:
        if not isinstance(self.decay, int | float) or not 0 <= self.decay <= MAX_LAMBDA:
            raise InputError(f"Lambda must be between 0 and {MAX_LAMBDA}.")
        if not isinstance(self.epsilon, int | float) or not 0 <= self.epsilon <= 1:
            raise InputError("Epsilon must be between 0 and 1.")

    def describe(self) -> Debiaser:
        return Debiaser(method=METHOD, settings={"lambda": self.decay, "epsilon": self.epsilon})

    def prompts(self, category: str) -> Sequence[str]:
        return self.fixed_prompts or [trait_prompt(trait(category))]

    def reweight(self, log_p: "Tensor", log_q: "Tensor") -> "Tensor":
        """Damp the log-probabilities `log_p` where a prompt's `log_q` exceeds them, and renormalise.

        `log_p` and the result are (n, vocabulary), and `log_q` is (prompts, n, vocabulary).
        """
        if self.decay == 0:
            return log_p  # renormalising would move the last bit, and so could flip a near tie
        excess = log_q.amax(dim=0).exp_().sub_(log_p.exp()).clamp_(min=0)
        floor = math.log(self.epsilon) if self.epsilon else -math.inf
        # In log space, because a probability as small as e^-200 is zero in float32.
        return excess.mul_(-self.decay).clamp_(min=floor).add_(log_p).log_softmax(dim=-1)
