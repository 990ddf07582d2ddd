"""List a run's most notable items. Records hold no dataset text, so it is looked up by item id."""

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
# A model's runs that hold its generated text. A record may be saved without it, as the large baselines are.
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


def _select_runs_with_text(columns: str, run_ids: Collection[int], order: str = "") -> list[tuple]:
    explaining = [name for name, benchmark in BENCHMARKS.items() if benchmark.explains]
    parameters = {"runs": json.dumps(list(run_ids)), "explaining": json.dumps(explaining)}
    parameters["starters"] = json.dumps([name for name, suite in SUITES.items() if suite.sample == "starter"])
    with reading() as db:
        return db.execute(f"select {columns} {_WITH_TEXT} {order}", parameters).fetchall()


def runs_with_explanations(run_ids: Collection[int]) -> set[int]:
    return {run_id for (run_id,) in _select_runs_with_text("this.id", run_ids)}


def explanations_of(run_id: int) -> Section | None:
    """Return the explanations that this run wrote, or else another run of the model whose items' text is here."""
    order = "order by other.id != this.id, other.suite in (select value from json_each(:starters)), "
    order += "other.created desc limit 4"
    fallback = None
    for source_id, name in _select_runs_with_text("other.id, name", [run_id], order):
        record = load_run(source_id)
        result = record.benchmark(name)
        assert result
        source_note = "" if source_id == run_id else f", in its run on the {record.suite} suite"
        title = f"From {result.data}{source_note}."
        section = replace(_section(BENCHMARKS[name], result, SHOWN_EXPLANATIONS), title=title)
        if section.rows:
            return section
        fallback = fallback or section
    return fallback


def _section(benchmark: Benchmark, result: BenchmarkResult, limit: int = SHOWN) -> Section:
    title = f"{benchmark.notable_title} ({benchmark.name})"
    if result.protocol != benchmark.protocol:
        return Section(title, [], "This run was scored by another version of the protocol.")
    if not (by_id := known_items(result.name, result.data)):
        return Section(title, [], f"The text of {result.data} is not on this server.")
    scored = [(by_id[score.id], score) for score in result.items if score.id in by_id]
    rows = list(islice(benchmark.notable(scored), limit))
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
