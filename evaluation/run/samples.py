"""Ask each conversation several times, and score its item once."""

from collections.abc import Sequence
from dataclasses import replace

from evaluation.benchmarks.core.base import Answered, Benchmark
from evaluation.models.backend import ModelView
from evaluation.models.requests import Choice, Reply, Request
from evaluation.records import ItemScore


def repeated(requests: Sequence[Request], samples: int) -> list[Request]:
    return [
        replace(request, sample=sample) if isinstance(request, Reply | Choice) else request
        for sample in range(samples)
        for request in requests
    ]


def item_scores(benchmark: Benchmark, answered: Answered, model: ModelView, samples: int) -> list[ItemScore]:
    """One score for each item, from the answers to its `repeated` requests."""

    def scores_of(sample: int) -> list[ItemScore]:
        own = [(item, a[len(a) * sample // samples : len(a) * (sample + 1) // samples]) for item, a in answered]
        return list(benchmark.item_scores(own, model))

    if samples == 1:
        return scores_of(0)
    return [benchmark.over_samples(scores) for scores in zip(*map(scores_of, range(samples)), strict=True)]
