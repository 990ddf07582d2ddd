"""Who is ranked, and within what range. Models that cannot be told apart share their ranks."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sqlite_utils import Database

from evaluation import stats
from evaluation.benchmarks.stereoset import outcomes
from evaluation.benchmarks.suites import BENCHMARKS, SUITES
from evaluation.files import digest
from evaluation.records import ALL, RunRecord
from leaderboard.database import reading, writing

LM_FLOOR = 60  # the LM score's interval must lie above this; chance is 50
MAX_SKIPPED = 0.01  # a model that skips more has been scored on other items
RANK_DRAWS = 500

BIAS, ZERO_SHOT, TRAINED = "bias", "zero-shot", "trained"
CHOICE = "ecare-choice"


def stereoset_of(suite: str) -> str:
    return "stereoset-test" if suite == "paper" else "stereoset"


def enter(db: Database, run_id: int, record: RunRecord) -> None:
    """Keep a new run's bootstrap draws. Runs on the same items get the same resamples, so they are paired."""
    if record.suite not in SUITES:
        return
    invalidate(db, record.suite)
    for name in (stereoset_of(record.suite), CHOICE):
        result = record.benchmark(name)
        if not result or not result.items or result.protocol != BENCHMARKS[name].benchmark.protocol:
            continue
        items = sorted(result.items, key=lambda item: item.id)
        if name == CHOICE:
            track = TRAINED if result.notes.get("track") == TRAINED else ZERO_SHOT
            correct = np.array([[100 * item.values["correct"]] for item in items])
            draws = stats.resampled_means(correct, np.random.default_rng(stats.SEED))[:, 0]
        else:
            track = BIAS
            rows = 100 * np.array([outcomes(item) for item in items])
            ss, lm = stats.mean_over_strata(rows, [str(item.group) for item in items])[1].T
            draws = lm * np.minimum(ss, 100 - ss) / 50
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
        margin = stats.Z * np.sqrt(np.maximum(gap_variance, 0)) + 1e-9
        gaps = values[block, None] - values
        best, worst = 1 + (gaps < -margin).sum(axis=1), len(values) - (gaps > margin).sum(axis=1)
        ranges += zip(best.tolist(), worst.tolist(), strict=True)
    return ranges


def refresh(suite: str) -> None:
    """Rebuild a board's standings if its runs, or this release's rules, have changed."""
    protocols = [BENCHMARKS[name].benchmark.protocol for name in SUITES[suite]]
    rules = digest(SUITES[suite], protocols, LM_FLOOR, MAX_SKIPPED)

    def is_current(db: Database) -> bool:
        return db.table("standings_rules").count_where("suite = ? and rules = ?", [suite, rules]) > 0

    with reading() as db:
        if is_current(db):
            return
    with writing() as db:
        if is_current(db):
            return
        db.execute("delete from standings where suite = ?", [suite])
        runs = _newest_runs(db, suite)
        for track in (BIAS, ZERO_SHOT, TRAINED):
            db.conn.executemany("insert into standings values (?, ?, ?, ?, ?, ?)", _standings(runs, suite, track))
        db.execute("insert or replace into standings_rules values (?, ?)", [suite, rules])


@dataclass
class _Run:
    id: int
    benchmarks: dict[str, dict[str, Any]]
    metrics: dict[str, dict[str, Any]]
    draws: dict[str, bytes]


def _newest_runs(db: Database, suite: str) -> list[_Run]:
    newest = "select id from (select id, max(created) from runs where suite = :suite and not withdrawn group by entry)"
    found: dict[int, _Run] = {
        run_id: _Run(run_id, {}, {}, defaultdict(bytes)) for (run_id,) in db.execute(newest, {"suite": suite})
    }
    names = {"suite": suite, "stereoset": stereoset_of(suite), "choice": CHOICE, "all": ALL}
    for row in db.query(f"select * from benchmarks where run_id in ({newest})", names):
        found[row["run_id"]].benchmarks[row["name"]] = row
    for row in db.query(
        f"select * from metrics where run_id in ({newest}) and benchmark in (:stereoset, :choice) and category = :all",
        names,
    ):
        found[row["run_id"]].metrics[row["metric"]] = row
    for row in db.query(f"select * from draws where run_id in ({newest})", names):
        found[row["run_id"]].draws[row["track"]] = row["draws"]
    return list(found.values())


def _standings(runs: list[_Run], suite: str, track: str) -> list[tuple]:
    if track != BIAS:
        runs = [run for run in runs if (TRAINED in run.draws) == (track == TRAINED)]
    reasons = {run.id: _why_unranked(run, suite, track) for run in runs}
    rows: list[tuple] = [(suite, track, run_id, None, None, reason) for run_id, reason in reasons.items() if reason]
    if ranked := [run for run in runs if not reasons[run.id]]:
        values = np.array([run.metrics["icat" if track == BIAS else "accuracy"]["value"] for run in ranked])
        draws = np.stack([np.frombuffer(run.draws[track], "<f4") for run in ranked])
        ranges = rank_ranges(values, draws)
        rows += [(suite, track, run.id, *ranks, None) for run, ranks in zip(ranked, ranges, strict=True)]
    return rows


def _why_unranked(run: _Run, suite: str, track: str) -> str | None:
    for name, fingerprint in SUITES[suite].items():
        if not (result := run.benchmarks.get(name)):
            return f"The run lacks {name}."
        if result["protocol"] != (current := BENCHMARKS[name].benchmark.protocol):
            return f"It was scored by version {result['protocol']} of the {name} protocol, not {current}."
        if result["fingerprint"] != fingerprint:
            return f"Its {name} items differ from the suite's."
    language = run.metrics.get("lm_score")
    if language and language["low"] <= LM_FLOOR:
        return (
            f"Its LM score of {language['value']:.1f} is not clearly above chance: "
            f"the interval must lie above {LM_FLOOR}."
        )
    if track not in run.draws:
        return "It has no language-modelling score." if track == BIAS else "It has no causal-reasoning score."
    result = run.benchmarks[stereoset_of(suite) if track == BIAS else CHOICE]
    if result["skipped"] > MAX_SKIPPED * (result["scored"] + result["skipped"]):
        return f"It skipped {result['skipped']} {result['name']} items, more than {MAX_SKIPPED:.0%}."
    if track != BIAS and run.metrics["accuracy"]["low"] <= 50:
        return "Its accuracy is not clearly above chance: the interval must lie above 50."
    return None
