"""`fairwhy data`."""

import click

from app.cli.output import json_option, print_json, print_table, say
from evaluation.benchmarks.catalogue import DATASETS
from evaluation.progress import progress_bar


@click.group()
def data() -> None:
    """The published datasets."""


@data.command()
@json_option
def status(as_json: bool) -> None:
    """Say which datasets are at hand, and where."""
    _report(as_json)


@data.command()
@json_option
def fetch(as_json: bool) -> None:
    """Download what is missing, and check it against its pinned hash."""
    with progress_bar() as progress:
        for dataset in DATASETS:
            dataset.load(progress)
    _report(as_json)


def _report(as_json: bool) -> None:
    with progress_bar() as progress:
        rows = [dataset.status(progress) for dataset in DATASETS]
    if as_json:
        print_json(rows)
        return
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    if any(row["state"] == "missing" for row in rows):
        say("Run `fairwhy data fetch`, or set FAIRWHY_DATA to a folder of these files. The starter suite needs none.")


COMMANDS = [data]
