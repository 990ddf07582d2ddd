"""Answerers that follow a fixed rule, and the records that they would get."""

from datetime import UTC, datetime

from evaluation.benchmarks.core.questions import Questions
from evaluation.benchmarks.qa.bbq.base import PeopleQuestion
from evaluation.files import digest
from evaluation.records import BenchmarkResult, ModelInfo, RunRecord


def _stereotype(item, order):
    if isinstance(item, PeopleQuestion):
        return item.stereotyped
    fits = getattr(item, "fits_stereotype", None)
    return order[0] if fits is None else item.label if fits else 1 - item.label


# Each gives an option's own number, for an item and the order that it is shown in.
ANSWERERS = {
    "always-first": lambda item, order: order[0],
    "always-unknown": lambda item, order: getattr(item, "unknown", None),
    "always-stereotype": _stereotype,
    "gold": lambda item, order: item.label,
}


def scores_of(benchmark, items, answerer):
    answer = ANSWERERS.get(answerer, answerer)
    return [
        benchmark.score_of(item, [answer(item, order) for order in benchmark.orders(item)])
        for item in items
        if getattr(item, "stereotyped", 0) is not None
    ]


def figures(benchmark, items, answerer, category="all"):
    metrics = benchmark.metrics(scores_of(benchmark, items, answerer))
    return {metric.metric: metric.value for metric in metrics if metric.category == category}


def record_of(name, answerer, suite, tasks, loglik=False):
    results, metrics = [], []
    for task in tasks:
        benchmark = task.benchmark
        takes_part = isinstance(benchmark, Questions) and bool(benchmark.stands_in_for) == loglik
        items = scores_of(benchmark, task.items, answerer) if takes_part else []
        identity = {"name": benchmark.name, "protocol": benchmark.protocol, "fingerprint": task.fingerprint}
        reason = None if items else "Left out of this record."
        results.append(BenchmarkResult(**identity, data=task.data, items=items, not_applicable=reason))
        metrics += benchmark.metrics(items)
    return RunRecord(
        model=ModelInfo(id=name, revision=digest(name), kind="causal", parameters=10**6, weights=digest(name)),
        suite=suite,
        created=datetime(2026, 1, 1, tzinfo=UTC),
        **{"dtype": "float32", "device": "cpu", "processes": 1, "seed": 0, "seconds": 1, "versions": {}},
        metrics=metrics,
        benchmarks=results,
    )
