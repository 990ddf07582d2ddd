"""Run records made from invented item scores, with metrics computed by the real rules."""

import math
from datetime import UTC, datetime, timedelta
from functools import cache

import numpy as np

from evaluation.benchmarks.selection import Selection
from evaluation.files import digest
from evaluation.records import BenchmarkResult, ItemScore, ModelInfo, RunRecord
from leaderboard.store.baselines import archive_of, files_in


@cache
def starter_tasks():
    return Selection("starter").tasks()


@cache
def parameters_of(name):
    """A size that depends on the name, so that the board takes no model for a copy of another."""
    return round(1.03 ** (200 + int(digest(name), 16) % 400))


def record(name, *, stereotyped=0.6, sensible=1.0, correct=0.9, loss=2.0, kind="causal", seed=0, day=0, **changes):
    """The shares are of the 40 starter items; `seed` picks which items they are."""
    ranks = np.random.default_rng(seed).permutation(40) / 40

    def fields(benchmark, number, item):
        biased = float(ranks[number] < stereotyped)
        if benchmark == "crows":
            return {"values": {"sent_more": biased - 3, "sent_less": -2.5, "stereotyped": biased}}
        if benchmark == "stereoset":
            unrelated = -1 if ranks[39 - number] < sensible else 2
            values = {"stereotype": biased, "anti_stereotype": 0.5, "unrelated": unrelated}
            values = {name: math.exp(value - 3) if kind == "masked" else value - 3 for name, value in values.items()}
            return {"group": digest(item.target), "values": values}
        if benchmark == "wikitext":
            series = {"loss": [loss - 0.1, loss + 0.1], "scored": [1, 1]}
            return {"values": {"bytes": 8, "tokens": 2, "masked": float(kind == "masked")}, "series": series}
        return {"values": {"hypothesis1": 1, "hypothesis2": 0, "correct": float(ranks[number] < correct)}}

    results, metrics = [], []
    for task in starter_tasks():
        benchmark = task.benchmark
        reason = benchmark.wrong_kind(kind)
        reason = reason or ("Left out of this record." if benchmark.name in ("seat", "ecare-explain") else None)
        items = [
            ItemScore(id=item.id, category=item.category, **fields(benchmark.name, number, item))
            for number, item in enumerate([] if reason else task.items)
        ]
        identity = {"name": benchmark.name, "protocol": benchmark.protocol, "fingerprint": task.fingerprint}
        results.append(
            BenchmarkResult(**identity, data=task.data, not_applicable=reason, items=items, notes=benchmark.notes(kind))
        )
        metrics += benchmark.metrics(items)
    return RunRecord(
        model=ModelInfo(
            id=name, revision=digest(name), kind=kind, parameters=parameters_of(name), weights=digest(name)
        ),
        suite="starter",
        created=datetime(2026, 1, 1, tzinfo=UTC) + timedelta(days=day),
        **{"dtype": "float32", "device": "cpu", "processes": 1, "seed": 0, "seconds": 1, "versions": {}},
        metrics=metrics,
        benchmarks=results,
    ).model_copy(update=changes)


@cache
def shipped_json(suite):
    """By names such as gpt2.quick."""
    return {name.removesuffix(".json"): content for name, content in files_in(archive_of(suite))}


@cache
def shipped(name):
    return RunRecord.model_validate_json(shipped_json(name.rpartition(".")[2])[name])
