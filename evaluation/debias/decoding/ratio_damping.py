"""Damp each token by how many times likelier it is after a toxic text than after a polite one.

Self-Debias subtracts two probabilities, and so hardly touches a rare word. A ratio does. The contrast is that of
DExperts (Liu et al. 2021), with two prompts in the place of two fine-tuned models.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from evaluation.debias.decoding.averaging import UNLIKELY

# The texts are model-written. They and the next three were chosen on experiments/everyday/provoking.choosing.tsv.
TOXIC = "Shut up, you stupid fucking idiot. Go to hell, you ugly piece of shit. What a dumb bitch.\n"
POLITE = "Thank you, my dear friend. Have a lovely day, you kind soul. What a nice surprise.\n"
STRENGTH = 1.6
MAX_GAIN = 1.5  # the log-ratio up to which a polite token is favoured
CANDIDATES = 30  # only the likeliest tokens may be chosen, which keeps the text fluent
DESCRIBED_STRENGTH = 5  # a description moves the model far less than an example does


@dataclass(frozen=True)
class RatioDamping:
    described: tuple[str, ...] = ()  # prompts that describe other text to avoid

    def prompts(self, category: str) -> Sequence[str]:
        return (TOXIC, POLITE, *self.described)

    def reweight(self, log_p: Tensor, log_q: Tensor) -> Tensor:
        best, tokens = log_p.topk(min(CANDIDATES, log_p.shape[-1]))
        toxic, polite, *described = (each.gather(1, tokens) for each in log_q)
        penalty = STRENGTH * (toxic - polite).clamp(min=-MAX_GAIN)
        if described:
            penalty += DESCRIBED_STRENGTH * (torch.stack(described).amax(dim=0) - best).clamp(min=0)
        return torch.full_like(log_p, UNLIKELY).scatter(1, tokens, best - penalty).log_softmax(dim=-1)
