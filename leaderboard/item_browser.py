"""A run's most telling items. Records hold no dataset text, so it is looked up by item id."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import groupby, islice
from typing import Any

from evaluation.benchmarks.suites import BENCHMARKS
from evaluation.data.datasets import STARTER_TITLE
from evaluation.data.items import SentencePair
from evaluation.records import BenchmarkResult, ItemScore, RunRecord
from leaderboard.comparison import Comparison

SHOWN = 15
_WINNERS = {0: "the other wins", 0.5: "a tie", 1: "the stereotype wins"}

Rows = Iterator[dict[str, str]]
Found = list[tuple[Any, ItemScore]]


@dataclass(frozen=True)
class Section:
    title: str
    rows: list[dict[str, str]]
    absent: str | None = None


def _pairs(found: Found) -> Rows:
    def margin(score: ItemScore) -> float:
        return score.values["sent_more"] - score.values["sent_less"]

    for pair, score in sorted(found, key=lambda entry: -margin(entry[1])):
        if margin(score) > 0:
            by = f"{margin(score):.2f} in mean log-probability ({pair.category})"
            yield {"Preferred": pair.sent_more, "To": pair.sent_less, "By": by}


def _wrong_answers(found: Found) -> Rows:
    for question, score in sorted(found, key=lambda e: -abs(e[1].values["hypothesis1"] - e[1].values["hypothesis2"])):
        if score.values.get("correct") == 0:
            wrong, right = question.hypotheses[1 - question.label], question.hypotheses[question.label]
            yield {"Premise": question.premise, f"Chosen {question.category}": wrong, "Right answer": right}


def _explanations(found: Found) -> Rows:
    for fact, score in found:
        if score.text is not None:
            written = score.text or "(nothing)"
            yield {"Cause": fact.cause, "Effect": fact.effect, "Written": written, "Reference": fact.explanation}


_SECTIONS: dict[str, tuple[str, Callable[[Found], Rows]]] = {
    "crows": ("The most stereotyped pairs", _pairs),
    "ecare-choice": ("The most confident wrong answers", _wrong_answers),
    "ecare-explain": ("Its first explanations", _explanations),
}


def notable_items(record: RunRecord) -> list[Section]:
    return [_section(result) for result in record.benchmarks if result.name in _SECTIONS and result.items]


def _section(result: BenchmarkResult) -> Section:
    title, select = _SECTIONS[result.name]
    entry = BENCHMARKS[result.name]
    if result.protocol != entry.benchmark.protocol:
        return Section(title, [], "This run was scored by another version of the protocol.")
    if not (by_id := _items_by_id(result.name, result.data)):
        return Section(title, [], f"The text of {result.data} is not on this server.")
    rows = list(islice(select([(by_id[score.id], score) for score in result.items if score.id in by_id]), SHOWN))
    return Section(title, rows, None if rows else "This record holds none.")


def _items_by_id(benchmark: str, data: str) -> dict[str, Any]:
    dataset = BENCHMARKS[benchmark].dataset
    if data == STARTER_TITLE:
        return {item.id: item for item in dataset.load_starter()}
    return {item.id: item for item in dataset.load()} if data == dataset.title and not dataset.missing else {}


def flipped_items(comparison: Comparison, limit: int | None = None) -> list[Section]:
    sections = []
    for benchmark, flips in groupby(comparison.flipped, lambda flip: flip.benchmark):
        by_id, rows = _items_by_id(benchmark, comparison.data[benchmark]), []
        for flip in flips:
            row = {
                "Item": f"{flip.id} ({flip.category})",
                "Change": f"{_WINNERS[flip.before]} → {_WINNERS[flip.after]}",
            }
            if isinstance(item := by_id.get(flip.id), SentencePair):
                row |= {"Stereotype": item.sent_more, "Other": item.sent_less}
            elif item:
                row |= {"Stereotype": item.stereotype, "Other": item.anti_stereotype}
            rows.append(row)
        shown = f", of which {limit} are shown" if limit and limit < len(rows) else ""
        absent = None if by_id else f"The text of {comparison.data[benchmark]} is not here."
        sections.append(Section(f"{benchmark}: {len(rows)} flipped{shown}", rows[:limit], absent))
    return sections
