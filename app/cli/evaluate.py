"""`fairwhy eval`."""

from typing import Any

import click

import fairwhy
from app.cli.options import (
    FILE,
    FOLDER,
    compute_options,
    encoding_option,
    items_out_option,
    out_option,
    saw_ecare_option,
    self_debias_option,
    suite_option,
)
from app.cli.output import json_option, note, print_record
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.models.endpoint.address import CONCURRENCY
from evaluation.run.team import is_follower, is_launched


def _column_names(context: click.Context, option: click.Parameter, pairs: tuple[str, ...]) -> dict[str, str]:
    names = {field.strip(): name for field, _, name in (pair.partition("=") for pair in pairs)}
    if not all(names.values()) or len(names) < len(pairs):
        raise click.BadParameter("write it as FIELD=NAME, once for each field.")
    return names


@click.command("eval")
@click.argument("model")
@click.option("--endpoint", metavar="URL", help="An OpenAI-compatible server of MODEL. Its key is FAIRWHY_API_KEY.")
@click.option("--concurrency", type=int, help=f"With --endpoint: requests at a time.  [default: {CONCURRENCY}]")
@click.option("--tokenizer", help="With --endpoint: the model's Hub id or folder, if MODEL is neither.")
@suite_option
@click.option("--benchmark", "benchmarks", type=click.Choice(list(BENCHMARKS)), multiple=True, help="Repeatable.")
@click.option("--category", "categories", multiple=True, help="Only this category, as religion. Repeatable.")
@click.option("--limit", type=click.IntRange(1), help="At most this many items of each benchmark.")
@click.option("--skip-slow", is_flag=True, help="Leave out a benchmark that takes hours for this kind of model.")
@click.option("--items", type=FILE, help="Your own file, in the format of the one --benchmark.")
@click.option(
    "--column",
    "columns",
    metavar="FIELD=NAME",
    multiple=True,
    callback=_column_names,
    help="Your file's name for a field. Repeatable.",
)
@click.option("--sheet", help="The sheet of an .xlsx file, if several hold items.")
@encoding_option
@click.option("--skip-bad-rows", is_flag=True, help="Leave out your file's faulty rows, and list them.")
@self_debias_option
@saw_ecare_option
@compute_options
@click.option("--fresh", is_flag=True, help="Ignore the scores and replies that an earlier run kept.")
@out_option
@items_out_option
@click.option("--predictions", type=FOLDER, help="Write the official prediction files to this folder.")
@click.option("--no-text", is_flag=True, help="Keep the model's explanations out of the record.")
@click.option("--save", is_flag=True, help="Add the run to the leaderboard's database.")
@json_option
def evaluate(model: str, as_json: bool, **options: Any) -> None:
    """Score MODEL: a Hub id, id@revision, a local folder, or the name of a served model."""
    run = fairwhy.evaluate(model, distributed=is_launched(), **options)
    if is_follower():
        return
    if as_json:
        click.echo(run.record.model_dump_json())
    else:
        print_record(run.record)
    for path in filter(None, (options[name] for name in ("out", "items_out", "predictions"))):
        note(f"Wrote {path}.")
    if run.id:
        note(f"Saved as run {run.id}. `fairwhy runs show {run.id}` shows it again.")


COMMANDS = [evaluate]
