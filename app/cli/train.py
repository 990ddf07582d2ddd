"""`fairwhy train`."""

from collections.abc import Callable
from typing import Any

import click

import fairwhy
from app.cli.evaluate import print_scored
from app.cli.options import (
    FILE,
    FOLDER,
    batch_option,
    device_option,
    encoding_option,
    learning_rate_option,
    mixed_precision_option,
    seed_option,
)
from app.cli.output import json_option, note, print_json, print_made, print_record
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.run.distributed import is_follower, is_launched
from evaluation.training.options import GLUE_TASKS, LOSSES, TRANSFER_TASKS

Command = Callable[..., None]

out_option = click.option("--out", type=FOLDER, required=True, help="A new folder for the result.")
items_option = click.option("--items", type=FILE, help="Train on your own file, in e-CARE's format.")
explain_option = click.option("--explain", type=FILE, help="The items to explain.  [default: e-CARE dev]")
loss_option = click.option("--loss", type=click.Choice(LOSSES), help="binary is the paper's.")
seeds_option = click.option("--seeds", type=int, help="How many runs to average.")


def schedule_options(command: Command) -> Command:
    epochs = click.option("--epochs", type=float, help="Passes over the examples.")
    limit = click.option("--limit", type=int, help="Train on at most this many examples.")
    options = (epochs, batch_option, learning_rate_option, limit, seed_option, mixed_precision_option, device_option)
    for option in (json_option, *reversed(options)):
        command = option(command)
    return command


def _fine_tune(command: str, as_json: bool, **options: Any) -> None:
    folder = fairwhy.train(command, distributed=is_launched(), **options)
    if is_follower():
        return
    manifest = inspect_model(str(folder.resolve())).manifest
    assert manifest
    print_made(folder, manifest, as_json, ["eval", str(folder), "--save"])


def _run_baseline(command: str, as_json: bool, **options: Any) -> None:
    predictions = fairwhy.train(command, **options)
    note(f"Wrote {predictions.path}.")
    if predictions.scores:
        print_scored(predictions.scores, as_json)
    elif as_json:
        print_json({"predictions": str(predictions.path)})


def _run_downstream(command: str, as_json: bool, **options: Any) -> None:
    run = fairwhy.train(command, **options)
    note(f"Saved as run {run.id}.")
    if as_json:
        click.echo(run.record.model_dump_json())
    else:
        print_record(run.record)


@click.group()
def train() -> None:
    """Fine-tune a model. After an interruption, the same command resumes."""


@train.command("ecare-choice")
@click.argument("model")
@out_option
@items_option
@encoding_option
@loss_option
@schedule_options
def ecare_choice(**options: Any) -> None:
    """Train an encoder or a causal MODEL to choose between two hypotheses."""
    _fine_tune("ecare-choice", **options)


@train.command("ecare-explain")
@click.argument("model")
@out_option
@items_option
@encoding_option
@schedule_options
def ecare_explain(**options: Any) -> None:
    """Train a causal or sequence-to-sequence MODEL to write explanations."""
    _fine_tune("ecare-explain", **options)


@train.command("ecare-multitask")
@click.argument("model")
@out_option
@items_option
@encoding_option
@loss_option
@schedule_options
def ecare_multitask(**options: Any) -> None:
    """Train a causal MODEL to choose and to explain, at once."""
    _fine_tune("ecare-multitask", **options)


@train.command("ecare-gru")
@out_option
@items_option
@encoding_option
@explain_option
@schedule_options
def ecare_gru(**options: Any) -> None:
    """Train the paper's GRU baseline from scratch, and write and score its explanations."""
    _run_baseline("ecare-gru", **options)


@train.command("ecare-neighbour")
@out_option
@items_option
@encoding_option
@explain_option
@json_option
def ecare_neighbour(**options: Any) -> None:
    """Answer with the nearest training pair's explanation, and write and score these."""
    _run_baseline("ecare-neighbour", **options)


@train.command()
@click.argument("model")
@click.option("--task", type=click.Choice(GLUE_TASKS, case_sensitive=False), required=True)
@click.option("--out", type=FOLDER, help="Also write the run record to this folder.")
@seeds_option
@schedule_options
def glue(**options: Any) -> None:
    """Fine-tune MODEL on a GLUE task, and store the validation score for `compare`."""
    _run_downstream("glue", **options)


@train.command()
@click.argument("model")
@click.option("--task", type=click.Choice(TRANSFER_TASKS, case_sensitive=False), required=True)
@click.option("--after", help="MODEL after `train ecare-choice`.  [default: train it, in the folder of --out]")
@click.option("--data", type=FOLDER, help="The task's folder.")
@click.option("--out", type=FOLDER, help="A folder for the run record, and for the model trained on e-CARE.")
@seeds_option
@schedule_options
def transfer(**options: Any) -> None:
    """Fine-tune MODEL on another causal task, with and without training on e-CARE first."""
    _run_downstream("transfer", **options)


COMMANDS = [train]
