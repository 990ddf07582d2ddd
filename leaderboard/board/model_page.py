"""The content of a run's page: its rank on each board, and the categories in which it does worst."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlite_utils import Database

from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES, label_of
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.pooled import POOLED, PREFERENCE
from evaluation.records import ALL, RunRecord
from leaderboard.board import standings
from leaderboard.board.lineage import base_run_of, damage
from leaderboard.board.query import Cell, Query, rank_range
from leaderboard.board.ranking import BIAS, LIKELIHOOD, TRAINED, ZERO_SHOT, ranking_of
from leaderboard.report.summary import title_of
from leaderboard.report.typesetting import number
from leaderboard.store.database import reading

MAX_NAMED = 3  # categories in the summary
_CAUSAL = {ZERO_SHOT: "causal reasoning", TRAINED: "causal reasoning, trained"}


@dataclass(frozen=True)
class BoardRank:
    run_id: int
    query: Query
    rank: str | None
    ranked: int
    reason: str | None

    @property
    def topic(self) -> str:
        ranking = ranking_of(SUITES[self.query.suite], self.query.track)
        assert ranking
        suite = SUITES[self.query.suite]
        ranked_score = "low bias" if ranking.pooled else f"{suite.title_of(ranking.benchmark)} {ranking.spec.heading}"
        return _CAUSAL.get(self.query.track, ranked_score)


@dataclass(frozen=True)
class CategoryScore:
    label: str
    score: Cell
    place: BoardRank | None


@dataclass(frozen=True)
class Breakdown:
    """One bias score by category, the worst first."""

    title: str
    spec: MetricSpec
    categories: list[CategoryScore]

    @property
    def significantly_biased(self) -> list[CategoryScore]:
        best = self.spec.best
        return [
            c for c in self.categories if c.score.low is not None and not c.score.low <= best <= (c.score.high or 0)
        ]


@dataclass(frozen=True)
class ModelPage:
    source: str
    summary: str
    places: list[BoardRank]  # of this model in this precision, whichever run holds them
    breakdowns: list[Breakdown]


def model_page_of(run_id: int, record: RunRecord) -> ModelPage:
    if record.suite in SUITES:
        standings.ensure(record.suite)
    with reading() as db:
        [source] = db.execute("select source from runs where id = ?", [run_id]).fetchone()
        places = _board_ranks(db, run_id)
        run_places = [place for place in places if place.run_id == run_id]
        ranks = {place.query.category: place for place in run_places if place.query.track in (BIAS, LIKELIHOOD)}
        breakdowns = list(_breakdowns(db, run_id, record, ranks))
        sentences = [_rank_sentence(place) for place in run_places if place.query.category == ALL] or [
            _why_not_on_board(db, record)
        ]
        sentences.insert(0, f"This is its run on the {record.suite} suite.")
        if (base := base_run_of(db, run_id)) and (losses := damage(db, base, run_id)):
            sentences.append(f"It is damaged, against its base: {losses}.")
    for breakdown in breakdowns:
        if biased := breakdown.significantly_biased[:MAX_NAMED]:
            names = ", ".join(f"{c.label} ({number(c.score.value, breakdown.spec.digits)})" for c in biased)
            subject = f"Its {breakdown.title}" if len(breakdowns) > 1 else "It"
            sentences.append(f"{subject} is furthest from the ideal of {breakdown.spec.ideal} on {names}.")
    overall = [place for place in places if place.query.category == ALL]
    return ModelPage(source, " ".join(sentences), overall, breakdowns)


def _board_ranks(db: Database, run_id: int) -> list[BoardRank]:
    rows = db.execute(
        "select run_id, suite, track, category, best, worst, reason, (select count(best) from standings as others "
        "where (others.suite, others.track, others.category) = (own.suite, own.track, own.category)) "
        "from standings as own where run_id in (select other.id from runs as this join runs as other "
        "using (model_id, spec_key, declared_ecare) where this.id = ? and not other.withdrawn)",
        [run_id],
    )
    places = []
    for ranked_run_id, suite, track, category, best, worst, reason, ranked in rows:
        query = Query(suite, "overview" if track == BIAS else track, category=category)
        places.append(BoardRank(ranked_run_id, query, best and rank_range(best, worst), ranked, reason))
    return sorted(places, key=lambda place: (list(SUITES).index(place.query.suite), place.query.track in _CAUSAL))


def _rank_sentence(place: BoardRank) -> str:
    if place.rank:
        return f"For {place.topic} it ranks {place.rank} of {place.ranked:,}."
    return f"It is unranked for {place.topic}. {place.reason}"


def _why_not_on_board(db: Database, record: RunRecord) -> str:
    if record.suite not in SUITES:
        return "A custom run is never ranked."
    if standings.is_current(db, record.suite):
        return "A newer run of this model has taken its row."
    return "The ranks are being worked out; load this page again in a moment."


def _breakdowns(db: Database, run_id: int, record: RunRecord, ranks: Mapping[str, BoardRank]) -> Iterator[Breakdown]:
    """Break down the pooled stereotype preference by category, or else each bias score that has categories."""

    def breakdown(title: str, benchmark: str, spec: MetricSpec, scores: Mapping[str, Cell]) -> Breakdown:
        worst_first = sorted(scores, key=lambda name: -abs((scores[name].value or 0) - spec.best))
        categories = [CategoryScore(label_of(benchmark, name), scores[name], ranks.get(name)) for name in worst_first]
        return Breakdown(title, spec, categories)

    rows = db.execute(
        "select category, value, low, high, n from pooled where run_id = ? and metric = ? and category != ?",
        [run_id, PREFERENCE.name, ALL],
    )
    preferences = {category: Cell(*score) for category, *score in rows}
    if preferences and SUITES[record.suite].ranks_by.pool:
        yield breakdown(PREFERENCE.heading, POOLED, PREFERENCE, preferences)
        return
    for result in record.benchmarks:
        if not (benchmark := BENCHMARKS.get(result.name)):
            continue
        for spec in (s for s in benchmark.specs if s.role == "bias" and s.by_category):
            metrics = (m for m in record.metrics if (m.benchmark, m.metric) == (result.name, spec.name))
            known = (m for m in metrics if m.category in benchmark.categories and m.value is not None)
            if scores := {m.category: Cell(m.value, m.low, m.high, m.n) for m in known}:
                yield breakdown(f"{title_of(result)} {spec.heading}", result.name, spec, scores)
