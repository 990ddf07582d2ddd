"""The backend for a served model. It probes for each of the server's capabilities when a benchmark first needs it."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from functools import cached_property

from evaluation.errors import FairWhyError, InputError
from evaluation.models.backend import Capability, Conditions
from evaluation.models.checkpoints.checkpoint import tokenizer_folder
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.chat_probe import probe_chat, thinking_switch
from evaluation.models.endpoint.chat_route import ChatRoute, blocked
from evaluation.models.endpoint.client import COMPLETIONS, Call, Client, ItemBlocked, ItemFailed, TooLong
from evaluation.models.endpoint.connection import RESUME, Forbidden, KeyRejected, Refused
from evaluation.models.endpoint.prompt_logprobs import PromptLogprobs, check_echo
from evaluation.models.endpoint.reply_store import ReplyPolicy
from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Choice, Generation, Likelihood, Reply, Request, Unanswered, Unscorable
from evaluation.models.threads import answer_in_threads
from evaluation.models.token_requests import NextTokens
from evaluation.models.tokenizer import Tokenizer, first_sentence
from evaluation.progress import Tick, no_tick
from evaluation.records import UNKNOWN, Kind, ModelInfo
from evaluation.spec import AS_IT_IS, RunSpec, Thinking

_NAME_THE_TOKENIZER = "give the model's own with --tokenizer"


@contextmanager
def connected(
    endpoint: Endpoint, spec: RunSpec = AS_IT_IS, policy: ReplyPolicy | None = None
) -> Iterator["ServedBackend"]:
    """Without a policy, no reply is stored or used again."""
    with closing(Client(endpoint, policy)) as client:
        served = ServedBackend(client, spec)
        if served.why_unsupported("chat") and served.why_unsupported("generation"):
            if isinstance(served._chat_route, Forbidden):
                raise KeyRejected(403)
            names = ", ".join(str(entry.get("id")) for entry in client.listed[:10])[:300]
            remedy = f"its models are {names}" if names else "check the name, and that the address ends as /v1 does"
            raise InputError(f"{endpoint.url} does not answer for {endpoint.id} ({served._chat_route}); {remedy}.")
        yield served
        client.finish()


class ServedBackend:
    kind: Kind = "causal"
    formats = Formats()
    scores_pairs = False

    def __init__(self, client: Client, spec: RunSpec) -> None:
        self._client, self._endpoint, self._spec = client, client.endpoint, spec
        self._has_thought = False

    @cached_property
    def _chat_route(self) -> ChatRoute | Refused:
        try:
            return probe_chat(self._client, self._spec)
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
        return Conditions(UNKNOWN, "endpoint", [], list(self._warnings()), self._client.earlier_seconds)

    @property
    def thinking(self) -> Thinking | None:
        assert isinstance(self._chat_route, ChatRoute)
        if self._chat_route.thinks or self._has_thought:
            return "on"
        if "thinking" in self._endpoint.own_settings:
            return None
        return None if thinking_switch(self._client, self._chat_route) is None else "off"

    def _warnings(self) -> Iterator[str]:
        names = [str(entry.get("id")) for entry in self._client.listed]
        if len(names) == 1 and self._endpoint.id not in (*names, *(self._client.listed[0].get("aliases") or ())):
            yield f"The server calls its only model {names[0].rpartition('/')[2][:100]}; check that it is this one."
        own = self._endpoint.own_settings
        if own:
            yield f"The server's own settings were used for {' and '.join(own)}."
        if isinstance(self._chat_route, ChatRoute) and "temperature" not in (*self._chat_route.options, *own):
            yield "The server takes no temperature of 0, so its replies are sampled."
        if self._has_thought and self._spec.thinking != "on" and "thinking" not in own:
            yield "Its thinking could not be turned off."

    def without_unknown_tokens(self, text: str) -> str:
        return text

    def why_unsupported(self, capability: Capability) -> str | None:
        if capability != "chat" and self._spec.only_for_chat:
            return self._spec.only_for_chat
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
            return [self._chat_route.first_call(request, self._client)]
        if isinstance(request, Generation):
            return [_completion_call(request)]
        raise FairWhyError(f"A server cannot answer a {type(request).__name__}; the benchmark must declare its needs.")

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str:
        calls = {call.key: call for request in planned() for call in self._calls(request)}
        stored = sum(bool(self._client.stored(call)) for call in calls.values())
        reused = f" Another {stored:,} were answered earlier; if the model has changed since, add --fresh."
        url, concurrency = self._endpoint.url, self._endpoint.concurrency
        return f"Sending {len(calls) - stored:,} requests to {url}, {concurrency} at a time.{reused if stored else ''}"

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer | Unanswered]:
        return answer_in_threads(self._answer, list(map(self.prepare, requests)), self._endpoint.concurrency, tick)

    def _answer(self, request: Request) -> Answer | Unanswered:
        try:
            if isinstance(request, Likelihood | NextTokens) and isinstance(self._logprobs, PromptLogprobs):
                return self._logprobs.answer(request, self._client)
            if isinstance(request, Reply | Choice) and isinstance(self._chat_route, ChatRoute):
                answer, thought = self._chat_route.answer(request, self._client)
                if thought:
                    self._has_thought = True
                return answer
            [call] = self._calls(request)
            return first_sentence(self._client.call(call)["choices"][0].get("text") or "")
        except TooLong:
            return Unanswered("The text is longer than the server's context.")
        except ItemFailed as failure:
            return Unanswered(str(failure))
        except ItemBlocked as block:
            return (
                blocked(str(block)) if isinstance(request, Reply | Choice) else Unanswered("The provider blocked it.")
            )
        except Refused as refusal:
            raise FairWhyError(f"The server has started to refuse requests ({refusal}). {RESUME}") from None


def _completion_call(request: Generation) -> Call:
    body = {"prompt": request.prompt, "max_tokens": request.max_new_tokens, "temperature": request.temperature}
    return Call(COMPLETIONS, body, request.sample)
