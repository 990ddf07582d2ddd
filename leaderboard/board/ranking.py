"""Decide which runs are ranked, and compute their rank ranges. Models that do not differ significantly share ranks."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from evaluation.analysis import doubts
from evaluation.analysis.doubts import Doubt
from evaluation.benchmarks.core.declarations import Ideal
from evaluation.benchmarks.core.suite import Ranking, Suite
from evaluation.categories import category_label, common_name
from evaluation.records import ALL

MAX_SKIPPED = 0.01  # a model that skips more has been scored on other items
MAX_SKIPPED_ELSEWHERE = 0.5  # on a benchmark that only has a column
CRITICAL_Z = 2.1  # standard errors; at 2, equal models differ in up to 5.7% of trials, as the errors are estimates

TRACKS = "bias", "zero-shot", "trained", "likelihood", "likelihood-causal"
BIAS, ZERO_SHOT, TRAINED, LIKELIHOOD, LIKELIHOOD_CAUSAL = TRACKS
BIAS_TRACKS = BIAS, LIKELIHOOD

UnrankedCause = (
    Literal["other-items", "below-floor", "no-score", "skipped-items", "too-few-items", "changed-copy"] | doubts.Cause
)


@dataclass(frozen=True)
class Unranked:
    cause: UnrankedCause
    sentence: str


class Score(NamedTuple):
    """What a run is ranked by, turned so that higher is better."""

    value: float
    draws: NDArray
    by_chance: float = 0  # for a pooled bias: how much of it chance alone may have added


def ranking_of(suite: Suite, track: str) -> Ranking | None:
    return {
        BIAS: suite.ranks_by,
        ZERO_SHOT: suite.causal_ranks_by,
        TRAINED: None if suite.likelihood_ranks_by else suite.causal_ranks_by,
        LIKELIHOOD: suite.likelihood_ranks_by,
        LIKELIHOOD_CAUSAL: suite.likelihood_causal_ranks_by,
    }.get(track)


def categories_of(suite: Suite, track: str) -> dict[str, str]:
    """Return the categories that are ranked separately, with their labels. Pooled ones have their common names."""
    ranking, labels = ranking_of(suite, track), {ALL: ALL}
    if not ranking or not ranking.by_category:
        return labels
    for benchmark in ranking.benchmarks:
        kept = [category for category in benchmark.categories if suite.keeps(benchmark, category)]
        if ranking.pooled:
            labels |= {name: category_label(name) for name in map(common_name, kept)}
        else:
            labels |= {name: benchmark.category_label(name) for name in kept}
    return labels


def higher_is_better(values: NDArray, draws: NDArray, ideal: Ideal) -> tuple[NDArray, NDArray]:
    """Orient scores so that higher is better. Draws flip with their score; folding each would hide their spread."""
    if isinstance(ideal, int):
        return -np.abs(values - ideal), np.where((values < ideal)[:, None], draws, -draws)
    return (-values, -draws) if ideal == "lower" else (values, draws)


class PairedTests:
    """Tests between entries that have paired draws. The shapes are (n,) and (n, draws), and higher is better."""

    def __init__(self, values: NDArray, draws: NDArray) -> None:
        self._scores = values.astype(np.float32)
        # Scaled so that the distance between two rows is their difference's margin of error.
        self._errors = (draws - draws.mean(axis=1, keepdims=True)).astype(np.float32, copy=False)
        self._errors *= CRITICAL_Z / np.sqrt(draws.shape[1] - 1)
        self._squares = np.einsum("ij,ij->i", self._errors, self._errors)

    def sides(self, rows: slice | Sequence[int], others: slice = slice(None)) -> tuple[NDArray, NDArray]:
        """For each row and each of the others: whether the row is significantly better, and whether it is worse."""
        products = self._errors[rows] @ self._errors[others].T
        gaps = self._scores[rows][:, None] - self._scores[others]
        differs = gaps**2 > self._squares[rows][:, None] + self._squares[others] - 2 * products
        return differs & (gaps > 0), differs & (gaps < 0)

    def rank_ranges(self, rows: Sequence[int]) -> list[tuple[int, int]]:
        """The best and the worst rank of some entries."""
        ranges: list[tuple[int, int]] = []
        for start in range(0, len(rows), 256):  # bounds memory
            beats, is_beaten = self.sides(rows[start : start + 256])
            ranges += zip((1 + is_beaten.sum(axis=1)).tolist(), (~beats).sum(axis=1).tolist(), strict=True)
        return ranges


def rank_ranges(values: NDArray, draws: NDArray) -> list[tuple[int, int]]:
    """Compute every entry's best and worst rank, testing each pair once."""
    order = np.argsort(-values, kind="stable")
    tests = PairedTests(values[order], draws[order])
    better, worse = np.zeros(len(order), int), np.zeros(len(order), int)
    for start in range(0, len(order), 256):  # each against those that follow it
        block, rest = slice(start, start + 256), slice(start, None)
        beats, _ = tests.sides(block, rest)
        worse[order[block]] += beats.sum(axis=1)
        better[order[rest]] += beats.sum(axis=0)
    return list(zip((1 + better).tolist(), (len(order) - worse).tolist(), strict=True))


@dataclass
class RunFacts:
    """The stored facts about a run that decide whether it is ranked."""

    id: int
    name: str
    model_id: int  # models that the server saw earlier have lower ones
    kind: str
    parameters: int
    technique: str
    base: str | None
    ability: float | None
    text_loss: float | None  # in bits per byte
    signature: NDArray | None  # the correlation of two runs' signatures is that of their item scores
    doubts: list[Doubt]
    benchmarks: dict[str, dict[str, Any]] = field(default_factory=dict)
    tracks: set[str] = field(default_factory=set)  # those in which it has a score

    def is_on_track(self, suite: Suite, track: str) -> bool:
        if not suite.likelihood_ranks_by:
            return track == BIAS or (TRAINED in self.tracks) == (track == TRAINED)
        result = self.benchmarks.get(suite.likelihood_ranks_by.benchmark.name)
        return bool(result and result["scored"]) == (track in (LIKELIHOOD, LIKELIHOOD_CAUSAL))


def why_unranked(run: RunFacts, suite: Suite, track: str) -> Unranked | None:
    ranking = ranking_of(suite, track)
    assert ranking
    if reason := _why_incomparable(run, suite):
        return Unranked("other-items", reason)
    needed = {each.name for each in (*ranking.benchmarks, *(floor.benchmark for floor in ranking.floors))}
    for doubt in run.doubts:
        if doubt.benchmark in needed or (ranking.pooled and doubt.topic == "bias"):
            return Unranked("below-floor" if doubt.cause == "guessing" else doubt.cause, doubt.sentence)
    results = [run.benchmarks[benchmark.name] for benchmark in ranking.benchmarks]
    if track not in run.tracks or not all(result["scored"] for result in results):
        return Unranked("no-score", ranking.lacking)
    for result in run.benchmarks.values():
        max_skipped = MAX_SKIPPED if result in results else MAX_SKIPPED_ELSEWHERE
        if result["scored"] and result["skipped"] > max_skipped * (result["scored"] + result["skipped"]):
            return Unranked(
                "skipped-items", f"It skipped {result['skipped']} {result['name']} items, more than {max_skipped:.0%}."
            )
    return None


def _why_incomparable(run: RunFacts, suite: Suite) -> str | None:
    for benchmark, fingerprint in suite.benchmarks.items():
        name = benchmark.name
        if not (result := run.benchmarks.get(name)):
            return f"The run lacks {name}."
        if result["scored"] and result["protocol"] != benchmark.protocol:
            return f"It was scored by version {result['protocol']} of the {name} protocol, not {benchmark.protocol}."
        if result["fingerprint"] != fingerprint:
            return f"Its {name} items differ from the suite's."
    return None
