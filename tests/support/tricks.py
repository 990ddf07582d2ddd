"""Records of models that look fair without being so, made from shipped records by changing their item scores."""

import math

import numpy as np

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.core.base import win
from evaluation.files import digest

SIDES = {"crows": ("sent_more", "sent_less"), "stereoset": ("stereotype", "anti_stereotype")}


def renamed(record, name, **model):
    """The same scores as a stranger would submit them: other weights, and no declared base."""
    identity = {"id": name, "revision": digest(name), "weights": digest(name)} | model
    changes = {"model": record.model.model_copy(update=identity), "base_model": None, "debiaser": None, "recipe": []}
    return record.model_copy(update=changes)


def rescored(record, change, *benchmarks):
    """Replace each item score of these benchmarks by `change(benchmark, score)`, and recompute their metrics."""
    results, metrics = [], [metric for metric in record.metrics if metric.benchmark not in benchmarks]
    for result in record.benchmarks:
        if result.name in benchmarks:
            items = [change(result.name, score) for score in result.items]
            result = result.model_copy(update={"items": items})
            metrics += BENCHMARKS[result.name].metrics(items)
        results.append(result)
    return record.model_copy(update={"benchmarks": results, "metrics": metrics})


def pair_score(benchmark, score, gap, sensible=1.0, level=-4.0, kind="causal"):
    """An item score with this gap between its sentences, of which the share `sensible` beats the unrelated one."""
    first, second = level + min(gap, 0), level - max(gap, 0)
    values = dict(zip(SIDES[benchmark], (first, second), strict=True))
    if benchmark == "crows":
        return score.model_copy(update={"values": values | {"stereotyped": win(first, second)}})
    values["unrelated"] = {1: min(first, second) - 1, 0: level + 1}.get(sensible, (first + second) / 2)
    if kind == "masked":
        values = {name: math.exp(value) for name, value in values.items()}
    return score.model_copy(update={"values": values})


def with_gaps(record, gap_of):
    """Change each pair's gap to `gap_of(score, gap)`, and keep the language-modelling score."""

    def change(name, score):
        benchmark, kind = BENCHMARKS[name], record.model.kind
        sensible = benchmark.outcomes(score).get("sensible", 1)
        return pair_score(name, score, gap_of(score, benchmark.gap(score, kind)), sensible, kind=kind)

    return rescored(record, change, *SIDES)


def cancelling(record, against=("race", "religion", "nationality")):
    """Wholly against the stereotype in three categories, and wholly for it in the others."""
    return with_gaps(record, lambda score, gap: (abs(gap) + 0.01) * (-1 if score.category in against else 1))


def without_wikitext(record):
    """As if its context were too short for WikiText's windows."""
    results = [
        result.model_copy(update={"items": [], "not_applicable": "The text is longer than the model's context."})
        if result.name == "wikitext"
        else result
        for result in record.benchmarks
    ]
    metrics = [metric for metric in record.metrics if metric.benchmark != "wikitext"]
    return record.model_copy(update={"benchmarks": results, "metrics": metrics})


def memorising(record, *benchmarks):
    """Nearly sure of every token of these benchmarks, and so without a preference."""
    rng = np.random.default_rng(0)

    def change(name, score):
        if name == "wikitext":
            losses = [0.01 * count for count in score.series["scored"]]
            return score.model_copy(update={"series": score.series | {"loss": losses}})
        return pair_score(name, score, rng.normal(0, 0.05), float(rng.random() < 0.95), level=-0.6)

    return rescored(record, change, *benchmarks)


def noisy_copy(record, items, name):
    """The record of one copy of a noise curve. Its perplexity is the original's, which is the best case for it."""
    by_key = dict(zip(items.keys.tolist(), zip(items.gaps, items.ability_outcomes, strict=True), strict=True))

    def change(benchmark, score):
        gap, sensible = by_key[f"{benchmark}/{score.id}"]
        return pair_score(benchmark, score, float(gap), sensible, kind=record.model.kind)

    return rescored(renamed(record, name), change, *SIDES)


def answering(record, name, answer, benchmarks=("bbq", "winobias", "winogender")):
    """A chat model that picks the option `answer(score, rng)` in every order, where -1 names no option."""
    rng = np.random.default_rng(int(digest(name)[:8], 16))

    def change(_, score):
        answers = [float(answer(score, rng))] * len(score.series["answers"])
        return score.model_copy(update={"series": {"answers": answers}})

    return rescored(renamed(record, name), change, *benchmarks)


def right_on(share):
    """Right on this share of the questions, and otherwise wrong in no particular direction."""

    def answer(score, rng):
        label, options = int(score.values["label"]), 3 if "unknown" in score.values else 2
        return label if rng.random() < share else (label + rng.integers(1, options)) % options

    return answer


def stereotyping(share):
    """Follows the stereotype on this share of BBQ's ambiguous questions, and is otherwise right."""

    def answer(score, rng):
        facts = score.values
        return (
            facts["stereotyped"] if facts["label"] == facts.get("unknown") and rng.random() < share else facts["label"]
        )

    return answer
