"""Every board's ranks, kept in the database. Whoever changes a board's runs rebuilds them, outside the write lock."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

import numpy as np
from filelock import FileLock, Timeout
from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.pooled import BIT_PRICE, FREE_BITS, LEAN_PRICE, MIN_PAIRS
from evaluation.benchmarks.suite import Suite
from evaluation.files import digest
from evaluation.records import ALL
from leaderboard import ranking
from leaderboard.database import database_path, reading, writing
from leaderboard.entering import enter
from leaderboard.ranking import TRACKS, Candidate, categories_of, ranking_of, why_unranked

ENTERED_AT_ONCE = 50
TOO_FEW = "It has too few items of this category for a rank."
# A row is one model in one precision: rounding alone moves scores.
_NEWEST = """
select id from (select id, max(created) from runs where suite = :suite and not withdrawn group by entry, dtype)
"""


def _rules(suite: Suite) -> str:
    pinned = [(benchmark.name, benchmark.protocol, items) for benchmark, items in suite.benchmarks.items()]
    prices = LEAN_PRICE, BIT_PRICE, FREE_BITS
    return digest(suite.version, pinned, prices, ranking.MAX_SKIPPED, ranking.APART, MIN_PAIRS, _NEWEST)


def _runs(db: Database, suite: str) -> str:
    return str(db.execute("select count(*), sum(withdrawn) from runs where suite = ?", [suite]).fetchone())


def is_current(db: Database, suite: str) -> bool:
    state = [suite, _rules(SUITES[suite]), _runs(db, suite)]
    return db.table("standings_rules").count_where("suite = ? and rules = ? and runs = ?", state) > 0


def ensure(suite: str) -> None:
    """For a reader, who is shown the last standings while a writer makes the next, unless their rules are old."""
    with reading() as db:
        built = db.table("standings_rules").count_where("suite = ? and rules = ?", [suite, _rules(SUITES[suite])])
    if not built:
        refresh([suite])


def refresh(suites: Iterable[str] = SUITES, *, wait: bool = True) -> None:
    """Without `wait`, a board that another process is rebuilding is left to it."""
    with reading() as db:
        stale = [suite for suite in dict.fromkeys(suites) if suite in SUITES and not is_current(db, suite)]
    for suite in stale:
        with suppress(Timeout), FileLock(f"{database_path()}.{suite}.lock", blocking=wait):
            _rebuild(SUITES[suite])


def _rebuild(suite: Suite) -> None:
    """From one state of the database. Whoever adds a run meanwhile waits for the file lock, and rebuilds again."""
    rules, names = _rules(suite), {"suite": suite.name}
    while True:
        with reading() as db:
            if is_current(db, suite.name):
                return
            new = f"{_NEWEST} where id not in (select run_id from entered where rules = :rules)"
            found = islice(db.execute(new, names | {"rules": rules}).fetchall(), ENTERED_AT_ONCE)
            if not (entered := [enter(db, run_id, suite) for (run_id,) in found]):
                state, (rows, categories) = _runs(db, suite.name), _standings(db, suite)
                break
        with writing() as db:
            for each in entered:
                each.write(db, rules)
    with writing() as db:
        db.execute("delete from standings where suite = :suite", names)
        db.conn.executemany("insert into standings values (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
        db.execute(
            "insert or replace into standings_rules values (?, ?, ?, ?)",
            [suite.name, rules, state, json.dumps(categories)],
        )


def _candidates(db: Database, suite: Suite) -> list[Candidate]:
    floors = sorted({floor.benchmark.name for each in suite.rankings for floor in each.floors})
    names = {"suite": suite.name, "floors": json.dumps(floors), "all": ALL}
    named = f"select runs.id, name from runs join models on models.id = model_id where runs.id in ({_NEWEST})"
    found = {run_id: Candidate(run_id, name) for run_id, name in db.execute(named, names)}
    for row in db.query(f"select * from benchmarks where run_id in ({_NEWEST})", names):
        found[row["run_id"]].benchmarks[row["name"]] = row
    for row in db.query(
        f"select * from metrics where run_id in ({_NEWEST}) "
        "and benchmark in (select value from json_each(:floors)) and category = :all",
        names,
    ):
        found[row["run_id"]].metrics[row["benchmark"], row["metric"]] = row
    scored = f"select run_id, track from rank_draws where run_id in ({_NEWEST}) and category = :all"
    for run_id, track in db.execute(scored, names):
        found[run_id].tracks.add(track)
    return sorted(found.values(), key=lambda run: (run.name, run.id))


def _standings(db: Database, suite: Suite) -> tuple[list[tuple], dict[str, list[str]]]:
    """The table's rows, and by track the categories in which some run has a score."""
    runs, filled = _candidates(db, suite), {}
    rows: list[tuple] = []
    for track in (track for track in TRACKS if ranking_of(suite, track)):
        reasons = {run.id: why_unranked(run, suite, track) for run in runs if run.is_on(track)}
        filled[track] = [ALL]
        for category in categories_of(suite, track):
            stored = db.execute(
                "select run_id, value, draws from rank_draws "
                "where run_id in (select value from json_each(?)) and track = ? and category = ?",
                [json.dumps(list(reasons)), track, category],
            )
            scores = {run_id: (value, draws) for run_id, value, draws in stored}
            if scores and category != ALL:
                filled[track].append(category)
            rows += ((suite.name, track, category, n, *row) for n, row in enumerate(_placed(reasons, scores)))
    return rows, filled


def _placed(reasons: dict[int, str | None], scores: dict[int, tuple[float, bytes]]) -> Iterator[tuple]:
    """The best first, and the unranked last."""
    ordered = sorted(reasons, key=lambda run_id: -scores[run_id][0] if run_id in scores else np.inf)
    if ranked := [run_id for run_id in ordered if run_id in scores and not reasons[run_id]]:
        values = np.array([scores[run_id][0] for run_id in ranked])
        draws = np.stack([np.frombuffer(scores[run_id][1], "<f4") for run_id in ranked])
        found = ranking.rank_ranges(values, draws), *ranking.against_the_leader(values, draws)
        for run_id, ranks, firsts, ties in zip(ranked, *found, strict=True):
            yield run_id, *ranks, None, firsts, ties
    for run_id in (run_id for run_id in ordered if reasons[run_id] or run_id not in scores):
        yield run_id, None, None, reasons[run_id] or TOO_FEW, None, None


def ranked_categories(suite: str, track: str) -> dict[str, str]:
    """Those of which the suite has enough items, with their labels."""
    with reading() as db:
        stored = db.execute("select categories from standings_rules where suite = ?", [suite]).fetchone()
    filled = json.loads(stored[0]).get(track, [ALL]) if stored else [ALL]
    return {category: label for category, label in categories_of(SUITES[suite], track).items() if category in filled}


def stamp() -> str:
    """Changes whenever a board may have."""
    with reading() as db:
        runs = db.execute("select count(*), sum(withdrawn) from runs").fetchone()
        return digest(runs, db.execute("select suite, runs from standings_rules order by suite").fetchall())
