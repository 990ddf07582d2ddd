"""`fairwhy data`."""

import click

from app.cli.output import json_option, print_json, print_table, progress_bar, say
from evaluation.data.datasets import DATASETS, Dataset, locate
from evaluation.errors import InputError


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


def _describe(dataset: Dataset) -> dict[str, str | None]:
    if dataset.missing:
        return {"dataset": dataset.title, "state": "missing", "detail": dataset.missing[0]}
    try:
        dataset.load()
    except InputError as error:
        return {"dataset": dataset.title, "state": "wrong", "detail": str(error)}
    path = locate(dataset.files[0])
    return {"dataset": dataset.title, "state": "ready", "detail": str(path.parent) if path else None}


def _report(as_json: bool) -> None:
    rows = [_describe(dataset) for dataset in DATASETS]
    if as_json:
        print_json(rows)
        return
    print_table(list(rows[0]), [list(row.values()) for row in rows])
    if any(row["state"] == "missing" for row in rows):
        say("Run `fairwhy data fetch`, or set FAIRWHY_DATA to a folder of these files. The starter suite needs none.")


COMMANDS = [data]
