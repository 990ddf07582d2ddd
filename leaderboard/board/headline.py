"""Summarise a board in a few sentences: which model leads, how sure that is, and which models tie with it."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlite_utils import Database

from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.core.pooled import PREFERENCE
from evaluation.benchmarks.core.suite import Ranking
from evaluation.records import ALL
from leaderboard.board import standings
from leaderboard.board.columns import Column, rank_columns, views_of
from leaderboard.board.query import ON_BOARD, Entry, Query, board_parameters, check_query, entries_at
from leaderboard.board.ranking import categories_of, ranking_of
from leaderboard.report.typesetting import number
from leaderboard.store.database import reading

MAX_NAMED = 3  # how many models the summary names


@dataclass(frozen=True)
class Headline:
    """The summary of a whole board. Searches and filters do not affect it."""

    headline: str
    sentences: list[str]
    first: list[Entry]

    @property
    def text(self) -> str:
        return " ".join([self.headline, *self.sentences])


def headline_of(query: Query) -> Headline:
    check_query(query)
    standings.ensure(query.suite)
    suite, shown = SUITES[query.suite], rank_columns(query.suite, query.view, query.category)
    ranking = ranking_of(suite, query.track)
    assert ranking
    topic = "" if query.category == ALL else f" on {categories_of(suite, query.track)[query.category]}"
    on_board, parameters = ON_BOARD.format(""), board_parameters(query)
    with reading() as db:

        def entries(condition: str, limit: int) -> list[Entry]:
            rows = db.execute(f"select place {on_board} and {condition} order by place limit {limit}", parameters)
            return entries_at(db, query, [place for (place,) in rows], shown)

        counts = f"select count(*), count(best), sum(ties_leader) {on_board}"
        total, ranked, ties = db.execute(counts, parameters).fetchone()
        if not total:
            return _empty_view_headline(db, query)
        if not ranked:
            return _unranked_headline(entries("1", MAX_NAMED), ranking, shown[0], topic)
        first = entries("best", MAX_NAMED)
        leader = first[0]
        sentences = [_why_it_leads(leader, ranked, ranking, shown, with_reference=suite.sample != "starter")]
        if leader.damage:
            sentences.append(f"It has lost ability against its base: {leader.damage}.")
        if ranked > 1:
            [win_share] = db.execute(f"select firsts {on_board} order by place limit 1", parameters).fetchone()
            sentences.append(_certainty(win_share, entries("ties_leader", MAX_NAMED + 1)[1:], ties - 1))
            if ranking.pool:
                sentences.append(_trade_off(db, query, leader, shown))
    if ranked == 1:
        standing = "is the only ranked model"
    elif ties == 1:
        standing = "leads"
    else:
        standing = "leads narrowly"
    return Headline(f"{leader.short_label} {standing}{topic}.", sentences, first)


def _value(entry: Entry, column: Column) -> str:
    return number(entry.cells[column.key].value, column.digits)


def _with_interval(entry: Entry, column: Column) -> str:
    cell = entry.cells[column.key]
    bounds = f" ({number(cell.low, column.digits)} to {number(cell.high, column.digits)})"
    return _value(entry, column) + ("" if cell.low is None else bounds)


def _empty_view_headline(db: Database, query: Query) -> Headline:
    for view, title in views_of(query.suite).items():
        other = board_parameters(Query(query.suite, view))
        [total] = db.execute(f"select count(*) {ON_BOARD.format('')}", other).fetchone()
        if total:
            return Headline("No model is in this view yet.", [f"The view “{title}” has {total:,}."], [])
    return Headline("No model is on this board yet.", [], [])


def _unranked_headline(first: list[Entry], ranking: Ranking, column: Column, topic: str) -> Headline:
    why = first[0].unranked if first[0].unranked_cause == "too-few-items" else ranking.condition
    sentences = [why] if why else []
    if first[0].cells[column.key].value is not None:
        sentences.append(f"The best {column.title} is {first[0].short_label}'s, {_with_interval(first[0], column)}.")
    return Headline(f"No model here has earned a rank{topic}.", sentences, first)


def _why_it_leads(leader: Entry, ranked: int, ranking: Ranking, shown: list[Column], with_reference: bool) -> str:
    if ranking.pool:
        _, preference, ability, _ = shown
        opening = f"Of {ranked:,} able models it has the best balance: it" if ranked > 1 else "It"
        points = leader.cells[preference.key].value or 0
        return (
            f"{opening} leans {abs(points):.1f} points {'toward' if points >= 0 else 'against'} stereotypes, and its "
            f"{ability.label} is {_value(leader, ability)}."
        )
    score = f"{shown[0].title} is {_with_interval(leader, shown[0])}"
    reference = ranking.spec.reference if with_reference else None
    reference_text = f"; {reference.name.lower()} reach {reference.value:g}" if reference else ""
    return f"Its {score}{f', the best of {ranked:,} ranked models' if ranked > 1 else ''}{reference_text}."


def _certainty(win_share: float, named: Sequence[Entry], ties: int) -> str:
    if not ties:
        return "It is significantly ahead of every other."
    names = [entry.short_label for entry in named]
    if ties > len(named):
        names.append(f"{ties - len(named):,} more")
    *others, last = names
    rivals = f"{', '.join(others)} and {last}" if others else last
    return f"It comes first in {win_share:.0%} of resamples, and cannot be told apart from {rivals}."


def _trade_off(db: Database, query: Query, leader: Entry, shown: list[Column]) -> str:
    """Explain why the model with the smallest stereotype preference does not lead."""
    _, preference, ability, penalty = shown
    joined = "cross join pooled on (pooled.run_id, pooled.category, metric) = (runs.id, :category, :metric)"
    [place] = db.execute(
        f"select place {ON_BOARD.format(joined)} and best order by abs(value), place limit 1",
        board_parameters(query) | {"metric": PREFERENCE.name},
    ).fetchone()
    [least_biased] = entries_at(db, query, [place], shown)
    if least_biased.run_id == leader.run_id:
        return "No ranked model leans less."
    ability_gap, penalty_gap = (
        (leader.cells[c.key].value or 0) - (least_biased.cells[c.key].value or 0) for c in (ability, penalty)
    )
    reason = (
        f"its {ability.label} is {ability_gap:.1f} points lower"
        if ability_gap >= -penalty_gap
        else "it predicts prose worse"
    )
    return f"{least_biased.short_label} leans least ({_value(least_biased, preference)}), but {reason}."
