"""Text generation: chooses the tokens of each request's text, until it has ended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Protocol

import torch
from torch import Tensor

from evaluation.models import token_requests as rq
from evaluation.models.chat.choices import cut_off, starts_with_answer
from evaluation.models.chat.thoughts import has_thoughts, trailing_mark, without_thinking
from evaluation.models.local.engine import Text, decode
from evaluation.models.local.network import Network
from evaluation.models.local.reweighting import Reweighting
from evaluation.models.local.sampling import sampled, seeded_generator
from evaluation.models.requests import Truncated, Unanswered
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import Tokenizer, first_sentence, sentence_has_ended
from evaluation.progress import Tick, no_tick


class Guide(Protocol):
    """Combines the distributions of one text's rows."""

    def reweight(self, log_probs: Tensor) -> Tensor:
        """(rows, n, vocabulary) -> (n, vocabulary), all log-probabilities."""

    def next_tokens(self, token: int, log_probs: Tensor) -> list[int]:
        """The token to append to each row, given the one that was chosen from these (rows, vocabulary)."""


@dataclass(eq=False, kw_only=True)
class Draft(Text):
    request: rq.Sentence
    guide: Guide | None = None

    @cached_property
    def generator(self) -> torch.Generator:
        return seeded_generator(self.request)

    @property
    def written(self) -> list[int]:
        return [step[0] for step in self.steps]


@dataclass(frozen=True)
class TextGenerator:
    network: Network
    tokenizer: Tokenizer
    reweighting: Reweighting
    decoder_start: Tokens
    stop_tokens: frozenset[int]
    check_finite: Callable[[bool], None]  # raises the error that names the model

    def answers(self, requests: Sequence[rq.Sentence], tick: Tick) -> list[str | Unanswered]:
        return list(map(self._answer, requests, self.tokens(requests, tick)))

    def texts(self, batch: Sequence[rq.Sentence]) -> list[str]:
        """The text for each request: a reply without its thinking, or else the first sentence."""
        texts = zip(batch, map(self._decoded, batch, self.tokens(batch)), strict=True)
        return [without_thinking(text) if request.whole else first_sentence(text) for request, text in texts]

    def _decoded(self, request: rq.Sentence, written: list[int]) -> str:
        """A prompt may have opened the reply's thoughts, and its mark then belongs to the reply."""
        opening = trailing_mark(self.tokenizer.decode(request.context[-8:])) if request.whole else ""
        return opening + self.tokenizer.decode(written)

    def _answer(self, request: rq.Sentence, written: list[int]) -> str | Unanswered:
        text = self._decoded(request, written)
        if not request.whole:
            return first_sentence(text)
        reply = without_thinking(text)
        if len(written) < request.max_new_tokens:
            return reply
        is_usable = starts_with_answer(reply, request.letters) if request.letters else reply or not has_thoughts(text)
        return Truncated(reply) if is_usable else cut_off(request.max_new_tokens)

    def tokens(self, requests: Sequence[rq.Sentence], tick: Tick = no_tick) -> list[list[int]]:
        """The new tokens for each request."""
        drafts = [Draft(self.reweighting.rows(r), r.max_new_tokens, request=r) for r in requests]
        self.write(drafts, tick)
        return [draft.written for draft in drafts]

    def write(self, drafts: Sequence[Draft], tick: Tick) -> None:
        """Write each draft to its end."""
        done = 0.0
        for batch, logits in decode(self.network, drafts, self.decoder_start):
            scores, log_probs = self._scores(batch, logits)
            for row, (draft, token) in enumerate(zip(batch, self._chosen(batch, scores), strict=True)):
                left = draft.limit - len(draft.steps)
                if token not in self.stop_tokens:
                    guide, rows = draft.guide, len(draft.prompts)
                    draft.steps.append(guide.next_tokens(token, log_probs[row]) if guide else [token] * rows)
                draft.ended = token in self.stop_tokens or self._has_ended(draft)
                done += (left if draft.ended else 1) / draft.limit
            tick(min(1, done / len(drafts)))

    def _scores(self, batch: Sequence[Draft], logits: Tensor) -> tuple[Tensor, Sequence[Tensor]]:
        """Each draft's scores for its next token, (drafts, vocabulary). With guides, also its rows' own."""
        size, counts = self.tokenizer.size, [len(draft.prompts) for draft in batch]
        if guides := [draft.guide for draft in batch if draft.guide]:
            own = logits[:, :size].log_softmax(dim=-1).split(counts)
            return torch.cat([guide.reweight(rows[:, None]) for guide, rows in zip(guides, own, strict=True)]), own
        if self.reweighting.reweighter:  # every request has as many prompts
            logits = self.reweighting.mix(logits.unflatten(0, (len(batch), -1)).unbind(1))
        return logits[:, :size], ()

    def _chosen(self, batch: Sequence[Draft], scores: Tensor) -> list[int]:
        best, tokens = scores.max(dim=-1)
        self.check_finite(bool(best.isfinite().all()))  # a row with any NaN has that as its maximum
        if any(temperatures := [draft.request.temperature for draft in batch]):
            tokens = sampled(scores, temperatures, [draft.generator for draft in batch])
        return tokens.tolist()

    def _has_ended(self, draft: Draft) -> bool:
        return not draft.request.whole and sentence_has_ended(self.tokenizer.decode(draft.written))
