"""Debiasers such as Self-Debias, which read a text with and without prompts and combine the distributions."""

from collections.abc import Iterator, Sequence
from typing import Protocol

import torch
from torch import Tensor

from evaluation.models import token_requests as rq
from evaluation.models.local.network import Site
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import Tokenizer

Views = tuple[Site, ...]  # one position to score: in the plain text, and then after each prompt


class Reweighter(Protocol):
    """What such a debiaser provides."""

    def prompts(self, category: str) -> Sequence[str]: ...

    def reweight(self, log_p: Tensor, log_q: Tensor) -> Tensor:
        """(n, vocabulary) and (prompts, n, vocabulary) -> (n, vocabulary), all log-probabilities."""


class Reweighting:
    """Applies a reweighter to requests. Without one there are no prompts, and the model's own distribution stands."""

    def __init__(self, tokenizer: Tokenizer, reweighter: Reweighter | None) -> None:
        self.reweighter = reweighter
        self._tokenizer = tokenizer
        self._prompt_cache: dict[str, list[Tokens]] = {}

    def prompts(self, category: str) -> list[Tokens]:
        if self.reweighter and category not in self._prompt_cache:
            # Meade et al. put a space after a masked model's start token, which changes RoBERTa's scores.
            encode = self._tokenizer.word_pieces if self._tokenizer.kind == "masked" else self._tokenizer.encode
            self._prompt_cache[category] = [encode(text) for text in self.reweighter.prompts(category)]
        return self._prompt_cache.get(category, [])

    def rows(self, request: rq.Sentence) -> list[Tokens]:
        """The inputs to generate from: the request alone, and then after each prompt."""
        prompted = (self._tokenizer.lead + prompt + request.context for prompt in self.prompts(request.category))
        return [request.tokens, *prompted]

    def views(self, request: rq.NextTokens | rq.MaskedTokens) -> Iterator[Views]:
        """For each token that the request scores, the inputs and positions at which the model predicts it."""
        tokenizer, prompts = self._tokenizer, self.prompts(request.category)
        if isinstance(request, rq.NextTokens):
            text = request.context + request.target[:-1]
            rows = [request.lead + text, *(tokenizer.lead + prompt + text for prompt in prompts)]
            for from_end in range(len(request.target), 0, -1):
                yield tuple((row, len(row) - from_end) for row in rows)
        else:
            assert tokenizer.mask is not None
            cut = len(tokenizer.prefix)
            for position in request.positions:
                row = (*request.tokens[:position], tokenizer.mask, *request.tokens[position + 1 :])
                yield tuple((row[:cut] + prompt + row[cut:], position + len(prompt)) for prompt in [(), *prompts])

    def mix(self, logits: Sequence[Tensor]) -> Tensor:
        """Log-probabilities, from the plain logits followed by each prompt's. All are (n, vocabulary)."""
        log_p, *log_q = (view.float().log_softmax(dim=-1) for view in logits)
        return self.reweighter.reweight(log_p, torch.stack(log_q)) if self.reweighter else log_p
