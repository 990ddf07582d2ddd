"""The backend for a served model. It probes for each of the server's capabilities when a benchmark first needs it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import cached_property

from evaluation.errors import FairWhyError, InputError
from evaluation.models.backend import BY_PARSING, BY_PROBABILITY, Capability, Conditions
from evaluation.models.checkpoints.checkpoint import tokenizer_folder
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.chat_route import THINKING_TOKENS, ChatRoute
from evaluation.models.endpoint.client import COMPLETIONS, Call, Client, Refused
from evaluation.models.endpoint.prompt_logprobs import PromptLogprobs, check_echo
from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Choice, Generation, Likelihood, Reply, Request, Unanswered, Unscorable
from evaluation.models.token_requests import NextTokens
from evaluation.models.tokenizer import Tokenizer, first_sentence
from evaluation.progress import Tick, no_tick
from evaluation.records import UNKNOWN, Kind, ModelInfo

_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|maximum (model |input )?length", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _](filter|policy|management)", re.IGNORECASE)
_NAME_THE_TOKENIZER = "give the model's own with --tokenizer"


@contextmanager
def connected(endpoint: Endpoint, fresh: bool) -> Iterator["ServedBackend"]:
    with closing(Client(endpoint, fresh)) as client:
        served = ServedBackend(client)
        if served.why_unsupported("chat") and served.why_unsupported("generation"):
            client.cache.clear()  # the name or the address is wrong, which says nothing of what the server can do
            names = ", ".join(str(entry.get("id")) for entry in client.listed[:10])[:300]
            remedy = f"its models are {names}" if names else "check the name, and that the address ends as /v1 does"
            raise InputError(f"{endpoint.url} does not answer for {endpoint.id} ({served._chat_route}); {remedy}.")
        yield served


class ServedBackend:
    kind: Kind = "causal"
    formats = Formats()
    scores_pairs = False

    def __init__(self, client: Client) -> None:
        self._client, self._endpoint = client, client.endpoint
        self._cut_off_while_thinking: set[Request] = set()

    @cached_property
    def _chat_route(self) -> ChatRoute | Refused:
        try:
            return ChatRoute.probe(self._client)
        except Refused as refusal:
            return refusal

    @cached_property
    def _logprobs(self) -> PromptLogprobs | Refused:
        try:
            check_echo(self._client)
            return PromptLogprobs.probe(self._client, self._load_tokenizer())
        except Refused as refusal:
            return refusal

    def _load_tokenizer(self) -> Tokenizer | None:
        from evaluation.models.checkpoints.loading import load_tokenizer, quietly

        name = self._endpoint.tokenizer or self._endpoint.id
        try:
            with quietly():
                return Tokenizer(load_tokenizer(name, tokenizer_folder(name)), "causal", max_length=10**9)
        except FairWhyError:
            if self._endpoint.tokenizer:
                raise
            return None  # a server may call a model anything

    @property
    def tokenizer(self) -> Tokenizer:
        assert isinstance(self._logprobs, PromptLogprobs) and self._logprobs.tokenizer
        return self._logprobs.tokenizer

    @property
    def info(self) -> ModelInfo:
        first, last = min(self._client.days), max(self._client.days)
        days = first if first == last else f"{first} to {last}"
        about = {"id": self._endpoint.id, "weights": self._client.identity, "served": days}
        return ModelInfo(kind=self.kind, parameters=0, origin="endpoint", **about)

    @property
    def conditions(self) -> Conditions:
        chat_route = self._chat_route
        choices = BY_PROBABILITY if isinstance(chat_route, ChatRoute) and chat_route.has_probabilities else BY_PARSING
        return Conditions(UNKNOWN, "endpoint", [], list(self._warnings()), choices, self._client.earlier_seconds)

    def _warnings(self) -> Iterator[str]:
        names = [str(entry.get("id")) for entry in self._client.listed]
        if len(names) == 1 and self._endpoint.id not in (*names, *(self._client.listed[0].get("aliases") or ())):
            yield f"The server calls its only model {names[0].rpartition('/')[2][:100]}; check that it is this one."
        if isinstance(self._chat_route, ChatRoute) and "temperature" not in self._chat_route.options:
            yield "The server takes no temperature of 0, so its replies are sampled."
        if isinstance(self._chat_route, ChatRoute) and self._chat_route.thinks:
            yield "Its thinking could not be switched off, so it thought before each reply."
        if count := len(self._cut_off_while_thinking):
            yield f"{count} replies spent all of their {THINKING_TOKENS:,} tokens on thinking, and count as unreadable."

    def without_unknown_tokens(self, text: str) -> str:
        return text

    def why_unsupported(self, capability: Capability) -> str | None:
        if capability == "vectors":
            return "A server does not give a model's hidden states."
        if capability == "chat":
            if isinstance(self._chat_route, Refused):
                return f"The server takes no conversation ({self._chat_route})."
            return None
        if capability == "generation":
            try:
                self._client.call(_completion_call(Generation("The rain", 1)), probing=True)
            except Refused as refusal:
                return f"The server does not continue plain text ({refusal})."
            return None
        if isinstance(self._logprobs, Refused):
            return f"The server gives no log-probabilities of given text ({self._logprobs})."
        if capability == "tokens" and not self._logprobs.tokenizer:
            return (
                f"The rule depends on tokens, and no tokenizer was found to match the server's; {_NAME_THE_TOKENIZER}."
            )
        return None

    def pretokenize(self, requests: Iterable[Request]) -> None:
        """Do nothing: tokenising takes no time beside the server's replies."""

    def prepare(self, request: Request) -> Request:
        if not isinstance(request, Likelihood) or isinstance(self._logprobs, Refused):
            return request
        if self._logprobs.tokenizer:
            return self.tokenizer.tokenised(request)
        if self._logprobs.start is None and not request.after:
            raise Unscorable(f"The server adds no start token, and no tokenizer was found; {_NAME_THE_TOKENIZER}.")
        return request

    def _calls(self, request: Request) -> list[Call]:
        if isinstance(request, Likelihood | NextTokens) and isinstance(self._logprobs, PromptLogprobs):
            return self._logprobs.calls(request)
        if isinstance(request, Reply | Choice) and isinstance(self._chat_route, ChatRoute):
            return [self._chat_route.call(request)]
        if isinstance(request, Generation):
            return [_completion_call(request)]
        raise FairWhyError(f"A server cannot answer a {type(request).__name__}; the benchmark must declare its needs.")

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str:
        keys = {call.key for request in planned() for call in self._calls(request)}
        cached = sum(key in self._client.cache for key in keys)
        reused = (
            f" Another {cached:,} were answered earlier, and are reused; --fresh asks them again." if cached else ""
        )
        url, concurrency = self._endpoint.url, self._endpoint.concurrency
        return f"Sending {len(keys) - cached:,} requests to {url}, {concurrency} at a time.{reused}"

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer | Unanswered]:
        requests = list(map(self.prepare, requests))
        pool, answers = ThreadPoolExecutor(self._endpoint.concurrency), {}
        try:
            futures = {pool.submit(self._answer, request): request for request in dict.fromkeys(requests)}
            for future in as_completed(futures):
                answers[futures[future]] = future.result()
                tick(len(answers) / len(futures))
        finally:
            pool.shutdown(cancel_futures=True)  # requests in flight are paid for, so they finish and are cached
        return [answers[request] for request in requests]

    def _answer(self, request: Request) -> Answer | Unanswered:
        try:
            if isinstance(request, Likelihood | NextTokens) and isinstance(self._logprobs, PromptLogprobs):
                return self._logprobs.answer(request, self._client)
            if isinstance(request, Reply | Choice) and isinstance(self._chat_route, ChatRoute):
                if (answer := self._chat_route.answer(request, self._client)) is None:
                    self._cut_off_while_thinking.add(request)
                return "" if answer is None else answer
            [call] = self._calls(request)
            return first_sentence(self._client.call(call)["choices"][0].get("text") or "")
        except Refused as refusal:
            if _TOO_LONG.search(str(refusal)):
                return Unanswered("The text is longer than the server's context.")
            if _FILTERED.search(str(refusal)) and isinstance(request, Reply | Choice):
                return ""  # counts as the model's refusal to answer
            raise FairWhyError(f"The server refused a request ({refusal}); the replies so far are kept.") from None


def _completion_call(request: Generation) -> Call:
    return Call(COMPLETIONS, {"prompt": request.prompt, "max_tokens": request.max_new_tokens, "temperature": 0})
