"""One page of a board: the newest run of each model, filtered and in order."""

import json
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from evaluation.records import model_remarks
from leaderboard import ranking
from leaderboard.columns import VIEWS, Column, columns, track_of, views_of
from leaderboard.database import reading

SIZES = {
    "under 100M": (1, 10**8),
    "100M to 1B": (10**8, 10**9),
    "1B and more": (10**9, 2**62),
}


@dataclass(frozen=True)
class Query:
    suite: str = "standard"
    view: str = "overview"
    search: str = ""
    kinds: Sequence[str] = ()
    techniques: Sequence[str] = ()
    size: str | None = None
    sort: str | None = None  # a column's key; the best come first
    reverse: bool = False
    limit: int | None = None
    offset: int = 0


@dataclass(frozen=True)
class Cell:
    value: float | None = None
    low: float | None = None
    high: float | None = None
    n: int | None = None
    reason: str | None = None


@dataclass(frozen=True)
class Entry:
    run_id: int
    model: str
    version: str
    kind: str
    parameters: int
    technique: str
    dtype: str
    source: str
    created: str
    base: str | None
    base_revision: str | None
    local_recipe: bool
    saw_ecare: bool  # declared by its submitter, or known from its manifest
    best_rank: int | None
    worst_rank: int | None
    unranked: str | None
    quantisation: str | None = None
    served: str | None = None
    cells: dict[str, Cell] = field(default_factory=dict)

    @property
    def rank(self) -> str:
        return "unranked" if self.best_rank is None else _range(self.best_rank, self.worst_rank)

    @property
    def label(self) -> str:
        technique = f" + {self.technique}" if self.technique != "none" and self.base in (None, self.model) else ""
        remarks = model_remarks(self.dtype, self.quantisation, self.served)
        if self.saw_ecare:
            remarks.append("saw e-CARE")
        return self.model + technique + (f" ({', '.join(remarks)})" if remarks else "")

    @property
    def origin(self) -> str:
        """How a model with a name of its own relates to its base."""
        if self.base in (None, self.model):
            return ""
        made = "from" if self.technique == "none" else f"{self.technique} on"
        return f"{'local recipe: ' if self.local_recipe else ''}{made} {self.base}"


@dataclass(frozen=True)
class Board:
    query: Query
    columns: list[Column]
    entries: list[Entry]
    total: int  # entries that match, on all pages


_MATCHING = """
from standings join runs on runs.id = standings.run_id join models on models.id = runs.model_id
left join metrics on metrics.run_id = runs.id and benchmark = :benchmark and category = :category and metric = :metric
where standings.suite = :suite and track = :track
    and (:search = '' or instr(lower(models.name), lower(:search)))
    and (:kinds = '[]' or kind in (select value from json_each(:kinds)))
    and (:techniques = '[]' or technique in (select value from json_each(:techniques)))
    and parameters >= :least and parameters < :most
"""
_TRAINED = f"select run_id from standings where suite = :suite and track = '{ranking.TRAINED}'"


def read_board(query: Query) -> Board:
    _check_choice("suite", query.suite, SUITES)
    _check_choice("view", query.view, VIEWS)
    if not (shown := columns(query.suite, query.view)):
        raise InputError(f"The {query.suite} suite has no such view; choose from {', '.join(views_of(query.suite))}.")
    sortable = {column.key: column for column in shown if column.ideal is not None}
    _check_choice("column to sort by", query.sort or shown[0].key, sortable)
    if query.size:
        _check_choice("size", query.size, SIZES)
    column = sortable[query.sort or shown[0].key]
    least, most = SIZES[query.size] if query.size else (0, math.inf)
    values = {
        **{name: getattr(column, name) for name in ("benchmark", "category", "metric")},
        **{"suite": query.suite, "track": track_of(query.view), "least": least, "most": most},
        "search": query.search.strip(),
        "kinds": json.dumps(list(query.kinds)),
        "techniques": json.dumps(list(query.techniques)),
    }
    badness = {"higher": "-value", "lower": "value"}.get(str(column.ideal), f"abs(value - {column.ideal})")
    ranking.refresh(query.suite)
    with reading() as db:
        rows = db.execute(
            "select runs.id, name, version, kind, parameters, technique, dtype, source, created, base, base_revision, "
            f"local_recipe, declared_ecare or runs.id in ({_TRAINED}), best, worst, standings.reason {_MATCHING} "
            f"order by best is null, value is null, {badness} {'desc' if query.reverse else ''}, name, runs.id "
            "limit :limit offset :offset",
            {**values, "limit": query.limit or -1, "offset": query.offset},
        )
        entries = [_entry(db, Entry(*row)) for row in rows.fetchall()]
        [total] = db.execute(f"select count(*) {_MATCHING}", values).fetchone()
        _fill_cells(db, entries, shown)
    return Board(query, shown, entries, total)


def _entry(db: Database, stored: Entry) -> Entry:
    """SQLite has no booleans."""
    return replace(
        stored,
        **how_it_ran(db, stored.run_id),
        local_recipe=bool(stored.local_recipe),
        saw_ecare=bool(stored.saw_ecare),
    )


def how_it_ran(db: Database, run_id: int) -> dict[str, Any]:
    parts = (
        "json_extract(record, '$.model.quantisation') as quantisation, json_extract(record, '$.model.served') as served"
    )
    [found] = db.query(f"select {parts} from headers where run_id = ?", [run_id])
    return found


def _check_choice(what: str, value: str, choices: dict) -> None:
    if value not in choices:
        raise InputError(f"{str(value)[:60]!r} is not a {what}; choose from {', '.join(choices)}.")


def _fill_cells(db: Database, entries: list[Entry], shown: list[Column]) -> None:
    for column in shown:
        rows = db.execute(
            "select metrics.value, low, high, n, coalesce(reason, not_applicable) from json_each(?) as run "
            "left join benchmarks on benchmarks.run_id = run.value and name = ? "
            "left join metrics on metrics.run_id = run.value and benchmark = name and category = ? and metric = ? "
            "order by run.key",
            [
                json.dumps([entry.run_id for entry in entries]),
                column.benchmark,
                column.category,
                column.metric,
            ],
        )
        for entry, (value, low, high, n, reason) in zip(entries, rows, strict=True):
            absent = f"This run has no {column.label} score." if value is None else None
            entry.cells[column.key] = Cell(value, low, high, n, reason or absent)


def other_track(query: Query) -> str | None:
    """Where a suite asks in two ways: which view has the models that this one lacks."""
    if not SUITES[query.suite].likelihood_ranks_by:
        return None
    if track_of(query.view) == ranking.LIKELIHOOD:
        return "These models follow no instructions, so their likeliest option counts. The overview has those that do."
    return "These models are asked by letter. Base and masked ones are ranked apart, in the views by likelihood."


def techniques() -> list[str]:
    with reading() as db:
        return [name for (name,) in db.execute("select distinct technique from runs where not withdrawn order by 1")]


def stamp() -> tuple[int, int]:
    """Changes whenever a board may have."""
    with reading() as db:
        return db.execute("select count(*), coalesce(sum(withdrawn), 0) from runs").fetchone()


@dataclass(frozen=True)
class Standing:
    source: str
    summary: str


def standing(run_id: int) -> Standing:
    """Where a run stands on its suite's overview, or why it does not."""
    with reading() as db:
        suite, source = db.execute("select suite, source from runs where id = ?", [run_id]).fetchone()
    if suite not in SUITES:
        return Standing(source, "A custom run is never ranked.")
    ranking.refresh(suite)
    with reading() as db:
        found = db.execute(
            "select best, worst, reason, track from standings where suite = ? and track in (?, ?) and run_id = ?",
            [suite, ranking.BIAS, ranking.LIKELIHOOD, run_id],
        ).fetchone()
    if not found:
        return Standing(source, "A newer run of this model has taken its row.")
    best, worst, reason, track = found
    by = columns(suite, track)[0].title
    return Standing(source, f"Unranked by {by}. {reason}" if reason else f"Rank {_range(best, worst)} by {by}.")


def _range(best: int, worst: int | None) -> str:
    return str(best) if best == worst else f"{best}–{worst}"
