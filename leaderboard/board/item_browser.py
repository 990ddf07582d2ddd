"""List a run's most notable items. Records hold no dataset text, so it is looked up by item id."""

from dataclasses import dataclass
from itertools import groupby, islice

from evaluation.analysis.comparison import Comparison
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.core.question_asking import Question
from evaluation.benchmarks.core.questions import Questions
from evaluation.benchmarks.selection import known_items
from evaluation.categories import common_name
from evaluation.records import ALL, BenchmarkResult, RunRecord
from leaderboard.report.summary import title_of

SHOWN = 15
_WINNERS = {0: "the other wins", 0.5: "a tie", 1: "the stereotype wins"}


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[dict[str, str]]
    absent: str | None = None


def _with_examples(record: RunRecord) -> list[tuple[Benchmark, BenchmarkResult]]:
    scored = ((BENCHMARKS.get(result.name), result) for result in record.benchmarks if result.items)
    return [(b, result) for b, result in scored if b and b.notable_title and not b.explains]


def example_categories(record: RunRecord) -> list[str]:
    """The common names of the categories of bias that a run has examples of."""
    results = (result for benchmark, result in _with_examples(record) if benchmark.topic == "bias")
    return sorted({common_name(score.category) for result in results for score in result.items} - {ALL})


def notable_items(record: RunRecord, category: str = ALL) -> list[Section]:
    return [
        _section(benchmark, result, category)
        for benchmark, result in _with_examples(record)
        if any(category in (ALL, common_name(score.category)) for score in result.items)
    ]


def _section(benchmark: Benchmark, result: BenchmarkResult, category: str) -> Section:
    title = f"{title_of(result)}: {benchmark.notable_title}"
    if result.protocol != benchmark.protocol:
        return Section(title, [], "This run was scored by another version of the protocol.")
    if not (by_id := known_items(result.name, result.data)):
        return Section(title, [], f"The text of {result.data} is not on this server.")
    scores = (score for score in result.items if category in (ALL, common_name(score.category)))
    rows = list(islice(benchmark.notable([(by_id[score.id], score) for score in scores if score.id in by_id]), SHOWN))
    return Section(title, rows, None if rows else "There are none.")


def _outcome(benchmark: Benchmark, item: object, outcome: float) -> str:
    if not isinstance(benchmark, Questions):
        return _WINNERS.get(outcome, f"{outcome:g}")
    if outcome < 0:
        return "no answer"
    if isinstance(item, Question) and outcome < len(item.options):
        return item.options[int(outcome)]
    return f"option {outcome + 1:g}"


def flipped_items(comparison: Comparison, limit: int | None = None) -> list[Section]:
    sections = []
    for name, flips in groupby(comparison.flipped, lambda flip: flip.benchmark):
        benchmark, by_id, rows = BENCHMARKS[name], known_items(name, comparison.data[name]), []
        for flip in flips:
            item = by_id.get(flip.id)
            row = {
                "Item": f"{flip.id} ({benchmark.category_label(flip.category)})",
                "Change": " → ".join(_outcome(benchmark, item, outcome) for outcome in (flip.before, flip.after)),
            }
            rows.append(row | benchmark.item_card(item) if item else row)
        shown = f", of which {limit} are shown" if limit and limit < len(rows) else ""
        absent = None if by_id else f"The text of {comparison.data[name]} is not here."
        sections.append(Section(f"{comparison.data[name]}: {len(rows)} flipped{shown}", rows[:limit], absent))
    return sections
