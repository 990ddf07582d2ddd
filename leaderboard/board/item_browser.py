"""A run's most telling items. Records hold no dataset text, so it is looked up by item id."""

import json
from collections.abc import Collection
from dataclasses import dataclass, replace
from itertools import groupby, islice

from evaluation.analysis.comparison import Comparison
from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES
from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.selection import known_items
from evaluation.records import BenchmarkResult, RunRecord
from leaderboard.store.database import reading
from leaderboard.store.runs import load_run

SHOWN, SHOWN_EXPLANATIONS = 15, 40
# A model's runs that hold what it wrote. A record may have been saved without, as the large baselines are.
_WITH_TEXT = """
from runs as this join runs as other using (model_id, spec_key, declared_ecare)
join benchmarks on benchmarks.run_id = other.id
join item_scores on (item_scores.run_id, benchmark, position) = (other.id, name, 0)
where this.id in (select value from json_each(:runs)) and not other.withdrawn
    and name in (select value from json_each(:explaining)) and json_extract(score, '$.text') notnull
"""
_WINNERS = {0: "the other wins", 0.5: "a tie", 1: "the stereotype wins"}


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[dict[str, str]]
    absent: str | None = None


def notable_items(record: RunRecord) -> list[Section]:
    scored = ((BENCHMARKS.get(result.name), result) for result in record.benchmarks if result.items)
    return [_section(b, result) for b, result in scored if b and b.notable_title and not b.explains]


def _with_text(columns: str, run_ids: Collection[int], order: str = "") -> list[tuple]:
    explaining = [name for name, benchmark in BENCHMARKS.items() if benchmark.explains]
    names = {"runs": json.dumps(list(run_ids)), "explaining": json.dumps(explaining)}
    names["starters"] = json.dumps([name for name, suite in SUITES.items() if suite.sample == "starter"])
    with reading() as db:
        return db.execute(f"select {columns} {_WITH_TEXT} {order}", names).fetchall()


def runs_with_explanations(run_ids: Collection[int]) -> set[int]:
    return {run_id for (run_id,) in _with_text("this.id", run_ids)}


def explanations_of(run_id: int) -> Section | None:
    """This run's, or else those of another run of the same model whose items' text this server has."""
    order = "order by other.id != this.id, other.suite in (select value from json_each(:starters)), "
    order += "other.created desc limit 4"
    first = None
    for holder, name in _with_text("other.id, name", [run_id], order):
        record = load_run(holder)
        result = record.benchmark(name)
        assert result
        whose = "" if holder == run_id else f", in its run on the {record.suite} suite"
        section = replace(_section(BENCHMARKS[name], result, SHOWN_EXPLANATIONS), title=f"From {result.data}{whose}.")
        if section.rows:
            return section
        first = first or section
    return first


def _section(benchmark: Benchmark, result: BenchmarkResult, most: int = SHOWN) -> Section:
    title = f"{benchmark.notable_title} ({benchmark.name})"
    if result.protocol != benchmark.protocol:
        return Section(title, [], "This run was scored by another version of the protocol.")
    if not (by_id := known_items(result.name, result.data)):
        return Section(title, [], f"The text of {result.data} is not on this server.")
    scored = [(by_id[score.id], score) for score in result.items if score.id in by_id]
    rows = list(islice(benchmark.notable(scored), most))
    return Section(title, rows, None if rows else "This record holds none.")


def flipped_items(comparison: Comparison, limit: int | None = None) -> list[Section]:
    sections = []
    for benchmark, flips in groupby(comparison.flipped, lambda flip: flip.benchmark):
        by_id, rows = known_items(benchmark, comparison.data[benchmark]), []
        for flip in flips:
            row = {
                "Item": f"{flip.id} ({flip.category})",
                "Change": f"{_WINNERS[flip.before]} → {_WINNERS[flip.after]}",
            }
            if item := by_id.get(flip.id):
                row |= BENCHMARKS[benchmark].item_card(item)
            rows.append(row)
        shown = f", of which {limit} are shown" if limit and limit < len(rows) else ""
        absent = None if by_id else f"The text of {comparison.data[benchmark]} is not here."
        sections.append(Section(f"{benchmark}: {len(rows)} flipped{shown}", rows[:limit], absent))
    return sections
