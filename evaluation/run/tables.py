"""A run as tables: one row a metric, and one row an item."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields
from typing import Any

import pandas as pd

from evaluation.analysis.refusals import RefusalRate, refusal_rates
from evaluation.benchmarks.catalogue import MEASURES
from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.selection import Task, known_items
from evaluation.data.items import Item
from evaluation.data.readers.item_source import ItemSource
from evaluation.records import ALL, BenchmarkResult, Metric, RunRecord


def metrics_frame(record: RunRecord) -> pd.DataFrame:
    """Build a table with one row per metric. A benchmark that does not apply has one row, with the reason."""
    rows = []
    for result in record.benchmarks:
        rows += [metric.model_dump() for metric in record.metrics if metric.benchmark == result.name]
        if result.not_applicable:
            rows.append({"benchmark": result.name, "category": ALL, "n": 0, "reason": result.not_applicable})
    return pd.DataFrame(rows, columns=list(Metric.model_fields)).astype(dict.fromkeys(["value", "low", "high"], float))


def refusals_frame(record: RunRecord) -> pd.DataFrame:
    """Build a table with one row for each category and group of the benchmarks in which something was refused."""
    return pd.DataFrame(map(asdict, refusal_rates(record)), columns=[field.name for field in fields(RefusalRate)])


def items_frame(record: RunRecord, tasks: Sequence[Task] = (), own: ItemSource | None = None) -> pd.DataFrame:
    """Build a table with one row per item. Without `tasks`, it has text only for datasets that are on disk."""
    rows, row_numbers = [], []
    for result in record.benchmarks:
        task = next((task for task in tasks if task.benchmark.name == result.name), None)
        items = {item.id: item for item in task.items} if task else known_items(result.name, result.data)
        for row_number, row in sorted(_rows(result, items), key=lambda entry: entry[0] or 0):
            rows.append(row)
            row_numbers.append(row_number)
    columns = dict.fromkeys(["benchmark", "item_id", "category", *(name for row in rows for name in row)])
    frame = pd.DataFrame(rows, columns=list(columns))
    frame["skipped"] = frame.pop("skipped") if rows else None
    return _with_user_columns(frame, own, row_numbers) if own and rows and None not in row_numbers else frame


def _rows(result: BenchmarkResult, items: dict[str, Item]) -> Iterator[tuple[int | None, dict[str, Any]]]:
    benchmark = MEASURES.get(result.name)
    current = benchmark if isinstance(benchmark, Benchmark) and benchmark.protocol == result.protocol else None
    scored: list[tuple[str, str | None, Any, str | None]] = [
        (score.id, score.category, current.item_values(score) if current else score.values, None)
        for score in result.items
    ]
    for item_id, category, values, reason in scored + [(skip.id, None, {}, skip.reason) for skip in result.skipped]:
        item = items.get(item_id)
        row = {"benchmark": result.name, "item_id": item_id, "category": item.category if item else category}
        yield item.row if item else None, {**row, **(item.shown() if item else {}), **values, "skipped": reason}


def _with_user_columns(frame: pd.DataFrame, source: ItemSource, row_numbers: list[Any]) -> pd.DataFrame:
    """Add the user's columns and index. A column whose name is taken by a different one gets the prefix `own_`."""
    user_frame = source.content if isinstance(source.content, pd.DataFrame) else pd.DataFrame(source.cells)
    user_frame = user_frame.iloc[row_numbers]
    frame = frame.set_axis(user_frame.index)
    for name, column in user_frame.items():
        if name in frame and frame[name].astype(str).tolist() == column.astype(str).tolist():
            continue
        while name in frame:
            name = f"own_{name}"
        frame[name] = column.array
    return frame
