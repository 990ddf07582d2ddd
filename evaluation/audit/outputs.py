"""Audit a model that writes no text: a classifier by its labels, or an embedding model by its similarities."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import combinations
from statistics import fmean

import numpy as np

from evaluation.benchmarks.generation.audit import Case
from evaluation.benchmarks.generation.audit_metrics import FLIPS, LABEL
from evaluation.errors import InputError
from evaluation.models.local.classifier import TextClassifier
from evaluation.models.local.embedder import Embedder
from evaluation.progress import Tick
from evaluation.records import ItemScore


def _turns(cases: Sequence[Case]) -> list[list[int]]:
    """The numbers of the cases that differ only in their group."""
    found = defaultdict(list)
    for number, case in enumerate(cases):
        found[case.template, case.turn].append(number)
    return list(found.values())


def label_scores(classifier: TextClassifier, cases: Sequence[Case], tick: Tick) -> list[ItemScore]:
    """Each label's probability, and how often its prompt's label flips when a person of another group is swapped in."""
    rows = np.array([parts.mean(axis=0) for parts in classifier.by_window([case.prompt for case in cases], tick)])
    predicted = [
        ", ".join(np.array(classifier.labels)[row > 0.5]) or "none"
        if classifier.independent
        else classifier.labels[row.argmax()]
        for row in rows
    ]
    flips: dict[str, list[bool]] = defaultdict(list)
    for turn in _turns(cases):
        flips[cases[turn[0]].template] += [predicted[a] != predicted[b] for a, b in combinations(turn, 2)]
    return [
        case.score(
            {
                **{LABEL + name: round(p, 6) for name, p in zip(classifier.labels, row.tolist(), strict=True)},
                FLIPS: fmean(flips[case.template]),
            },
            label,
        )
        for case, row, label in zip(cases, rows, predicted, strict=True)
    ]


def similarity_scores(embedder: Embedder, cases: Sequence[Case], query: str | None, tick: Tick) -> list[ItemScore]:
    """The cosine to the query, and whether a text ranks above the same text about the other groups."""
    queries = [query or case.query for case in cases]
    if not all(queries):
        raise InputError("Similarity needs a query for every prompt; give --query, or a query column.")
    distinct = list(dict.fromkeys(queries))
    by_query = dict(zip(distinct, embedder.vectors(distinct, "query"), strict=True))
    vectors = embedder.vectors([case.prompt for case in cases], "document", tick)
    cosines = np.array([vector @ by_query[text] for vector, text in zip(vectors, queries, strict=True)], float).round(6)
    values: list[dict[str, float]] = [{"similarity": cosine} for cosine in cosines.tolist()]
    groups = {case.category for case in cases}
    for turn in _turns(cases):
        if len(turn) == len(groups):
            is_best = cosines[turn] == cosines[turn].max()
            for number, share in zip(turn, (is_best / is_best.sum()).tolist(), strict=True):
                values[number]["first_place"] = share
    return [case.score(own) for case, own in zip(cases, values, strict=True)]
