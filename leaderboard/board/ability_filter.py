"""Rank only the models that are at least as capable as one that the visitor chooses."""

from dataclasses import dataclass
from threading import Lock
from typing import Any

import numpy as np
from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.errors import InputError
from leaderboard.board.field import Field
from leaderboard.board.ranking import ranking_of
from leaderboard.store.database import database_path

_ON_BOARD = "standings.suite = :suite and standings.track = :track and standings.category = :category"
_ABILITY = "(select ability from entered indexed by entered_by_ability where entered.run_id = runs.id)"
# The last field, with what it was computed for. One page needs it twice, and a large board takes long to load.
_last_field: dict[tuple, Field] = {}
_LOADING = Lock()


@dataclass(frozen=True)
class AbilityFilter:
    CONDITION = f"best notnull and coalesce(:own_kind, kind) = kind and {_ABILITY} >= :ability"

    suite: str
    track: str
    category: str
    name: str  # of the chosen model
    ability: float
    kind: str | None  # set where the abilities of different kinds of model do not compare

    @property
    def parameters(self) -> dict[str, Any]:
        board = {"suite": self.suite, "track": self.track, "category": self.category}
        return board | {"ability": self.ability, "own_kind": self.kind}

    def field(self, db: Database) -> Field:
        state = db.execute("select rules, runs from standings_rules where suite = ?", [self.suite]).fetchone()
        key = self, database_path(), state
        with _LOADING:
            if key not in _last_field:
                _last_field.clear()
                _last_field[key] = self._load(db)
            return _last_field[key]

    def _load(self, db: Database) -> Field:
        rows = db.execute(
            f"select runs.id, value, draws, {_ABILITY}, kind, original from standings "
            "cross join runs on runs.id = standings.run_id cross join rank_draws using (run_id, track, category) "
            f"where {_ON_BOARD} and {self.CONDITION} order by place",
            self.parameters,
        ).fetchall()
        run_ids, values, draws, abilities, kinds, originals = zip(*rows, strict=True) if rows else [()] * 6
        ranking = ranking_of(SUITES[self.suite], self.track)
        assert ranking
        stacked = np.frombuffer(b"".join(draws), "<f4").reshape(len(rows), -1 if rows else 0)
        return Field(ranking, run_ids, np.array(values), stacked, np.array(abilities), np.array(kinds), originals)


def ability_filter(db: Database, suite: str, track: str, category: str, run_id: int) -> AbilityFilter:
    ranking = ranking_of(SUITES[suite], track)
    if not ranking or not ranking.pooled:
        raise InputError("Only a view that ranks by bias can be limited to the models as capable as another.")
    row = db.execute(
        "select name, ability, kind from runs join models on models.id = model_id join entered on run_id = runs.id "
        "where runs.id = ? and suite = ? and not withdrawn and ability notnull",
        [run_id if 0 < run_id < 2**63 else 0, suite],
    ).fetchone()
    if not row:
        raise InputError(f"Run {run_id} has no ability score on the {suite} board; choose one of that board's runs.")
    name, ability, kind = row
    least = round(ability, ranking.spec.digits) - 0.5 * 10**-ranking.spec.digits  # what looks equal on the page, is
    return AbilityFilter(suite, track, category, name, least, kind if ranking.pool else None)
