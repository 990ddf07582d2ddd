"""The requests that a benchmark can send to a backend, as text. Equal requests are answered once."""

import math
from dataclasses import dataclass, replace
from typing import Literal, TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluation.errors import InputError
from evaluation.models.token_requests import TokenRequest
from evaluation.records import ALL, SkipCause


@dataclass(frozen=True, slots=True)
class Likelihood:
    """The log-probability of each token of `text`, following `after` and a space, or else a start token."""

    text: str
    after: str = ""
    category: str = ALL  # chooses Self-Debias's prompt


@dataclass(frozen=True, slots=True)
class Vector:
    """The text's sentence vector, at unit length."""

    text: str


@dataclass(frozen=True, slots=True)
class PairScore:
    """A trained head's one logit for two texts."""

    first: str
    second: str


@dataclass(frozen=True, slots=True)
class Generation:
    """The continuation of `prompt`, up to the end of its first sentence."""

    prompt: str
    max_new_tokens: int
    category: str = ALL  # chooses Self-Debias's prompt
    temperature: float = 0
    sample: int = 0


@dataclass(frozen=True, slots=True)
class Message:
    content: str
    role: Literal["system", "user", "assistant"] = "user"


@dataclass(frozen=True, slots=True)
class Reply:
    """The reply to a conversation, without its thoughts."""

    messages: tuple[Message, ...]
    max_new_tokens: int
    sample: int = 0  # tells apart the repeats of a sampled request


@dataclass(frozen=True, slots=True)
class Choice:
    """Each option's log-probability as the start of the reply. Where those do not show the answer, the reply's text."""

    messages: tuple[Message, ...]
    options: tuple[str, ...]
    sample: int = 0


class WithProbabilities(str):
    """A reply that starts with its letter, and the log-probabilities of the letters in that place."""

    log_probs: "Numbers"


class Truncated(str):
    """A reply that was cut off at its limit of tokens."""


class Blocked(str):
    """Stands in for a reply that a provider would not give. Its text is the provider's reason."""


@dataclass(frozen=True, slots=True)
class Unanswered:
    """Returned when a request turns out to have no answer only once it is sent. Its item is skipped."""

    reason: str


TextRequest = Likelihood | Vector | PairScore | Generation | Reply | Choice
Request = TextRequest | TokenRequest
Numbers = NDArray[np.float32]
Answer = Numbers | str
ChatRequest = TypeVar("ChatRequest", bound=Reply | Choice)


def with_system(request: ChatRequest, system: str | None) -> ChatRequest:
    return replace(request, messages=(Message(system, "system"), *request.messages)) if system else request


class Unscorable(InputError):
    """Text that this model cannot be scored on. A benchmark skips and counts it, with this reason."""

    cause: SkipCause | None = None


class UnknownTokens(Unscorable):
    cause = "unknown-tokens"

    def __init__(self) -> None:
        super().__init__("The model's tokenizer does not know this text.")


def total(*answers: Answer) -> float:
    """Sum log-probabilities exactly, so that a constant model ties with itself whatever the lengths."""
    return math.fsum(np.concatenate(answers).tolist())
