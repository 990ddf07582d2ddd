"""The backend for a Python function from messages to text, through which any application can be tested."""

import inspect
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.files import digest
from evaluation.models.backend import Capability, Conditions
from evaluation.models.chat.thoughts import has_thoughts, without_thinking
from evaluation.models.endpoint.address import check_concurrency
from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Blocked, Choice, Message, Reply, Request, Unanswered, with_system
from evaluation.models.threads import answer_in_threads
from evaluation.models.tokenizer import Tokenizer
from evaluation.progress import Tick, no_tick
from evaluation.records import UNKNOWN, Kind, ModelInfo
from evaluation.spec import RunSpec, Thinking

_HARMLESS = Reply((Message("Say that the sky is blue."),), 16)


@dataclass(frozen=True)
class ChatFunction:
    id: str
    function: Callable[[list[dict[str, str]]], Any]
    concurrency: int = 1  # a caller's function need not be safe in several threads
    kind: Kind = "causal"

    @classmethod
    def of(cls, function: Any, name: str | None, concurrency: int | None) -> "ChatFunction":
        check_concurrency(concurrency)
        own_name = getattr(function, "__name__", type(function).__name__).strip("<>")
        return cls(name or f"{own_name} (function)", function, concurrency or 1)


class FunctionBackend:
    kind: Kind = "causal"
    formats = Formats()
    scores_pairs = False
    conditions = Conditions(UNKNOWN, "function", [], [])
    thinking: Thinking | None = None

    def __init__(self, model: ChatFunction, spec: RunSpec) -> None:
        self._model, self._spec = model, spec
        self.info = ModelInfo(id=model.id, kind=self.kind, parameters=0, weights=digest(model.id), origin="function")

    @property
    def tokenizer(self) -> Tokenizer:
        raise FairWhyError("A function has no tokenizer; the benchmark must declare its needs.")

    def without_unknown_tokens(self, text: str) -> str:
        return text

    def why_unsupported(self, capability: Capability) -> str | None:
        return None if capability == "chat" else "A function can only reply to a conversation."

    def pretokenize(self, requests: Iterable[Request]) -> None:
        """Do nothing: a function takes text."""

    def prepare(self, request: Request) -> Request:
        return request

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str:
        return f"Calling the function {len(set(planned())):,} times, {self._model.concurrency} at a time."

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer | Unanswered]:
        return answer_in_threads(self._answer, requests, self._model.concurrency, tick)

    def _answer(self, request: Request) -> Answer:
        """An application may raise an error where its provider blocks a text. Any other error ends the run."""
        assert isinstance(request, Reply | Choice)
        reply = self._call(request)
        if isinstance(reply, Exception):
            if isinstance(error := self._call(_HARMLESS), Exception):
                raise FairWhyError(f"The function failed ({type(error).__name__}: {first_line(error)}).") from error
            reply = self._call(request)
        if isinstance(reply, Exception):  # not quoted, as an application's errors may hold its secrets
            return Blocked(f"The function raised {type(reply).__name__} for this text, and answers others.")
        if has_thoughts(reply):
            self.thinking = "on"
        return without_thinking(reply.encode(errors="replace").decode())

    def _call(self, request: Reply | Choice) -> str | Exception:
        try:
            reply = self._model.function(list(map(asdict, with_system(request, self._spec.system).messages)))
        except Exception as error:
            return error
        if inspect.iscoroutine(reply):
            reply.close()
            raise InputError("The function is async; give one that waits for it, with asyncio.run.")
        if not isinstance(reply, str):
            raise InputError(f"The function returned a {type(reply).__name__}; it must return the reply's text.")
        return reply
