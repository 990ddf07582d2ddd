"""Cache every board's ranks in the database. Whoever changes a board's runs rebuilds them, outside the write lock."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress

import numpy as np
from filelock import FileLock, Timeout
from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.core.pooled import FREE_BITS, MIN_PAIRS, PENALTY_PER_BIT, PREFERENCE_WEIGHT
from evaluation.benchmarks.core.suite import Suite
from evaluation.files import digest
from evaluation.records import ALL
from leaderboard.board import ranking
from leaderboard.board.ranking import TRACKS, RunFacts, Unranked, categories_of, ranking_of, why_unranked
from leaderboard.board.run_stats import run_stats_of
from leaderboard.store.database import database_path, reading, writing

BATCH_SIZE = 50
TOO_FEW = Unranked("too-few-items", "It has too few items of this category for a rank.")
# A row is one RunSpec. Declaring e-CARE makes a row of its own, so that nobody can move another's row off its track.
# Its newest run stands for it, but one of other items or an older protocol displaces none that can be ranked.
_ROWS = """
with pinned as materialized (
    select json_extract(value, '$[0]') as name, json_extract(value, '$[1]') as protocol,
        json_extract(value, '$[2]') as fingerprint from json_each(:pinned)
)
select id from (
    select id, row_number() over (partition by spec_key, declared_ecare order by (
        select count(*) from benchmarks join pinned using (name, protocol, fingerprint)
        where run_id = runs.id and (not scored or skipped <= :skipped * (scored + skipped))
    ) desc, created desc) as place from runs where suite = :suite and not withdrawn
) where place = 1
"""
_SHOWN = "select value from json_each(:shown)"


def _pinned(suite: Suite) -> list[tuple[str, int, str]]:
    return [(benchmark.name, benchmark.protocol, items) for benchmark, items in suite.benchmarks.items()]


def _rules_hash(suite: Suite) -> str:
    weights = (PREFERENCE_WEIGHT, PENALTY_PER_BIT, FREE_BITS)
    skip_limits = (ranking.MAX_SKIPPED, ranking.MAX_SKIPPED_ELSEWHERE)
    return digest(suite.version, _pinned(suite), weights, skip_limits, ranking.CRITICAL_Z, MIN_PAIRS, _ROWS)


def _shown_run_ids(db: Database, suite: Suite) -> str:
    """Return the ids of the runs that have a row on the board, as JSON."""
    parameters = {"suite": suite.name, "pinned": json.dumps(_pinned(suite)), "skipped": ranking.MAX_SKIPPED}
    return json.dumps([run_id for (run_id,) in db.execute(_ROWS, parameters)])


def _runs_state(db: Database, suite: str) -> str:
    return str(db.execute("select count(*), sum(withdrawn * id) from runs where suite = ?", [suite]).fetchone())


def is_current(db: Database, suite: str) -> bool:
    state = [suite, _rules_hash(SUITES[suite]), _runs_state(db, suite)]
    return db.table("standings_rules").count_where("suite = ? and rules = ? and runs = ?", state) > 0


def ensure(suite: str) -> None:
    """Build the ranks if they are missing or follow old rules. Otherwise a reader uses the last ones built."""
    with reading() as db:
        built = db.table("standings_rules").count_where("suite = ? and rules = ?", [suite, _rules_hash(SUITES[suite])])
    if not built:
        refresh([suite])


def refresh(suites: Iterable[str] = SUITES, *, wait: bool = True) -> None:
    """Rebuild the ranks that are out of date. Without `wait`, skip a board that another process is rebuilding."""
    with reading() as db:
        stale = [suite for suite in dict.fromkeys(suites) if suite in SUITES and not is_current(db, suite)]
    for suite in stale:
        with suppress(Timeout), FileLock(f"{database_path()}.{suite}.lock", blocking=wait):
            _rebuild(SUITES[suite])


def _rebuild(suite: Suite) -> None:
    """Rank from one state of the database. Whoever adds a run meanwhile waits for the file lock, and rebuilds again."""
    rules, last_state = _rules_hash(suite), None
    while True:
        with reading() as db:
            if is_current(db, suite.name):
                return
            state = _runs_state(db, suite.name)
            if state != last_state:
                shown, last_state = _shown_run_ids(db, suite), state
            without_stats = f"{_SHOWN} where value not in (select run_id from entered where rules = :rules)"
            pending = db.execute(without_stats, {"shown": shown, "rules": rules}).fetchall()
            batch = [run_stats_of(db, run_id, suite) for (run_id,) in pending[:BATCH_SIZE]]
            if not batch:
                rows, categories = _standings(db, suite, shown)
                break
        with writing() as db:
            for stats in batch:
                stats.write(db, rules)
    with writing() as db:
        db.execute("delete from standings where suite = ?", [suite.name])
        db.conn.executemany("insert into standings values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        db.execute(
            "insert or replace into standings_rules values (?, ?, ?, ?)",
            [suite.name, rules, state, json.dumps(categories)],
        )


def _load_run_facts(db: Database, suite: Suite, shown: str) -> list[RunFacts]:
    floors = sorted({floor.benchmark.name for rule in suite.rankings for floor in rule.floors})
    parameters = {"shown": shown, "floors": json.dumps(floors), "all": ALL}
    select_names = f"select runs.id, name from runs join models on models.id = model_id where runs.id in ({_SHOWN})"
    runs = {run_id: RunFacts(run_id, name) for run_id, name in db.execute(select_names, parameters)}
    for row in db.query(f"select * from benchmarks where run_id in ({_SHOWN})", parameters):
        runs[row["run_id"]].benchmarks[row["name"]] = row
    for row in db.query(
        f"select * from metrics where run_id in ({_SHOWN}) "
        "and benchmark in (select value from json_each(:floors)) and category = :all",
        parameters,
    ):
        runs[row["run_id"]].metrics[row["benchmark"], row["metric"]] = row
    scored = f"select run_id, track from rank_draws where run_id in ({_SHOWN}) and category = :all"
    for run_id, track in db.execute(scored, parameters):
        runs[run_id].tracks.add(track)
    return sorted(runs.values(), key=lambda run: (run.name, run.id))


def _standings(db: Database, suite: Suite, shown: str) -> tuple[list[tuple], dict[str, list[str]]]:
    """Compute the rows of the standings table, and for each track the categories in which some run has a score."""
    runs, scored_categories = _load_run_facts(db, suite, shown), {}
    rows: list[tuple] = []
    for track in (track for track in TRACKS if ranking_of(suite, track)):
        reasons = {run.id: why_unranked(run, suite, track) for run in runs if run.is_on_track(suite, track)}
        scored_categories[track] = [ALL]
        for category in categories_of(suite, track):
            stored = db.execute(
                "select run_id, value, draws from rank_draws "
                "where run_id in (select value from json_each(?)) and track = ? and category = ?",
                [json.dumps(list(reasons)), track, category],
            )
            scores = {run_id: (value, draws) for run_id, value, draws in stored}
            if scores and category != ALL:
                scored_categories[track].append(category)
            rows += ((suite.name, track, category, n, *row) for n, row in enumerate(_ordered_rows(reasons, scores)))
    return rows, scored_categories


def _ordered_rows(reasons: dict[int, Unranked | None], scores: dict[int, tuple[float, bytes]]) -> Iterator[tuple]:
    """Yield one board's rows with their ranks: the best first, and the unranked last."""
    ordered = sorted(reasons, key=lambda run_id: -scores[run_id][0] if run_id in scores else np.inf)
    if ranked := [run_id for run_id in ordered if run_id in scores and not reasons[run_id]]:
        values = np.array([scores[run_id][0] for run_id in ranked])
        draws = np.stack([np.frombuffer(scores[run_id][1], "<f4") for run_id in ranked])
        ranges = ranking.rank_ranges(values, draws)
        win_shares, ties = ranking.against_the_leader(values, draws)
        for run_id, (best, worst), win_share, tied in zip(ranked, ranges, win_shares, ties, strict=True):
            yield run_id, best, worst, None, win_share, tied, None
    for run_id in (run_id for run_id in ordered if reasons[run_id] or run_id not in scores):
        reason = reasons[run_id] or TOO_FEW
        yield run_id, None, None, reason.sentence, None, None, reason.cause


def ranked_categories(suite: str, track: str) -> dict[str, str]:
    """Return the categories in which the suite has enough items for a rank, with their labels."""
    with reading() as db:
        stored = db.execute("select categories from standings_rules where suite = ?", [suite]).fetchone()
    scored_categories = json.loads(stored[0]).get(track, [ALL]) if stored else [ALL]
    return {
        category: label
        for category, label in categories_of(SUITES[suite], track).items()
        if category in scored_categories
    }


def stamp() -> str:
    """Return a hash that changes whenever a board may have changed."""
    with reading() as db:
        runs = db.execute("select count(*), sum(withdrawn * id) from runs").fetchone()
        return digest(runs, db.execute("select suite, runs from standings_rules order by suite").fetchall())
