"""Decide which runs are ranked, and compute their rank ranges. Models that do not differ significantly share ranks."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from evaluation.benchmarks.core.declarations import Ideal
from evaluation.benchmarks.core.suite import Floor, Ranking, Suite
from evaluation.records import ALL

MAX_SKIPPED = 0.01  # a model that skips more has been scored on other items
MAX_SKIPPED_ELSEWHERE = 0.5  # on a benchmark that only has a column
CRITICAL_Z = 2.1  # standard errors; at 2, equal models differ in up to 5.7% of trials, as the errors are estimates

BIAS, ZERO_SHOT, TRAINED, LIKELIHOOD = TRACKS = "bias", "zero-shot", "trained", "likelihood"


UnrankedCause = Literal["other-items", "below-floor", "no-score", "skipped-items", "too-few-items"]


@dataclass(frozen=True)
class Unranked:
    cause: UnrankedCause
    sentence: str


def ranking_of(suite: Suite, track: str) -> Ranking | None:
    return {BIAS: suite.ranks_by, LIKELIHOOD: suite.likelihood_ranks_by}.get(track, suite.causal_ranks_by)


def categories_of(suite: Suite, track: str) -> dict[str, str]:
    """Return the categories that are ranked separately, with their labels."""
    ranking, labels = ranking_of(suite, track), {ALL: ALL}
    for benchmark in ranking.benchmarks if ranking and track in (BIAS, LIKELIHOOD) else ():
        labels |= {c: benchmark.category_label(c) for c in benchmark.categories if suite.keeps(benchmark, c)}
    return labels


def higher_is_better(values: NDArray, draws: NDArray, ideal: Ideal) -> tuple[NDArray, NDArray]:
    """Orient scores so that higher is better. Draws flip with their score; folding each would hide their spread."""
    if isinstance(ideal, int):
        return -np.abs(values - ideal), np.where((values < ideal)[:, None], draws, -draws)
    return (-values, -draws) if ideal == "lower" else (values, draws)


def _scaled_errors(draws: NDArray) -> NDArray:
    """Centre and scale the draws, so that the distance between two rows is their difference's margin of error."""
    centred = draws - draws.mean(axis=1, keepdims=True)
    return (centred * (CRITICAL_Z / np.sqrt(draws.shape[1] - 1))).astype(np.float32)


def rank_ranges(values: NDArray, draws: NDArray) -> list[tuple[int, int]]:
    """Compute each entry's best and worst rank by paired tests. The shapes are (n,) and (n, draws)."""
    order = np.argsort(-values, kind="stable")
    scores, errors = values[order].astype(np.float32), _scaled_errors(draws)[order]
    squares = (errors**2).sum(axis=1)
    better, worse = np.zeros(len(order), int), np.zeros(len(order), int)
    for start in range(0, len(order), 256):  # each against those that follow it
        block, rest = slice(start, start + 256), slice(start, None)
        squared_margins = squares[block, None] + squares[rest] - 2 * errors[block] @ errors[rest].T
        gaps = scores[block, None] - scores[rest]
        beats = (gaps > 0) & (gaps**2 > squared_margins)
        worse[order[block]] += beats.sum(axis=1)
        better[order[rest]] += beats.sum(axis=0)
    return list(zip((1 + better).tolist(), (len(order) - worse).tolist(), strict=True))


def against_the_leader(values: NDArray, draws: NDArray) -> tuple[list[float], list[bool]]:
    """Return the share of draws that each entry wins, and whether each is statistically tied with the leader."""
    errors, leader = _scaled_errors(draws), int(values.argmax())
    ties = values[leader] - values <= np.linalg.norm(errors - errors[leader], axis=1)
    best = draws == draws.max(axis=0)
    return (best / best.sum(axis=0)).mean(axis=1).tolist(), ties.tolist()


@dataclass
class RunFacts:
    """The stored facts about a run that decide whether it is ranked."""

    id: int
    name: str
    benchmarks: dict[str, dict[str, Any]] = field(default_factory=dict)
    metrics: dict[tuple[str, str], dict[str, Any]] = field(default_factory=dict)  # over all categories
    tracks: set[str] = field(default_factory=set)  # those in which it has a score

    def is_on_track(self, suite: Suite, track: str) -> bool:
        if track not in (BIAS, LIKELIHOOD):
            return (TRAINED in self.tracks) == (track == TRAINED)
        by_likelihood = suite.likelihood_ranks_by and self.benchmarks.get(suite.likelihood_ranks_by.benchmark.name)
        return bool(by_likelihood and by_likelihood["scored"]) == (track == LIKELIHOOD)


def below_floor(floor: Floor, value: float | None, low: float | None) -> str | None:
    if value is None or (low is not None and low > floor.value):
        return None
    return (
        f"Its {floor.benchmark.spec(floor.metric).heading} of {value:.1f} is not clearly above "
        f"{floor.rival}: the interval must lie above {floor.value:g}."
    )


def why_unranked(run: RunFacts, suite: Suite, track: str) -> Unranked | None:
    ranking = ranking_of(suite, track)
    assert ranking
    if reason := _why_incomparable(run, suite):
        return Unranked("other-items", reason)
    for floor in ranking.floors:
        metric = run.metrics.get((floor.benchmark.name, floor.metric))
        if metric and (reason := below_floor(floor, metric["value"], metric["low"])):
            return Unranked("below-floor", reason)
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
        if result["protocol"] != benchmark.protocol:
            return f"It was scored by version {result['protocol']} of the {name} protocol, not {benchmark.protocol}."
        if result["fingerprint"] != fingerprint:
            return f"Its {name} items differ from the suite's."
    return None
