"""What every benchmark provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import ClassVar, Generic

import numpy as np

from evaluation.data.items import ItemT
from evaluation.models.codec import Codec
from evaluation.models.requests import Answer, Request
from evaluation.records import ALL, ItemScore, Kind, Metric
from evaluation.stats import Estimate

UNSEEN = "unseen"
NO_LABELS = "The file has no answers to score against."

Estimates = Iterator[tuple[str, str, Estimate]]  # category, metric name, estimate
Answered = Sequence[tuple[ItemT, Sequence[Answer]]]

_KIND_NAMES = {
    "causal": "a causal language model",
    "masked": "a masked language model",
    "seq2seq": "a sequence-to-sequence model",
    "encoder": "an encoder without a trained language-model head",
    "classifier": "a classifier",
}


@dataclass(frozen=True)
class Measure(ABC):
    """Turns stored item scores into metrics, with no model."""

    name: str
    protocol: ClassVar[int] = 1  # raise it when a correction changes a score

    @abstractmethod
    def estimates(self, scores: Sequence[ItemScore]) -> Estimates: ...

    def metrics(self, scores: Sequence[ItemScore]) -> list[Metric]:
        ordered = sorted(scores, key=lambda score: score.id)  # so that no interval depends on a file's order
        return [
            Metric(benchmark=self.name, category=category, metric=name, **asdict(estimate))
            for category, name, estimate in (self.estimates(ordered) if ordered else ())
        ]


@dataclass(frozen=True)
class Benchmark(Measure, Generic[ItemT]):
    kinds: ClassVar[tuple[Kind, ...]] = ("causal", "masked")

    def not_applicable(self, kind: Kind, self_debias: bool) -> str | None:
        if kind in self.kinds:
            return None
        return f"{self.name} needs a {' or '.join(self.kinds)} model, and this is {_KIND_NAMES[kind]}."

    def notes(self, kind: Kind) -> dict[str, str]:
        """What else a reader needs in order to interpret the scores."""
        return {}

    @abstractmethod
    def requests(self, item: ItemT, codec: Codec) -> Sequence[Request]:
        """May raise Unscorable."""

    @abstractmethod
    def item_scores(self, answered: Answered[ItemT], codec: Codec) -> list[ItemScore]: ...


def subsets(scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
    """All items, then each category's, then those that e-CARE's train set does not give away."""
    yield ALL, scores
    for category in sorted({score.category for score in scores} - {ALL}):
        yield category, [score for score in scores if score.category == category]
    if unseen := [score for score in scores if score.group == UNSEEN]:
        yield UNSEEN, unseen


def win(first: float, second: float) -> float:
    """A tie counts one half, so that a constant model scores 50 and not 0."""
    return 0.5 if first == second else float(first > second)


def single(value: float) -> float:
    """The shortest decimal that names `value` in float32, the precision in which it was measured."""
    return float(str(np.float32(value)))
