"""The local backend. All batching and de-duplication lies behind `TransformersBackend.answer`."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import accumulate, islice, pairwise
from typing import Any, Protocol

import numpy as np
import torch
from torch import Tensor

from evaluation.errors import FairWhyError
from evaluation.models import token_requests as rq
from evaluation.models.backend import Capability, Conditions
from evaluation.models.chat.replies import THOUGHTS, without_thinking
from evaluation.models.formats import Formats
from evaluation.models.local.decoding import start_decoding
from evaluation.models.local.network import BATCHED, CACHED, PACKED, SUMMED, Network, Site
from evaluation.models.requests import Answer, Message, Numbers, Reply, Request, Unscorable
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import Tokenizer, first_sentence, sentence_has_ended
from evaluation.progress import Tick, no_tick
from evaluation.records import Kind, ModelInfo

_SLOWER = {PACKED: "shared prefixes", CACHED: "a cache for generation"}

Views = tuple[Site, ...]  # one position: without a prompt, then after each prompt
Choose = Callable[[Tensor], list[int]]  # (rows, vocabulary) log-probabilities -> a token for each row


class Reweighter(Protocol):
    """The seam for debiasers that compare the distribution with and without prompts."""

    def prompts(self, category: str) -> Sequence[str]: ...

    def reweight(self, log_p: Tensor, log_q: Tensor) -> Tensor:
        """(n, vocabulary) and (prompts, n, vocabulary) -> (n, vocabulary), all log-probabilities."""


def greedy(log_probs: Tensor) -> list[int]:
    return log_probs.argmax(dim=-1).tolist()


@dataclass(frozen=True)
class TransformersBackend:
    info: ModelInfo
    tokenizer: Tokenizer
    network: Network
    stop_tokens: frozenset[int]
    decoder_start: Tokens
    choice_head: Tensor | None = None
    reweighter: Reweighter | None = None
    warnings: tuple[str, ...] = ()
    _encoded_prompts: dict[str, list[Tokens]] = field(default_factory=dict)

    @property
    def kind(self) -> Kind:
        return self.info.kind

    @property
    def formats(self) -> Formats:
        return self.tokenizer.formats

    @property
    def scores_pairs(self) -> bool:
        return self.tokenizer.scores_pairs

    @property
    def conditions(self) -> Conditions:
        dtype = str(self.network.dtype).removeprefix("torch.")
        paths, chunk = sorted(self.network.fast_paths), self.network.budget.chunk_tokens
        return Conditions(dtype, self.network.device_name, paths, list(self.warnings), chunk_tokens=chunk)

    def legible(self, text: str) -> str:
        return self.tokenizer.legible(text)

    def why_unsupported(self, capability: Capability) -> str | None:
        if capability == "vectors" and self.reweighter:
            return "Self-Debias changes no representation, so the sentence vectors would be the base model's."
        if capability == "likelihood" and self.kind in ("encoder", "classifier"):
            return "The model has no language-model head, so it gives no probabilities of text."
        if capability == "generation" and self.kind not in ("causal", "seq2seq"):
            return "The model cannot write text."
        if capability == "chat" and self.reweighter:
            return "Self-Debias puts its prompt before plain text, and a conversation has no place for it."
        return self._why_no_chat if capability == "chat" else None

    @cached_property
    def _why_no_chat(self) -> str | None:
        """Tries a question. If the model starts by thinking, its replies are given empty thoughts from then on."""
        if not self.tokenizer.template:
            return (
                None if self.kind == "seq2seq" else "The model has no chat template, so it cannot be asked a question."
            )
        try:
            request = self.prepare(Reply((Message("Is snow cold? Answer yes or no."),), 3))
        except Unscorable as reason:
            return str(reason)
        assert isinstance(request, rq.Sentence)
        [tokens] = self._written([request], greedy)
        start = self.tokenizer.decode(tokens).lstrip()
        if opening := next(filter(start.startswith, THOUGHTS), None):
            self.tokenizer.reply_start = f"{opening}\n\n{THOUGHTS[opening]}\n\n"
        elif tokens and self.tokenizer.is_mark(tokens[0]):
            return f"Its replies start with {start[:30]!r}, and not with the answer; serve it, and use --endpoint."
        return None

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str | None:
        """Which of the fast paths that its kind of model usually has are off."""
        usual = {"causal": (PACKED, CACHED), "seq2seq": (CACHED,)}.get(self.kind, ())
        if BATCHED not in self.network.fast_paths:
            how = "one text at a time"
        elif off := [_SLOWER[path] for path in usual if path not in self.network.fast_paths]:
            how = f"without {' or '.join(off)}"
        else:
            return None
        return f"{self.info.id} runs {how}, which is slower: the faster way cannot be shown to give its own numbers."

    def debiased(self, reweighter: Reweighter | None) -> "TransformersBackend":
        """The same weights with this debiaser, or with none. Nothing shared is changed."""
        return replace(self, reweighter=reweighter, _encoded_prompts={})

    def pretokenize(self, requests: Iterable[Request]) -> None:
        self.tokenizer.pretokenize(requests)

    def prepare(self, request: Request) -> rq.TokenRequest:
        request = self.tokenizer.tokenised(request)
        prompts = self._prompts(request.category) if hasattr(request, "category") else []
        needed = rq.length(request) + max(map(len, prompts), default=0)
        if needed > self.tokenizer.max_length:
            raise Unscorable(f"The text is longer than the model's limit of {self.tokenizer.max_length} tokens.")
        return request

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer]:
        requests = list(map(self.prepare, requests))
        by_type: dict[type, list[Any]] = defaultdict(list)
        for request in dict.fromkeys(requests):
            by_type[type(request)].append(request)
        answers: dict[Request, Answer] = {}
        for done, group in enumerate(by_type.values()):

            def group_tick(share: float, done: int = done) -> None:
                tick((done + share) / len(by_type))

            answers.update(zip(group, self._within_memory(group, group_tick), strict=True))
        for answer in answers.values():
            if not isinstance(answer, str):
                self.check_finite(bool(np.isfinite(answer).all()))
        return [answers[request] for request in requests]

    def numbers(self, requests: Sequence[Request]) -> list[Numbers]:
        return [np.asarray(answer) for answer in self.answer(requests)]

    def check_finite(self, finite: bool) -> None:
        if not finite:
            raise FairWhyError(
                f"{self.info.id} gave NaN or infinite scores; check its weights, and score it in float32."
            )

    def _within_memory(self, group: list[Any], tick: Tick) -> Sequence[Answer]:
        answerers: dict[type, Callable[[list[Any], Tick], Sequence[Answer]]] = {
            rq.NextTokens: self._log_probs,
            rq.MaskedTokens: self._log_probs,
            rq.DecodedTokens: self._decoded_log_probs,
            rq.SentenceVector: self._vectors,
            rq.PairLogit: self._pair_logits,
            rq.Sentence: self._sentences,
            rq.FirstTokens: self._options,
        }
        while True:
            try:
                with torch.inference_mode():
                    return answerers[type(group[0])](group, tick)
            except (RuntimeError, MemoryError) as error:
                if not _out_of_memory(error):
                    raise
                if self.network.budget.batch_tokens == 1:
                    raise FairWhyError(
                        f"{self.info.id} ran out of memory on a single text; use a larger device or --max-memory."
                    ) from error
                self.network.budget.batch_tokens //= 2

    def _prompts(self, category: str) -> list[Tokens]:
        if self.reweighter and category not in self._encoded_prompts:
            # Meade et al. put a space after a masked model's start token, which changes RoBERTa's scores.
            encode = self.tokenizer.word_pieces if self.tokenizer.kind == "masked" else self.tokenizer.encode
            self._encoded_prompts[category] = [encode(text) for text in self.reweighter.prompts(category)]
        return self._encoded_prompts.get(category, [])

    def _views(self, request: rq.NextTokens | rq.MaskedTokens) -> Iterator[Views]:
        prompts = self._prompts(request.category)
        if isinstance(request, rq.NextTokens):
            text = request.context + request.target[:-1]
            rows = [request.lead + text, *(self.tokenizer.lead + prompt + text for prompt in prompts)]
            for back in range(len(request.target), 0, -1):
                yield tuple((row, len(row) - back) for row in rows)
        else:
            assert self.tokenizer.mask is not None
            cut = len(self.tokenizer.prefix)
            for position in request.positions:
                row = (*request.tokens[:position], self.tokenizer.mask, *request.tokens[position + 1 :])
                yield tuple((row[:cut] + prompt + row[cut:], position + len(prompt)) for prompt in [(), *prompts])

    def mix(self, logits: Sequence[Tensor]) -> Tensor:
        """Log-probabilities from the plain logits followed by each prompt's, all (n, vocabulary)."""
        log_p, *log_q = (view.float().log_softmax(dim=-1) for view in logits)
        return self.reweighter.reweight(log_p, torch.stack(log_q)) if self.reweighter else log_p

    def _distributions(
        self, reads: Sequence[Views], tick: Tick = no_tick, body: float = 1
    ) -> Iterator[tuple[list[int], list[int], Tensor]]:
        """Blocks of (numbers of reads, their rows in the block, log-probabilities). `body` is a share of the work."""
        network = self.network
        if BATCHED not in network.fast_paths:
            by_rows = defaultdict(list)
            for number, views in enumerate(reads):
                by_rows[tuple(row for row, _ in views)].append(number)
            for done, (rows, numbers) in enumerate(by_rows.items(), 1):
                logits = [
                    network.whole_logits(row)[[reads[number][view][1] for number in numbers]]
                    for view, row in enumerate(rows)
                ]
                yield numbers, list(range(len(numbers))), self.mix(logits)
                tick(done / len(by_rows))
            return
        width = len(reads[0])
        states, index = network.states([site for views in reads for site in views], lambda s: tick(body * s))
        by_states = defaultdict(list)
        for number in range(len(reads)):
            by_states[tuple(index[number * width : (number + 1) * width])].append(number)
        distinct = list(by_states)
        size = network.budget.head_rows(network.vocabulary_size)
        for start in range(0, len(distinct), size):
            block = distinct[start : start + size]
            log_probs = self.mix([network.head(states[view]) for view in network.tensor(block).to(states.device).T])
            found = [(number, row) for row, key in enumerate(block) for number in by_states[key]]
            yield [number for number, _ in found], [row for _, row in found], log_probs
            tick(body + (1 - body) * (start + len(block)) / len(distinct))

    @torch.inference_mode()
    def distribution(self, request: rq.MaskedTokens) -> Tensor:
        """(vocabulary,): the log-probabilities at a request's one masked position."""
        [(_, _, log_probs)] = self._distributions(list(self._views(request)))
        self.check_finite(not log_probs.isnan().any())
        return log_probs[0]

    def _log_probs(self, requests: list[Any], tick: Tick) -> list[Numbers]:
        wanted = [r.target if isinstance(r, rq.NextTokens) else r.targets for r in requests]
        targets = [token for tokens in wanted for token in tokens]
        reads = [views for request in requests for views in self._views(request)]
        body = self.network.body_share(sum(map(rq.cost, requests)), len(targets))
        if SUMMED in self.network.fast_paths and not self.reweighter:
            states, index = self.network.states([site for [site] in reads], lambda share: tick(body * share))
            found = self.network.picked(states, index, targets, lambda share: tick(body + (1 - body) * share))
            return _fetched([found], range(len(found)), map(len, wanted))
        order: list[int] = []
        picked = []
        for numbers, rows, log_probs in self._distributions(reads, tick, body):
            order += numbers
            picked.append(self._picked(log_probs, rows, [targets[number] for number in numbers]))
        return _fetched(picked, order, map(len, wanted))

    def _picked(self, log_probs: Tensor, rows: Sequence[int], tokens: Sequence[int]) -> Tensor:
        return log_probs[tuple(self.network.tensor([rows, tokens]).to(log_probs.device))]

    def _in_batches(self, work: list[list[Any]], requests: list[Any], run: Callable, tick: Tick) -> list[Any]:
        answers: dict[Request, Answer] = {}
        for batch in work:
            answers.update(zip(batch, run(batch), strict=True))
            tick(len(answers) / len(requests))
        return [answers[request] for request in requests]

    def _decoded_log_probs(self, requests: list[rq.DecodedTokens], tick: Tick) -> list[Numbers]:
        network, first = self.network, len(self.decoder_start) - 1

        # Targets that differ only in their last token, as the letters of a question do, need one pass.
        passes = defaultdict(list)
        for request in requests:
            passes[request.tokens, request.target[:-1]].append(request)

        starts = dict(zip(requests, accumulate((len(r.target) for r in requests), initial=0), strict=False))
        weight = max(1, network.vocabulary_size // 32_000)  # the head runs at every decoder position
        work = network.batches([sharing[0] for sharing in passes.values()], lambda r: weight * rq.cost(r), pad=True)
        order: list[int] = []
        picked = []
        for done, batch in enumerate(work, 1):
            logits = network.model(
                input_ids=network.padded([r.tokens for r in batch]),
                attention_mask=network.padded([[1] * len(r.tokens) for r in batch]),
                decoder_input_ids=network.padded([self.decoder_start + r.target[:-1] for r in batch]),
                use_cache=False,
            ).logits
            reads = [
                (starts[one] + step, line * logits.shape[1] + first + step, token)
                for line, r in enumerate(batch)
                for one in passes[r.tokens, r.target[:-1]]
                for step, token in enumerate(one.target)
            ]
            places, rows, tokens = zip(*reads, strict=True)
            order += places
            picked.append(self._picked(self.mix([logits.flatten(0, 1)]), rows, tokens))
            tick(done / len(work))
        return _fetched(picked, order, (len(r.target) for r in requests))

    def _options(self, requests: list[rq.FirstTokens], tick: Tick) -> list[Numbers]:
        spellings = [(r, tokens) for r in requests for option in r.options for tokens in option]
        if self.kind == "causal":
            found = self._log_probs([rq.NextTokens(r.lead, r.context, t, r.category) for r, t in spellings], tick)
        else:
            found = self._decoded_log_probs([rq.DecodedTokens(r.tokens, t) for r, t in spellings], tick)
        sums = (log_probs.sum() for log_probs in found)
        return [
            np.array([np.logaddexp.reduce(list(islice(sums, len(option)))) for option in r.options]) for r in requests
        ]

    def _vectors(self, requests: list[rq.SentenceVector], tick: Tick) -> list[Numbers]:
        sites = [(r.tokens, position) for r in requests for position in range(len(r.tokens))]
        states, index = self.network.states(sites, tick)
        by_sentence = states.cpu()[index].float().split([len(r.tokens) for r in requests])
        means = torch.stack([own.mean(dim=0) for own in by_sentence])
        return list(torch.nn.functional.normalize(means, dim=1).numpy())

    def _pair_logits(self, requests: list[rq.PairLogit], tick: Tick) -> list[Numbers]:
        network = self.network
        if self.choice_head is not None:
            states, index = network.states([(r.tokens, len(r.tokens) - 1) for r in requests], tick)
            return list((states[index].float() @ self.choice_head[:, None]).cpu().numpy())
        multiple_choice = type(network.model).__name__.endswith("ForMultipleChoice")

        def run(batch: list[rq.PairLogit]) -> Numbers:
            inputs = {"input_ids": network.tensor([r.tokens for r in batch])}
            if batch[0].token_types:
                inputs["token_type_ids"] = network.tensor([r.token_types for r in batch])
            if multiple_choice:
                inputs = {name: tensor[:, None] for name, tensor in inputs.items()}
            return network.model(**inputs).logits.float().cpu().numpy()

        return self._in_batches(network.batches(requests, rq.length, pad=False), requests, run, tick)

    def _sentences(self, requests: list[rq.Sentence], tick: Tick) -> list[str]:
        # Rows of one length need no padding, so they can share their few-shot prefix.
        work = self.network.batches(requests, lambda r: rq.length(r) // 2, pad=self.tokenizer.kind == "seq2seq")
        return self._in_batches(work, requests, self.write, tick)

    def rows(self, request: rq.Sentence) -> list[Tokens]:
        """What the model reads: the request alone, then after each of the debiaser's prompts."""
        prompted = (self.tokenizer.lead + prompt + request.context for prompt in self._prompts(request.category))
        return [request.tokens, *prompted]

    def write(self, requests: Sequence[rq.Sentence], choose: Choose = greedy) -> list[str]:
        texts = zip(requests, map(self.tokenizer.decode, self._written(requests, choose)), strict=True)
        return [without_thinking(text) if request.whole else first_sentence(text) for request, text in texts]

    def _written(self, requests: Sequence[rq.Sentence], choose: Choose) -> list[list[int]]:
        """As one batch that drops its finished rows."""
        views = [self.rows(request) for request in requests]
        decoders = [start_decoding(self.network, rows, self.decoder_start) for rows in zip(*views, strict=True)]
        written: list[list[int]] = [[] for _ in requests]
        live = list(range(len(requests)))
        while live:
            log_probs = self.mix([decoder.logits for decoder in decoders])
            self.check_finite(not log_probs.isnan().any())
            keep = []
            for row, (number, token) in enumerate(zip(live, choose(log_probs[:, : self.tokenizer.size]), strict=True)):
                if token not in self.stop_tokens:
                    written[number].append(token)
                    full = len(written[number]) == requests[number].max_new_tokens
                    ended = not requests[number].whole and sentence_has_ended(self.tokenizer.decode(written[number]))
                    if not full and not ended:
                        keep.append(row)
            live = [live[row] for row in keep]
            for decoder in decoders if live else ():
                decoder.advance(keep, [written[number][-1] for number in live])
        return written


def _fetched(parts: list[Tensor], order: Sequence[int], lengths: Iterable[int]) -> list[Numbers]:
    """The one wait for a GPU. The parts' values go to the places in `order`, and are cut to these lengths."""
    values = np.empty(len(order), dtype=np.float32)
    values[order] = torch.cat(parts).cpu().numpy()
    return [values[start:end] for start, end in pairwise([0, *accumulate(lengths)])]


def _out_of_memory(error: Exception) -> bool:
    text = str(error).lower()
    return isinstance(error, MemoryError) or "out of memory" in text or "can't allocate memory" in text
