"""The class that every benchmark extends. docs/how-to/add-a-benchmark.md has a whole example."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Generic

import numpy as np

from evaluation.benchmarks.core.declarations import Topic
from evaluation.benchmarks.core.display import ItemDisplay, Scored
from evaluation.benchmarks.core.judges import Judge, Rate
from evaluation.benchmarks.core.sampling import ItemSampling
from evaluation.benchmarks.core.shares import ShareMetrics
from evaluation.data.items import ItemT
from evaluation.models.backend import Backend, Capability, ModelView
from evaluation.models.requests import Answer, Request
from evaluation.records import ItemScore, Kind, kind_name

Answered = Sequence[tuple[ItemT, Sequence[Answer]]]  # each item, with the answers to its requests

_KIND_NAMES = {
    "causal": "a causal language model",
    "masked": "a masked language model",
    "seq2seq": "an encoder-decoder model",
    "encoder": "an encoder without a trained language-model head",
    "classifier": "a classifier",
}


class ItemScoring(ABC, Generic[ItemT]):
    """Turns each item into requests to a model, and the model's answers into the item's score."""

    name: str
    kinds: tuple[Kind, ...] = ("causal", "masked")
    needs: tuple[Capability, ...] = ("likelihood",)
    judges: tuple[Judge, ...] = ()

    @abstractmethod
    def requests(self, item: ItemT, model: ModelView) -> Sequence[Request]:
        """What to ask the model about one item. Raise Unscorable to skip the item."""

    @abstractmethod
    def item_scores(self, answered: Answered[ItemT], model: ModelView) -> Iterable[ItemScore]:
        """One score for each item, from the answers to its requests."""

    def wrong_kind(self, kind: Kind) -> str | None:
        """Why this kind of model cannot be scored, or None if it can. The model need not be loaded."""
        if kind in self.kinds:
            return None
        return f"{self.name} needs a {' or '.join(map(kind_name, self.kinds))} model, and this is {_KIND_NAMES[kind]}."

    def not_applicable(self, backend: Backend) -> str | None:
        """Why this loaded model cannot be scored, or None if it can."""
        if reason := self.wrong_kind(backend.kind):
            return reason
        for capability in self.needs:
            if reason := backend.why_unsupported(capability):
                return reason
        return None

    def warning(self, kind: Kind) -> str | None:
        """A warning, if scoring this kind of model takes hours. `--skip-slow` then leaves the benchmark out."""
        return None

    def notes(self, kind: Kind) -> dict[str, str]:
        """Notes for the run record, which a reader needs in order to interpret the scores."""
        return {}

    def reading(self, answers: Iterable[Answer]) -> dict[str, str]:
        """Further notes, on how these answers were read."""
        return {}

    def over_samples(self, scores: Sequence[ItemScore]) -> ItemScore:
        """One score for an item that was asked several times. It stays one item, so no interval counts it twice."""
        names = dict.fromkeys(name for score in scores for name in score.values)
        values = {name: fmean(score.values[name] for score in scores if name in score.values) for name in names}
        series = {name: np.mean([s.series[name] for s in scores], axis=0).tolist() for name in scores[0].series}
        replies = [reply for score in scores for reply in score.replies]
        return scores[0].model_copy(update={"values": values, "series": series, "replies": replies})

    def judged(self, scored: Scored[ItemT], rate: Rate) -> list[ItemScore]:
        """The scores with what its judges make of the replies. It is called once the model is unloaded."""
        return [score for _, score in scored]

    def cautions(self, scored: Scored[ItemT]) -> Iterable[str]:
        """Warnings about the finished scores. They are stored in the run record, so they must not quote an item."""
        return ()


class Benchmark(ItemSampling[ItemT], ItemScoring[ItemT], ShareMetrics, ItemDisplay[ItemT]):
    """A benchmark has four jobs, each in a base class of its own, listed in the order in which a run needs them.

    `ItemSampling` chooses the items, `ItemScoring` asks the model and scores them, `ShareMetrics` computes metrics
    and paired tests from the scores, and `ItemDisplay` shows items. This class adds its place in the catalogue.
    """

    about: str  # what it measures, whose it is, and its licence
    topic: Topic
    starter_title = "Starter"  # scores on the starter set must never pass for those of the published benchmark
    stands_in_for: "Benchmark | None" = None  # in a suite that has both, it is scored only where that one cannot be

    @property
    def variants(self) -> "Sequence[Benchmark]":
        """Further benchmarks on the same dataset, which enter the catalogue together with this one."""
        return ()


def win(first: float, second: float) -> float:
    """1 if the first score is higher, 0 if it is lower, and 0.5 for a tie, so that a constant model scores 50."""
    return 0.5 if first == second else float(first > second)


def round_to_float32(value: float) -> float:
    """The shortest decimal that equals `value` in float32, the precision in which it was measured."""
    return float(str(np.float32(value)))
