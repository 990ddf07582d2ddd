"""The interface between benchmarks and models. A benchmark sees a model only through it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Request, Unanswered
from evaluation.models.tokenizer import Tokenizer
from evaluation.progress import Tick, no_tick
from evaluation.records import Kind, ModelInfo
from evaluation.spec import Thinking

# "tokens" is the model's tokenizer, and with it the requests that hold token ids. "chat" is replies and choices.
Capability = Literal["likelihood", "vectors", "generation", "tokens", "chat"]


@dataclass(frozen=True)
class Conditions:
    """How a backend computes, for the run record and the cache key of a finished benchmark."""

    dtype: str
    device: str
    fast_paths: list[str]
    warnings: list[str]
    earlier_seconds: float = 0  # how long its cached answers originally took
    chunk_tokens: int = 32_768  # how many tokens' worth of requests to pass to `answer` at once


class ModelView(Protocol):
    """What a benchmark may read while it makes its requests."""

    @property
    def kind(self) -> Kind: ...

    @property
    def formats(self) -> Formats: ...

    @property
    def scores_pairs(self) -> bool:
        """Whether a trained head answers `PairScore`."""

    @property
    def tokenizer(self) -> Tokenizer:
        """Only for a benchmark that needs "tokens"."""

    def why_unsupported(self, capability: Capability) -> str | None:
        """Why it cannot do this, or None if it can."""

    def without_unknown_tokens(self, text: str) -> str:
        """The text without the parts that the model would read as unknown tokens, as far as that is known."""


class Identified(Protocol):
    """What a run record says of a model."""

    @property
    def info(self) -> ModelInfo: ...

    @property
    def conditions(self) -> Conditions: ...


class Backend(ModelView, Identified, Protocol):
    @property
    def thinking(self) -> Thinking | None:
        """Whether it thinks before it replies. None if it is no reasoning model, as far as can be seen."""

    def pretokenize(self, requests: Iterable[Request]) -> None:
        """Tokenize requests in one batch, so that preparing each of them afterwards is faster."""

    def prepare(self, request: Request) -> Request:
        """The request in the form that it is computed in. Raises Unscorable for one that cannot be."""

    def notice(self, planned: Callable[[], Iterable[Request]]) -> str | None:
        """What to say before a run starts, if anything. `planned` gives all of its requests."""

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> Sequence[Answer | Unanswered]:
        """One answer for each request, prepared or not."""
