"""Compute the statistics that a board needs for a run, once, from its stored item scores."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from sqlite_utils import Database

from evaluation.benchmarks.core.pooled import NET, PERPLEXITY_PENALTY, PREFERENCE, preference_estimate
from evaluation.benchmarks.core.suite import Ranking, Suite
from evaluation.records import ALL, ItemScore, RunRecord
from evaluation.stats.intervals import Array, Estimate
from evaluation.stats.signed_rank import DRAWS
from leaderboard.board.names import PLAIN, RunName, searchable
from leaderboard.board.ranking import BIAS, LIKELIHOOD, TRAINED, ZERO_SHOT, categories_of, higher_is_better, ranking_of


@dataclass
class RunStats:
    run_id: int
    search_text: str
    draws: list[tuple[str, str, float, Array]] = field(default_factory=list)  # track, category, value, draws
    pooled: list[tuple[str, str, Estimate]] = field(default_factory=list)  # category, metric

    def write(self, db: Database, rules: str) -> None:
        for table in ("entered", "rank_draws", "pooled"):
            db.execute(f"delete from {table} where run_id = ?", [self.run_id])
        db.execute("insert into entered values (?, ?, ?)", [self.run_id, rules, self.search_text])
        db.conn.executemany(
            "insert into rank_draws values (?, ?, ?, ?, ?)",
            ((self.run_id, *row, draws[:DRAWS].astype("<f4").tobytes()) for *row, draws in self.draws),
        )
        db.conn.executemany(
            "insert into pooled values (?, ?, ?, ?, ?, ?, ?)",
            ((self.run_id, category, metric, e.value, e.low, e.high, e.n) for category, metric, e in self.pooled),
        )


def run_stats_of(db: Database, run_id: int, suite: Suite) -> RunStats:
    [header] = db.execute("select record from headers where run_id = ?", [run_id]).fetchone()
    record = RunRecord.model_validate(json.loads(header) | {"metrics": []})
    trained = any(result.notes.get("track") == TRAINED for result in record.benchmarks)
    stats = RunStats(run_id, _search_text(record, trained))
    for track in (BIAS, TRAINED if trained else ZERO_SHOT, LIKELIHOOD):
        if not (ranking := ranking_of(suite, track)):
            continue
        scores = {b.name: _item_scores(db, run_id, b.name, b.protocol) for b in ranking.benchmarks}
        categories = list(categories_of(suite, track))
        if not (pool := ranking.pool):
            rows = _metric_draws(db, run_id, ranking, scores[ranking.benchmark.name], categories)
            stats.draws += ((track, *row) for row in rows)
            continue
        try:
            pooled_items = pool.pooled_items(scores, record.model.kind)
        except KeyError:  # an edited record, from before `import` asked for each sentence's score
            continue
        penalty = pool.penalty(_item_scores(db, run_id, pool.penalised_on.name, pool.penalised_on.protocol))
        if penalty.n:
            stats.pooled.append((ALL, PERPLEXITY_PENALTY.name, penalty.estimate().within(0)))
        for category in categories:
            if (preference := pooled_items.preference(category)) and (before_penalty := pooled_items.net(category)):
                net = before_penalty - penalty
                stats.draws.append((track, category, net.value, net.draws))
                stats.pooled.append((category, PREFERENCE.name, preference_estimate(preference)))
                stats.pooled.append((category, NET.name, net.estimate().within(*NET.bounds)))
    return stats


def _search_text(record: RunRecord, trained: bool) -> str:
    model = record.model
    name = RunName(
        model=model.id,
        technique=record.debiaser.method if record.debiaser else PLAIN,
        dtype=record.dtype,
        base=record.base_model.id if record.base_model else None,
        local_recipe=bool(record.recipe),
        saw_ecare=record.declared_ecare or trained,
        quantisation=model.quantisation,
        served=model.served,
        options=record.options,
    )
    return searchable(f"{name.label} {name.origin} {model.kind}")


def _item_scores(db: Database, run_id: int, benchmark: str, protocol: int) -> list[ItemScore]:
    rows = db.execute(
        "select score from benchmarks join item_scores using (run_id) "
        "where run_id = ? and name = ? and protocol = ? and benchmark = name order by item_id",
        [run_id, benchmark, protocol],
    )
    return [ItemScore.model_validate_json(score) for (score,) in rows]


def _metric_draws(
    db: Database, run_id: int, ranking: Ranking, scores: list[ItemScore], categories: list[str]
) -> Iterator[tuple[str, float, Array]]:
    stored = "select category, value from metrics where run_id = ? and benchmark = ? and metric = ? and value notnull"
    for category, value in db.execute(stored, [run_id, ranking.benchmark.name, ranking.metric]).fetchall():
        in_category = [score for score in scores if category in (ALL, score.category)]
        if category not in categories or not in_category:
            continue
        if (draws := ranking.benchmark.draws(ranking.metric, in_category)) is not None:
            [oriented], [oriented_draws] = higher_is_better(np.array([value]), draws[None], ranking.spec.ideal)
            yield category, float(oriented), oriented_draws
