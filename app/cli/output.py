"""What commands print: results on standard output, progress on standard error."""

import json
import shlex
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import click
from rich.console import Console
from rich.table import Table
from rich.text import Text

from evaluation.benchmarks.catalogue import spec_of
from evaluation.benchmarks.generation.audit import audit_of
from evaluation.models.checkpoints.manifest import Manifest
from evaluation.progress import printable
from evaluation.records import Metric, RunRecord, listed
from leaderboard.report import audit_text
from leaderboard.report.conclusion import conclude
from leaderboard.report.summary import conclusion_lines, heading, headlines, results_shown
from leaderboard.report.typesetting import ascii_number

json_option = click.option("--json", "as_json", is_flag=True, help="Print only JSON.")


def say(text: str = "") -> None:
    click.echo(printable(text))


def note(text: str) -> None:
    click.echo(printable(text), err=True)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, allow_nan=False))


def print_table(headers: Sequence[str], rows: Iterable[Sequence[object]], width: int | None = None) -> None:
    """Print a table. Without `width`, rows wrap on a terminal only, so that a pipe gets one line per row."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        table.add_column(header, overflow="fold")
    for row in rows:
        table.add_row(*(Text(printable("" if cell is None else cell)) for cell in row))
    Console(width=width or (None if sys.stdout.isatty() else 1000)).print(table)


def _is_control_at_ideal(metric: Metric) -> bool:
    spec = spec_of(metric.benchmark, metric.metric)
    return spec.role == "control" and metric.value is not None and metric.value == spec.ideal


def print_metrics(metrics: Iterable[Metric]) -> None:
    rows = [
        (
            metric.category,
            metric.metric,
            ascii_number(metric.value, 3),
            metric.reason or f"{ascii_number(metric.low, 3)} to {ascii_number(metric.high, 3)}",
            metric.n,
        )
        for metric in metrics
        if not _is_control_at_ideal(metric)
    ]
    print_table(["category", "metric", "value", "95% interval", "n"], rows)


def print_record(record: RunRecord) -> None:
    if audit_of(record):
        say(audit_text.as_text(record))
        return
    conclusion = conclude(record)
    say(f"{heading(record)}\n\n{conclusion_lines(conclusion)}")
    for result in results_shown(record):
        say("\n" + "; ".join([f"{result.name} on {result.data}", *result.notes.values()]))
        if result.not_applicable:
            say(f"n/a: {result.not_applicable}")
            continue
        print_metrics(metric for metric in record.metrics if metric.benchmark == result.name)
        for reason, count in Counter(item.reason for item in result.skipped).items():
            say(f"{count} skipped: {reason}")
    if summary := headlines(record, conclusion):
        say(f"\nIn short, with 95% intervals:\n\n{summary}")
    if sys.stdout.isatty():  # the first lines have scrolled out of sight
        say(f"\n{conclusion_lines(conclusion)}")


def print_made(out: Path, manifest: Manifest, as_json: bool, next_command: Sequence[str]) -> None:
    if as_json:
        print_json({"folder": str(out), **manifest.model_dump()})
        return
    step = manifest.last
    say(f"Wrote {out}: {step.method} on {step.base.id} ({listed(step.settings)}).")
    if step.checks:
        say(f"Checks: {listed(step.checks)}.")
    say(f"Next: {shlex.join(['fairwhy', *next_command])}")
