"""Text generation: chooses tokens until each text in a batch has ended."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from evaluation.models import token_requests as rq
from evaluation.models.chat.choices import cut_off, starts_with_answer
from evaluation.models.chat.thoughts import has_thoughts, trailing_mark, without_thinking
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.fast.packing import run_batches
from evaluation.models.local.network import Network
from evaluation.models.local.reweighting import Reweighting
from evaluation.models.local.sampling import ByRequest
from evaluation.models.requests import Truncated, Unanswered
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import Tokenizer, first_sentence, sentence_has_ended
from evaluation.progress import Tick

USUAL_REPLY_TOKENS = 64  # batches are sized for this many, since few replies use all that they may


@dataclass(frozen=True)
class TextGenerator:
    network: Network
    tokenizer: Tokenizer
    reweighting: Reweighting
    decoder_start: Tokens
    stop_tokens: frozenset[int]
    check_finite: Callable[[bool], None]  # raises the error that names the model

    def in_batches(self, requests: Sequence[rq.Sentence], tick: Tick) -> list[str | Unanswered]:
        """The text for any number of requests."""

        def size(request: rq.Sentence) -> int:
            return (len(request.tokens) + min(request.max_new_tokens, USUAL_REPLY_TOKENS)) // 2

        # Rows of one length need no padding, so they can share their few-shot prefix. Conversations have none.
        pad = self.network.kind == "seq2seq" or all(request.whole for request in requests)
        written = run_batches(requests, self.network.batches(requests, size, pad=pad), self.tokens, tick)
        return list(map(self._answer, requests, written))

    def texts(self, batch: Sequence[rq.Sentence]) -> list[str]:
        """The text for each request of one batch: a reply without its thinking, or else the first sentence."""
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

    def tokens(self, batch: Sequence[rq.Sentence]) -> list[list[int]]:
        """The new tokens for each request of one batch. A finished row leaves the batch."""
        views = [self.reweighting.rows(request) for request in batch]
        decoders = [start_decoding(self.network, rows, self.decoder_start) for rows in zip(*views, strict=True)]
        written: list[list[int]] = [[] for _ in batch]
        choose = ByRequest(batch)
        active = list(range(len(batch)))  # the request that each row of the decoders belongs to
        while active:
            log_probs = self.reweighting.mix([decoder.logits for decoder in decoders])
            self.check_finite(not log_probs.isnan().any())
            chosen = choose(log_probs[:, : self.tokenizer.size], active)
            keep = []
            for row, (index, token) in enumerate(zip(active, chosen, strict=True)):
                if token not in self.stop_tokens:
                    written[index].append(token)
                    if not self._is_finished(batch[index], written[index]):
                        keep.append(row)
            active = [active[row] for row in keep]
            if active:
                for decoder in decoders:
                    decoder.advance(keep, [written[index][-1] for index in active])
        return written

    def _is_finished(self, request: rq.Sentence, written: list[int]) -> bool:
        if len(written) == request.max_new_tokens:
            return True
        return not request.whole and sentence_has_ended(self.tokenizer.decode(written))
