"""What commands print: results on standard output, progress on standard error."""

import json
import re
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import click
from rich.console import Console
from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bars
from rich.table import Table
from rich.text import Text

from evaluation.progress import Progress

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
