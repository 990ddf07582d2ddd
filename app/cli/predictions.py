"""`fairwhy score-predictions`."""

from pathlib import Path

import click

from app.cli.options import FILE
from app.cli.output import json_option, note, print_json, print_metrics, progress_bar, say
from evaluation.benchmarks.suites import Selection
from evaluation.predictions import TASKS, Scored, read_predictions, score_predictions


@click.command("score-predictions")
@click.argument("task", type=click.Choice(TASKS), metavar="TASK")
@click.argument("file", type=FILE)
@click.option("--gold", type=FILE, help="The items with their answers.  [default: e-CARE dev]")
@json_option
def score_file(task: str, file: Path, gold: Path | None, as_json: bool) -> None:
    """Score FILE, in e-CARE's official format. TASK is ecare-choice or ecare-explain."""
    predictions = read_predictions(file, task)
    with progress_bar() as progress:
        [items] = Selection(benchmarks=[task], items_file=gold).tasks(progress)
        progress("Scoring", None)
        scored = score_predictions(items, predictions)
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
    if scored.task == "ecare-explain":
        say("The official script's BLEU is char_bleu_4, and its ROUGE-L is rouge_l_recall.")


COMMANDS = [score_file]
