"""What stands between benchmarks and models. A benchmark knows no more of a model than this."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, Protocol

from evaluation.models.codec import Codec
from evaluation.models.formats import Formats
from evaluation.models.requests import Answer, Request
from evaluation.progress import Tick, no_tick
from evaluation.records import Kind, ModelInfo

# "tokens" is the model's tokenizer, and with it the requests that hold token ids.
Ability = Literal["likelihood", "vectors", "generation", "tokens"]


@dataclass(frozen=True)
class Conditions:
    """How a backend computes, for the run record and the key of a finished benchmark."""

    dtype: str
    device: str
    fast_paths: list[str]
    warnings: list[str]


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
    def codec(self) -> Codec:
        """Only for a benchmark that needs "tokens"."""


class Backend(ModelView, Protocol):
    @property
    def info(self) -> ModelInfo: ...

    @property
    def conditions(self) -> Conditions: ...

    def lacks(self, ability: Ability) -> str | None:
        """Why it cannot do this, or None if it can."""

    def prepare(self, request: Request) -> Request:
        """The request in the form that it is computed in. Raises Unscorable for one that cannot be."""

    def answer(self, requests: Sequence[Request], tick: Tick = no_tick) -> list[Answer]:
        """One answer for each request, prepared or not."""
