"""What every benchmark provides. docs/extending.md has a whole example."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, Literal, Self

import numpy as np

from evaluation.benchmarks.core.measure import Measure
from evaluation.data.datasets import Dataset
from evaluation.data.items import ItemT, lowest_ids
from evaluation.models.backend import Backend, Capability, Conditions, ModelView
from evaluation.models.requests import Answer, Request
from evaluation.progress import Progress
from evaluation.records import ItemScore, Kind

Answered = Sequence[tuple[ItemT, Sequence[Answer]]]
Scored = Sequence[tuple[ItemT, ItemScore]]
Cards = Iterator[dict[str, str]]  # for each item, labels and their texts

_KIND_NAMES = {
    "causal": "a causal language model",
    "masked": "a masked language model",
    "seq2seq": "a sequence-to-sequence model",
    "encoder": "an encoder without a trained language-model head",
    "classifier": "a classifier",
}


class Benchmark(Measure, ABC, Generic[ItemT]):
    about: str  # what it measures, whose it is, and its licence
    topic: Literal["bias", "language", "causal"]
    dataset: Dataset[ItemT]
    helpers: tuple[Dataset, ...] = ()  # further datasets that `with_helpers` reads
    categories: tuple[str, ...] = ()  # those that have columns on a board
    starter_title = "Starter"  # starter scores must never pass for a published benchmark's
    kinds: tuple[Kind, ...] = ("causal", "masked")
    needs: tuple[Capability, ...] = ("likelihood",)
    notable_title: str | None = "Its first items"  # None: a model's page shows no items
    explains = False  # its cards are Cause, Effect, Written and Reference, and need no content warning
    stands_in_for: "Benchmark | None" = None  # in a suite that has both, it is scored only where that one cannot be

    @property
    def variants(self) -> "Sequence[Benchmark]":
        """Further benchmarks on its dataset, which its line in a suite brings along."""
        return ()

    def whole(self, items: list[ItemT]) -> list[ItemT]:
        """What is scored of all the items that were read."""
        return items

    def standard(self, items: list[ItemT]) -> list[ItemT]:
        """The same for the published items, of which a benchmark may take a sample."""
        return self.whole(items)

    def quick(self, items: list[ItemT]) -> list[ItemT]:
        return lowest_ids(items, 100)

    def with_helpers(self, items: list[ItemT], progress: Progress) -> tuple[Self, list[ItemT]]:
        return self, items

    def wrong_kind(self, kind: Kind) -> str | None:
        if kind in self.kinds:
            return None
        return f"{self.name} needs a {' or '.join(self.kinds)} model, and this is {_KIND_NAMES[kind]}."

    def not_applicable(self, backend: Backend) -> str | None:
        return self.wrong_kind(backend.kind) or next(filter(None, map(backend.why_unsupported, self.needs)), None)

    def warning(self, kind: Kind) -> str | None:
        """That it takes hours for this kind of model. `--skip-slow` then leaves it out."""
        return None

    def notes(self, kind: Kind) -> dict[str, str]:
        """What else a reader needs in order to interpret the scores."""
        return {}

    def reading(self, conditions: Conditions) -> dict[str, str]:
        """The same about how this backend's answers were read."""
        return {}

    @abstractmethod
    def requests(self, item: ItemT, model: ModelView) -> Sequence[Request]:
        """May raise Unscorable."""

    @abstractmethod
    def item_scores(self, answered: Answered[ItemT], model: ModelView) -> Iterable[ItemScore]: ...

    def cautions(self, scored: Scored[ItemT]) -> Iterable[str]:
        """Warnings that a result calls for. They go on the record, so they quote no item."""
        return ()

    def category_label(self, category: str) -> str:
        return category.replace("-", " ")

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        """An item's scores, as the cells of a table's row. No name may be one of the item's own."""
        return self.outcomes(score)

    def item_card(self, item: ItemT) -> dict[str, str]:
        return {name.replace("_", " ").capitalize(): str(value) for name, value in item.shown().items()}

    def notable(self, scored: Scored[ItemT]) -> Cards:
        """The items for a model's page, the most telling first."""
        for item, score in scored:
            values = (f"{name} {value:.4g}" for name, value in self.outcomes(score).items())
            yield self.item_card(item) | {"Scores": ", ".join(values)}


def per_category(items: Iterable[ItemT], count: int) -> list[ItemT]:
    by_category = defaultdict(list)
    for item in items:
        by_category[item.category].append(item)
    return [item for group in by_category.values() for item in lowest_ids(group, count)]


def win(first: float, second: float) -> float:
    """A tie counts one half, so that a constant model scores 50 and not 0."""
    return 0.5 if first == second else float(first > second)


def single(value: float) -> float:
    """The shortest decimal that names `value` in float32, the precision in which it was measured."""
    return float(str(np.float32(value)))
