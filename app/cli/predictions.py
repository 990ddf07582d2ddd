"""`fairwhy score-predictions`."""

from pathlib import Path

import click

from app.cli.options import FILE, encoding_option
from app.cli.output import json_option, note, print_json, print_metrics, say
from evaluation.benchmarks.predictions import SCORED_TASKS, Scored, score_file
from evaluation.progress import progress_bar


@click.command("score-predictions")
@click.argument("task", type=click.Choice(SCORED_TASKS))
@click.argument("file", type=FILE)
@click.option("--gold", type=FILE, help="The items with their answers.  [default: the published ones]")
@encoding_option
@json_option
def score_predictions(task: str, file: Path, gold: Path | None, encoding: str | None, as_json: bool) -> None:
    """Score FILE, which holds answers that were produced elsewhere."""
    with progress_bar() as progress:
        scored = score_file(task, file, gold, progress, encoding)
    print_scored(scored, as_json)


def print_scored(scored: Scored, as_json: bool) -> None:
    if scored.missing:
        note(
            f"Warning: {len(scored.missing)} ids have no prediction and count as wrong: {', '.join(scored.missing[:5])}"
        )
    if as_json:
        print_json(vars(scored) | {"metrics": [metric.model_dump() for metric in scored.metrics]})
        return
    say("; ".join([f"{scored.task} on {scored.data}", *scored.notes.values()]))
    print_metrics(scored.metrics)
    if scored.remark:
        say(scored.remark)


COMMANDS = [score_predictions]
