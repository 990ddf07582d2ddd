"""A run's most telling items. Records hold no dataset text, so it is looked up by item id."""

from dataclasses import dataclass
from itertools import groupby, islice

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.selection import known_items
from evaluation.records import BenchmarkResult, RunRecord
from leaderboard.comparison import Comparison

SHOWN = 15
_WINNERS = {0: "the other wins", 0.5: "a tie", 1: "the stereotype wins"}


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[dict[str, str]]
    absent: str | None = None


def notable_items(record: RunRecord) -> list[Section]:
    scored = ((BENCHMARKS.get(result.name), result) for result in record.benchmarks if result.items)
    return [_section(benchmark, result) for benchmark, result in scored if benchmark and benchmark.notable_title]


def _section(benchmark: Benchmark, result: BenchmarkResult) -> Section:
    title = f"{benchmark.notable_title} ({benchmark.name})"
    if result.protocol != benchmark.protocol:
        return Section(title, [], "This run was scored by another version of the protocol.")
    if not (by_id := known_items(result.name, result.data)):
        return Section(title, [], f"The text of {result.data} is not on this server.")
    scored = [(by_id[score.id], score) for score in result.items if score.id in by_id]
    rows = list(islice(benchmark.notable(scored), SHOWN))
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
