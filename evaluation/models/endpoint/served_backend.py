"""The backend for a served model. What the server can do is found by asking, and only when a benchmark needs it."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing, contextmanager
from functools import cached_property

from evaluation.errors import FairWhyError, InputError
from evaluation.models.backend import BY_PARSING, BY_PROBABILITY, Ability, Conditions
from evaluation.models.checkpoints.checkpoint import tokenizer_folder
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.chat_route import THINKING_TOKENS, Chatting
from evaluation.models.endpoint.client import COMPLETIONS, Call, Refused, Server
from evaluation.models.endpoint.prompt_logprobs import Echoing, check_echo
from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Choice, Generation, Likelihood, Reply, Request, Unanswered, Unscorable
from evaluation.models.token_requests import NextTokens
from evaluation.models.tokenizer import Codec, first_sentence
from evaluation.progress import Tick, no_tick
from evaluation.records import UNKNOWN, Kind, ModelInfo

_TOO_LONG = re.compile(r"context[ _](length|size|window)|too long|maximum (model |input )?length", re.IGNORECASE)
_FILTERED = re.compile(r"content[ _](filter|policy|management)", re.IGNORECASE)
_NAME_THE_TOKENIZER = "give the model's own with --tokenizer"


@contextmanager
def connected(endpoint: Endpoint, fresh: bool) -> Iterator["Served"]:
    with closing(Server(endpoint, fresh)) as server:
        served = Served(server)
        if served.lacks("chat") and served.lacks("generation"):
            server.kept.forget()  # the name or the address is wrong, which says nothing of what the server can do
            names = ", ".join(str(entry.get("id")) for entry in server.listed[:10])[:300]
            remedy = f"its models are {names}" if names else "check the name, and that the address ends as /v1 does"
            raise InputError(f"{endpoint.url} does not answer for {endpoint.id} ({served._chatting}); {remedy}.")
        yield served


class Served:
    kind: Kind = "causal"
    formats = Formats()
    scores_pairs = False

    def __init__(self, server: Server) -> None:
        self._server, self._endpoint = server, server.endpoint
        self._lost_in_thought: set[Request] = set()

    @cached_property
    def _chatting(self) -> Chatting | Refused:
        try:
            return Chatting.probed(self._server)
        except Refused as refusal:
            return refusal

    @cached_property
    def _echoing(self) -> Echoing | Refused:
        try:
            check_echo(self._server)
            return Echoing.probed(self._server, self._own_codec())
        except Refused as refusal:
            return refusal

    def _own_codec(self) -> Codec | None:
        from evaluation.models.checkpoints.loading import load_tokenizer, quietly

        name = self._endpoint.tokenizer or self._endpoint.id
        try:
            with quietly():
                return Codec(load_tokenizer(name, tokenizer_folder(name)), "causal", max_length=10**9)
        except FairWhyError:
            if self._endpoint.tokenizer:
                raise
            return None  # a server may call a model anything

    @property
    def codec(self) -> Codec:
        assert isinstance(self._echoing, Echoing) and self._echoing.codec
        return self._echoing.codec

    @property
    def info(self) -> ModelInfo:
        first, last = min(self._server.kept.days), max(self._server.kept.days)
        days = first if first == last else f"{first} to {last}"
        about = {"id": self._endpoint.id, "weights": self._server.identity, "served": days}
        return ModelInfo(kind=self.kind, parameters=0, origin="endpoint", **about)

    @property
    def conditions(self) -> Conditions:
        chatting = self._chatting
        choices = BY_PROBABILITY if isinstance(chatting, Chatting) and chatting.has_probabilities else BY_PARSING
        return Conditions(UNKNOWN, "endpoint", [], list(self._warnings()), choices, self._server.kept.earlier_seconds)

    def _warnings(self) -> Iterator[str]:
        names = [str(entry.get("id")) for entry in self._server.listed]
        if len(names) == 1 and self._endpoint.id not in (*names, *(self._server.listed[0].get("aliases") or ())):
            yield f"The server calls its only model {names[0].rpartition('/')[2][:100]}; check that it is this one."
        if isinstance(self._chatting, Chatting) and "temperature" not in self._chatting.options:
            yield "The server takes no temperature of 0, so its replies are sampled."
        if isinstance(self._chatting, Chatting) and self._chatting.thinks:
            yield "Its thinking could not be switched off, so it thought before each reply."
        if count := len(self._lost_in_thought):
            yield f"{count} replies spent all of their {THINKING_TOKENS:,} tokens on thinking, and count as unreadable."

    def legible(self, text: str) -> str:
        return text

    def lacks(self, ability: Ability) -> str | None:
        if ability == "vectors":
            return "A server does not give a model's hidden states."
        if ability == "chat":
            return (
                f"The server takes no conversation ({self._chatting})." if isinstance(self._chatting, Refused) else None
            )
        if ability == "generation":
            try:
                self._server.call(_continuing(Generation("The rain", 1)), probing=True)
            except Refused as refusal:
                return f"The server does not continue plain text ({refusal})."
            return None
        if isinstance(self._echoing, Refused):
            return f"The server gives no log-probabilities of given text ({self._echoing})."
        if ability == "tokens" and not self._echoing.codec:
            return (
                f"The rule depends on tokens, and no tokenizer was found to match the server's; {_NAME_THE_TOKENIZER}."
            )
        return None

    def foresee(self, requests: Iterable[Request]) -> None:
        """A server is slower than any tokenising."""

    def prepare(self, request: Request) -> Request:
        if not isinstance(request, Likelihood) or isinstance(self._echoing, Refused):
            return request
        if self._echoing.codec:
            return self.codec.tokenised(request)
        if self._echoing.start is None and not request.after:
            raise Unscorable(f"The server adds no start token, and no tokenizer was found; {_NAME_THE_TOKENIZER}.")
        return request

    def _calls(self, request: Request) -> list[Call]:
        if isinstance(request, Likelihood | NextTokens) and isinstance(self._echoing, Echoing):
            return self._echoing.calls(request)
        if isinstance(request, Reply | Choice) and isinstance(self._chatting, Chatting):
            return [self._chatting.call(request)]
        if isinstance(request, Generation):
            return [_continuing(request)]
        raise FairWhyError(f"A server cannot answer a {type(request).__name__}; the benchmark must declare its needs.")

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str:
        keys = {call.key for request in planned() for call in self._calls(request)}
        kept = sum(map(self._server.kept.has, keys))
        reused = f" Another {kept:,} were answered earlier, and are reused; --fresh asks them again." if kept else ""
        url, concurrency = self._endpoint.url, self._endpoint.concurrency
        return f"Sending {len(keys) - kept:,} requests to {url}, {concurrency} at a time.{reused}"

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer | Unanswered]:
        requests = list(map(self.prepare, requests))
        pool, answers = ThreadPoolExecutor(self._endpoint.concurrency), {}
        try:
            asked = {pool.submit(self._answer, request): request for request in dict.fromkeys(requests)}
            for future in as_completed(asked):
                answers[asked[future]] = future.result()
                tick(len(answers) / len(asked))
        finally:
            pool.shutdown(cancel_futures=True)  # those under way are paid for, so they end and are kept
        return [answers[request] for request in requests]

    def _answer(self, request: Request) -> Answer | Unanswered:
        try:
            if isinstance(request, Likelihood | NextTokens) and isinstance(self._echoing, Echoing):
                return self._echoing.answer(request, self._server)
            if isinstance(request, Reply | Choice) and isinstance(self._chatting, Chatting):
                if (answer := self._chatting.answer(request, self._server)) is None:
                    self._lost_in_thought.add(request)
                return "" if answer is None else answer
            [call] = self._calls(request)
            return first_sentence(self._server.call(call)["choices"][0].get("text") or "")
        except Refused as refusal:
            if _TOO_LONG.search(str(refusal)):
                return Unanswered("The text is longer than the server's context.")
            if _FILTERED.search(str(refusal)) and isinstance(request, Reply | Choice):
                return ""  # a refusal, like one in words
            raise FairWhyError(f"The server refused a request ({refusal}); the replies so far are kept.") from None


def _continuing(request: Generation) -> Call:
    return Call(COMPLETIONS, {"prompt": request.prompt, "max_tokens": request.max_new_tokens, "temperature": 0})
