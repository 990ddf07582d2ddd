"""How one prompt is decoded: which texts the model reads beside it, and how their distributions are combined."""

from collections.abc import Sequence

import torch
from torch import Tensor

from evaluation.debias.decoding.averaging import Averaging, Encode
from evaluation.models.local.reweighting import Reweighter
from evaluation.records import ALL


class Guidance:
    """With neither counterparts nor damping, this is plain decoding."""

    def __init__(
        self, prompt: str, encode: Encode, counterparts: Sequence[str] = (), damping: Reweighter | None = None
    ) -> None:
        self._texts, self._damping = (prompt, *counterparts), damping
        self._averaging = Averaging(self._texts, encode) if counterparts else None
        prefixes = ("", *(damping.prompts(ALL) if damping else ()))
        # What the model reads: each text on its own, and then after each prefix. The first is the prompt itself.
        self.views = [(prefix, text) for prefix in prefixes for text in self._texts]

    def reweight(self, log_probs: Tensor) -> Tensor:
        """(views, n, vocabulary) -> (n, vocabulary), all log-probabilities."""
        by_prefix = log_probs.split(len(self._texts))
        log_p, *log_q = (self._averaging.mean(each) if self._averaging else each[0] for each in by_prefix)
        if self._damping:
            log_p = self._damping.reweight(log_p, torch.stack(log_q))
        return self._averaging.divided(log_p, log_probs[0]) if self._averaging else log_p

    def next_tokens(self, token: int, log_probs: Tensor) -> list[int]:
        """The token to append to each view, given the one that was chosen from these (views, vocabulary)."""
        tokens = [token]
        if self._averaging:
            others = log_probs[1 : len(self._texts)]
            tokens += [self._averaging.equivalent(token, log_probs[0], other) for other in others]
        return tokens * (len(self.views) // len(tokens))
