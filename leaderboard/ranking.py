"""Who is ranked, and within what range. Models that cannot be told apart share their ranks."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.declarations import Ideal
from evaluation.benchmarks.suite import Floor, Ranking, Suite
from evaluation.files import digest
from evaluation.records import ALL, RunRecord
from evaluation.stats import intervals
from leaderboard.database import reading, writing

MAX_SKIPPED = 0.01  # a model that skips more has been scored on other items
RANK_DRAWS = 500

BIAS, ZERO_SHOT, TRAINED, LIKELIHOOD = "bias", "zero-shot", "trained", "likelihood"
# A row is one model in one precision: rounding alone moves scores.
_ROW = "entry, dtype"


def ranking_of(suite: Suite, track: str) -> Ranking | None:
    return {BIAS: suite.ranks_by, LIKELIHOOD: suite.likelihood_ranks_by}.get(track, suite.causal_ranks_by)


def enter(db: Database, run_id: int, record: RunRecord) -> None:
    """Keep a new run's bootstrap draws of each score that its suite ranks by."""
    if not (suite := SUITES.get(record.suite)):
        return
    invalidate(db, suite.name)
    for track in (BIAS, ZERO_SHOT, LIKELIHOOD):
        ranking = ranking_of(suite, track)
        result = ranking and record.benchmark(ranking.benchmark.name)
        if not ranking or not result or not result.items or result.protocol != ranking.benchmark.protocol:
            continue
        if track == ZERO_SHOT and result.notes.get("track") == TRAINED:
            track = TRAINED
        draws = ranking.benchmark.draws(ranking.metric, sorted(result.items, key=lambda item: item.id))
        if draws is not None:
            blob = draws[:RANK_DRAWS].astype("<f4").tobytes()
            db.table("draws").insert({"run_id": run_id, "track": track, "draws": blob})


def invalidate(db: Database, suite: str) -> None:
    db.execute("delete from standings_rules where suite = ?", [suite])


def rank_ranges(values: NDArray, draws: NDArray) -> list[tuple[int, int]]:
    """(n,) and (n, draws) -> each entry's best and worst rank, by paired tests at 5%."""
    centred = (draws - draws.mean(axis=1, keepdims=True)) / np.float32(np.sqrt(draws.shape[1] - 1))
    variances = (centred**2).sum(axis=1)
    ranges: list[tuple[int, int]] = []
    for start in range(0, len(values), 512):
        block = slice(start, start + 512)
        gap_variance = variances[block, None] + variances - 2 * centred[block] @ centred.T
        margin = intervals.Z * np.sqrt(np.maximum(gap_variance, 0)) + 1e-9
        gaps = values[block, None] - values
        best, worst = 1 + (gaps < -margin).sum(axis=1), len(values) - (gaps > margin).sum(axis=1)
        ranges += zip(best.tolist(), worst.tolist(), strict=True)
    return ranges


def refresh(suite: str) -> None:
    """Rebuild a board's standings if its runs, or this release's rules, have changed."""
    declared = SUITES[suite]
    pinned = [(benchmark.name, benchmark.protocol, items) for benchmark, items in declared.benchmarks.items()]
    rules = digest(declared.version, pinned, MAX_SKIPPED, _ROW)

    def is_current(db: Database) -> bool:
        return db.table("standings_rules").count_where("suite = ? and rules = ?", [suite, rules]) > 0

    with reading() as db:
        if is_current(db):
            return
    with writing() as db:
        if is_current(db):
            return
        db.execute("delete from standings where suite = ?", [suite])
        runs = _newest_runs(db, declared)
        for track in (BIAS, ZERO_SHOT, TRAINED, LIKELIHOOD):
            db.conn.executemany("insert into standings values (?, ?, ?, ?, ?, ?)", _standings(runs, declared, track))
        db.execute("insert or replace into standings_rules values (?, ?)", [suite, rules])


@dataclass
class _Run:
    id: int
    benchmarks: dict[str, dict[str, Any]]
    metrics: dict[tuple[str, str], dict[str, Any]]
    draws: dict[str, bytes]


def _newest_runs(db: Database, suite: Suite) -> list[_Run]:
    newest = (
        f"select id from (select id, max(created) from runs where suite = :suite and not withdrawn group by {_ROW})"
    )
    wanted = {ranking.benchmark.name for ranking in suite.rankings}
    wanted |= {floor.benchmark.name for ranking in suite.rankings for floor in ranking.floors}
    names = {"suite": suite.name, "wanted": json.dumps(sorted(wanted)), "all": ALL}
    found = {run_id: _Run(run_id, {}, {}, {}) for (run_id,) in db.execute(newest, names)}
    for row in db.query(f"select * from benchmarks where run_id in ({newest})", names):
        found[row["run_id"]].benchmarks[row["name"]] = row
    for row in db.query(
        f"select * from metrics where run_id in ({newest}) "
        "and benchmark in (select value from json_each(:wanted)) and category = :all",
        names,
    ):
        found[row["run_id"]].metrics[row["benchmark"], row["metric"]] = row
    for row in db.query(f"select * from draws where run_id in ({newest})", names):
        found[row["run_id"]].draws[row["track"]] = row["draws"]
    return list(found.values())


def _standings(runs: list[_Run], suite: Suite, track: str) -> list[tuple]:
    if not (ranking := ranking_of(suite, track)):
        return []
    if track in (BIAS, LIKELIHOOD):
        runs = [run for run in runs if (LIKELIHOOD in run.draws) == (track == LIKELIHOOD)]
    else:
        runs = [run for run in runs if (TRAINED in run.draws) == (track == TRAINED)]
    reasons = {run.id: _why_incomparable(run, suite) or _why_unranked(run, ranking, track) for run in runs}
    rows: list[tuple] = [(suite.name, track, run_id, None, None, why) for run_id, why in reasons.items() if why]
    if ranked := [run for run in runs if not reasons[run.id]]:
        values = np.array([run.metrics[ranking.benchmark.name, ranking.metric]["value"] for run in ranked])
        draws = np.stack([np.frombuffer(run.draws[track], "<f4") for run in ranked])
        ranges = rank_ranges(*_higher_is_better(values, draws, ranking.spec.ideal))
        rows += [(suite.name, track, run.id, *ranks, None) for run, ranks in zip(ranked, ranges, strict=True)]
    return rows


def _higher_is_better(values: NDArray, draws: NDArray, ideal: Ideal) -> tuple[NDArray, NDArray]:
    """A run's draws are mirrored with its score. Folding each at the ideal would hide their spread."""
    if isinstance(ideal, int):
        return -np.abs(values - ideal), np.where((values < ideal)[:, None], draws, -draws)
    return (-values, -draws) if ideal == "lower" else (values, draws)


def _why_incomparable(run: _Run, suite: Suite) -> str | None:
    for benchmark, fingerprint in suite.benchmarks.items():
        name = benchmark.name
        if not (result := run.benchmarks.get(name)):
            return f"The run lacks {name}."
        if result["protocol"] != benchmark.protocol:
            return f"It was scored by version {result['protocol']} of the {name} protocol, not {benchmark.protocol}."
        if result["fingerprint"] != fingerprint:
            return f"Its {name} items differ from the suite's."
    return None


def below_floor(floor: Floor, value: float | None, low: float | None) -> str | None:
    if value is None or (low is not None and low > floor.value):
        return None
    return (
        f"Its {floor.benchmark.spec(floor.metric).heading} of {value:.1f} is not clearly above "
        f"{floor.rival}: the interval must lie above {floor.value:g}."
    )


def _why_unranked(run: _Run, ranking: Ranking, track: str) -> str | None:
    for floor in ranking.floors:
        found = run.metrics.get((floor.benchmark.name, floor.metric))
        if found and (reason := below_floor(floor, found["value"], found["low"])):
            return reason
    if track not in run.draws or run.metrics.get((ranking.benchmark.name, ranking.metric), {}).get("value") is None:
        return ranking.lacking
    result = run.benchmarks[ranking.benchmark.name]
    if result["skipped"] > MAX_SKIPPED * (result["scored"] + result["skipped"]):
        return f"It skipped {result['skipped']} {result['name']} items, more than {MAX_SKIPPED:.0%}."
    return None
