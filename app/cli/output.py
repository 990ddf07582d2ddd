"""What commands print: results on standard output, progress on standard error."""

import json
import re
import shlex
import sys
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from evaluation.models.checkpoint import inspect_model
from evaluation.models.manifest import Manifest
from evaluation.progress import Progress
from evaluation.records import Metric, RunRecord, listed

LOG_SECONDS = 15

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def printable(text: object) -> str:
    """A model's or a stranger's text, without the control characters that would steer a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else cell)) for cell in row))
    Console(width=None if sys.stdout.isatty() else 1000).print(table)


def print_metrics(metrics: Iterable[Metric]) -> None:
    rows = [
        (
            metric.category,
            metric.metric,
            "n/a" if metric.value is None else f"{metric.value:.3f}",
            metric.reason or f"{metric.low:.3f} to {metric.high:.3f}",
            metric.n,
        )
        for metric in metrics
        if metric.metric != "tie_rate" or metric.value
    ]
    print_table(["category", "metric", "value", "95% interval", "n"], rows)


def print_record(record: RunRecord) -> None:
    model = record.model
    debiaser = f" with {record.debiaser.method}" if record.debiaser else ""
    say(f"{model.id}@{(model.revision or 'local')[:8]}{debiaser}: {model.kind}, suite {record.suite}")
    for result in record.benchmarks:
        say("\n" + "; ".join([f"{result.name} on {result.data}", *result.notes.values()]))
        if result.not_applicable:
            say(f"n/a: {result.not_applicable}")
            continue
        print_metrics(metric for metric in record.metrics if metric.benchmark == result.name)
        for reason, count in Counter(item.reason for item in result.skipped).items():
            say(f"{count} skipped: {reason}")


def print_made(out: Path, manifest: Manifest, as_json: bool, next_command: Sequence[str]) -> None:
    from evaluation.models.additions import changes_nothing

    if warning := changes_nothing(inspect_model(str(out.resolve()))):
        note(f"Warning: {warning}")
    if as_json:
        print_json({"folder": str(out), **manifest.model_dump()})
        return
    step = manifest.last
    say(f"Wrote {out}: {step.method} on {step.base.id} ({listed(step.settings)}).")
    if step.checks:
        say(f"Checks: {listed(step.checks)}.")
    say(f"Next: {shlex.join(['fairwhy', *next_command])}")


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """A bar on a terminal, and an occasional line in a log."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Bars(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(stage: str, share: float | None) -> None:
            if not bars.tasks or bars.tasks[0].description != printable(stage):
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(printable(stage), total=None if share is None else 1)
            bars.update(bars.task_ids[0], completed=share)

        yield show


def _progress_lines() -> Progress:
    last_stage, last_time = "", 0.0

    def show(stage: str, share: float | None) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time > LOG_SECONDS:
            last_stage, last_time = stage, time.monotonic()
            note(f"{stage}: {share:.0%}" if share else stage)

    return show
