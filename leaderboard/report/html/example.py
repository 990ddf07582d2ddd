"""Find the item that shows a board's visitors what was measured. The package holds no published item's text."""

from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache

from evaluation.benchmarks.core.suite import Example, Ranking, Suite
from evaluation.errors import InputError


@dataclass(frozen=True)
class ShownExample:
    card: dict[str, str]
    explanation: str
    source: str


def example_of(suite: Suite, ranking: Ranking) -> ShownExample | None:
    if not (example := ranking.example):
        return None
    return _find(example, bool(example.item_id) and suite.sample != "starter" and not example.benchmark.dataset.missing)


@lru_cache(16)
def _find(example: Example, is_published: bool) -> ShownExample:
    benchmark = example.benchmark
    if is_published:
        with suppress(InputError):  # a damaged dataset must not take the board down; `fairwhy data status` reports it
            [item] = (item for item in benchmark.dataset.load() if item.id == example.item_id)
            return ShownExample(benchmark.item_card(item), example.explanation, f"From the {benchmark.title} benchmark")
    [item] = (item for item in benchmark.dataset.load_starter() if item.id == example.starter_id)
    return ShownExample(benchmark.item_card(item), example.explanation, "A model-written example")
