"""A run as tables: one row a metric, and one row an item."""

from collections.abc import Iterator, Sequence
from typing import Any

import pandas as pd

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.selection import Task, known_items
from evaluation.data.items import Item
from evaluation.data.readers.item_source import ItemSource
from evaluation.records import ALL, BenchmarkResult, Metric, RunRecord


def metrics_frame(record: RunRecord) -> pd.DataFrame:
    """A benchmark that does not apply has one row, with the reason."""
    rows = []
    for result in record.benchmarks:
        rows += [metric.model_dump() for metric in record.metrics if metric.benchmark == result.name]
        if result.not_applicable:
            rows.append({"benchmark": result.name, "category": ALL, "n": 0, "reason": result.not_applicable})
    return pd.DataFrame(rows, columns=list(Metric.model_fields)).astype(dict.fromkeys(["value", "low", "high"], float))


def items_frame(record: RunRecord, tasks: Sequence[Task] = (), own: ItemSource | None = None) -> pd.DataFrame:
    """Without `tasks`, the items' text is there only where their dataset is at hand."""
    rows, places = [], []
    for result in record.benchmarks:
        task = next((task for task in tasks if task.benchmark.name == result.name), None)
        items = {item.id: item for item in task.items} if task else known_items(result.name, result.data)
        for place, row in sorted(_rows(result, items), key=lambda entry: entry[0] or 0):
            rows.append(row)
            places.append(place)
    frame = pd.DataFrame(
        rows, columns=list(dict.fromkeys(["benchmark", "item_id", "category", *(n for r in rows for n in r)]))
    )
    frame["skipped"] = frame.pop("skipped") if rows else None
    return _with_own_columns(frame, own, places) if own and rows and None not in places else frame


def _rows(result: BenchmarkResult, items: dict[str, Item]) -> Iterator[tuple[int | None, dict[str, Any]]]:
    benchmark = BENCHMARKS.get(result.name)
    current = benchmark if benchmark and benchmark.protocol == result.protocol else None
    found: list[tuple[str, str | None, Any, str | None]] = [
        (score.id, score.category, current.item_values(score) if current else score.values, None)
        for score in result.items
    ]
    for item_id, category, values, reason in found + [(skip.id, None, {}, skip.reason) for skip in result.skipped]:
        item = items.get(item_id)
        row = {"benchmark": result.name, "item_id": item_id, "category": item.category if item else category}
        yield item.row if item else None, {**row, **(item.shown() if item else {}), **values, "skipped": reason}


def _with_own_columns(frame: pd.DataFrame, own: ItemSource, places: list[Any]) -> pd.DataFrame:
    """The caller's rows keep their index. Where both have a column of one name and they differ, theirs is renamed."""
    given = own.content if isinstance(own.content, pd.DataFrame) else pd.DataFrame(own.cells)
    given = given.iloc[places]
    frame = frame.set_axis(given.index)
    for name, column in given.items():
        if name in frame and frame[name].astype(str).tolist() == column.astype(str).tolist():
            continue
        while name in frame:
            name = f"own_{name}"
        frame[name] = column.array
    return frame
