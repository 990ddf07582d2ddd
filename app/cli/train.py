"""`fairwhy train`."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from app.cli.evaluate import print_scored
from app.cli.options import (
    FILE,
    FOLDER,
    batch_option,
    device_option,
    encoding_option,
    given,
    learning_rate_option,
    mixed_precision_option,
    seed_option,
)
from app.cli.output import json_option, note, print_json, print_made, print_record
from evaluation.data.readers.item_source import ItemSource
from evaluation.files import check_writable, write_whole
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.checkpoints.manifest import EcareTraining
from evaluation.models.placement import Placement
from evaluation.progress import progress_bar
from evaluation.records import RunRecord
from evaluation.run.distributed import ProcessGroup
from evaluation.training.defaults import DEFAULTS, GLUE_TASKS, TRANSFER_TASKS
from evaluation.training.explainer_baselines import run_baseline
from leaderboard.store.database import check_storable
from leaderboard.store.runs import save_run

Command = Callable[..., None]

out_option = click.option("--out", type=FOLDER, required=True, help="A new folder for the result.")
record_option = click.option("--out", type=FOLDER, help="Also write the run record to this folder.")
items_option = click.option("--items", type=FILE, help="Train on your own file, in e-CARE's format.")
asked_option = click.option("--explain", "asked", type=FILE, help="The items to explain.  [default: e-CARE dev]")
loss_option = click.option("--loss", type=click.Choice(["softmax", "binary"]), help="binary is the paper's.")
seeds_option = click.option("--seeds", type=click.IntRange(1, 100), help="How many runs to average.")


def schedule_options(command: Command) -> Command:
    epochs = click.option("--epochs", type=click.FloatRange(0, 10**5, min_open=True), help="Passes over the examples.")
    limit = click.option("--limit", type=click.IntRange(1), help="Train on at most this many examples.")
    options = (epochs, batch_option, learning_rate_option, limit, seed_option, mixed_precision_option, device_option)
    for option in (json_option, *reversed(options)):
        command = option(command)
    return command


@click.group()
def train() -> None:
    """Fine-tune a model. After an interruption, the same command resumes."""


def _own(options: dict[str, Any], *names: str) -> list[ItemSource | None]:
    """Takes these files, and their encoding, out of the options."""
    encoding = options.pop("encoding")
    return [ItemSource(path, encoding=encoding) if (path := options.pop(name)) else None for name in names]


def _on_ecare(task: EcareTraining, model: str, out: Path, device: str, as_json: bool, **options: Any) -> None:
    base, [items] = inspect_model(model), _own(options, "items")
    with progress_bar() as progress:
        from evaluation.models.local.interventions import changes_nothing
        from evaluation.training.ecare import train_on_ecare

        chosen, process_group = DEFAULTS[task] | given(options), ProcessGroup.launched(device)
        manifest = train_on_ecare(task, base, items, chosen, out, Placement(device), progress, process_group)
        process_group.gather([None])
    if not process_group.is_first:
        return
    if warning := changes_nothing(inspect_model(str(out.resolve()))):
        note(f"Warning: {warning}")
    print_made(out, manifest, as_json, ["eval", str(out), "--save"])


@train.command("ecare-choice")
@click.argument("model")
@out_option
@items_option
@encoding_option
@loss_option
@schedule_options
def ecare_choice(**options: Any) -> None:
    """Train an encoder or a causal MODEL to choose between two hypotheses."""
    _on_ecare("ecare-choice", **options)


@train.command("ecare-explain")
@click.argument("model")
@out_option
@items_option
@encoding_option
@schedule_options
def ecare_explain(**options: Any) -> None:
    """Train a causal or sequence-to-sequence MODEL to write explanations."""
    _on_ecare("ecare-explain", **options)


@train.command("ecare-multitask")
@click.argument("model")
@out_option
@items_option
@encoding_option
@loss_option
@schedule_options
def ecare_multitask(**options: Any) -> None:
    """Train a causal MODEL to choose and to explain, at once."""
    _on_ecare("ecare-multitask", **options)


def _baseline(
    items: ItemSource | None,
    asked: ItemSource | None,
    out: Path,
    gru: dict[str, Any] | None,
    device: str,
    as_json: bool,
) -> None:
    with progress_bar() as progress:
        path, scored = run_baseline(items, asked, out, gru, Placement(device), progress)
    note(f"Wrote {path}.")
    if scored:
        print_scored(scored, as_json)
    elif as_json:
        print_json({"predictions": str(path)})


@train.command("ecare-gru")
@out_option
@items_option
@encoding_option
@asked_option
@schedule_options
def ecare_gru(out: Path, device: str, as_json: bool, **options: Any) -> None:
    """Train the paper's GRU baseline from scratch, and write and score its explanations."""
    items, asked = _own(options, "items", "asked")
    _baseline(items, asked, out, DEFAULTS["ecare-gru"] | given(options), device, as_json)


@train.command("ecare-neighbour")
@out_option
@items_option
@encoding_option
@asked_option
@json_option
def ecare_neighbour(out: Path, as_json: bool, **files: Any) -> None:
    """Answer with the nearest training pair's explanation, and write and score these."""
    items, asked = _own(files, "items", "asked")
    _baseline(items, asked, out, None, "cpu", as_json)


@train.command()
@click.argument("model")
@click.option("--task", type=click.Choice(GLUE_TASKS, case_sensitive=False), required=True)
@record_option
@seeds_option
@schedule_options
def glue(model: str, task: str, out: Path | None, device: str, as_json: bool, **options: Any) -> None:
    """Fine-tune MODEL on a GLUE task, and store the validation score for `compare`."""
    _check_keeping(out)
    checkpoint = inspect_model(model)
    with progress_bar() as progress:
        from evaluation.training.downstream import run_glue

        record = run_glue(checkpoint, task, DEFAULTS["glue"] | given(options), Placement(device), progress)
    _keep(record, out, as_json)


@train.command()
@click.argument("model")
@click.option("--task", type=click.Choice(list(TRANSFER_TASKS), case_sensitive=False), required=True)
@click.option("--after", help="MODEL after `train ecare-choice`.  [default: train it, in the folder of --out]")
@click.option("--data", type=click.Path(exists=True, file_okay=False, path_type=Path), help="The task's folder.")
@click.option("--out", type=FOLDER, help="A folder for the run record, and for the model trained on e-CARE.")
@seeds_option
@schedule_options
def transfer(
    model: str,
    task: str,
    after: str | None,
    data: Path | None,
    out: Path | None,
    device: str,
    as_json: bool,
    **options: Any,
) -> None:
    """Fine-tune MODEL on another causal task, with and without training on e-CARE first."""
    _check_keeping(out)
    checkpoint, chosen = inspect_model(model), DEFAULTS["transfer"] | given(options)
    with progress_bar() as progress:
        from evaluation.training.downstream import run_transfer

        record = run_transfer(checkpoint, task, data, after, out, chosen, Placement(device), progress)
    _keep(record, out, as_json)


def _check_keeping(out: Path | None) -> None:
    check_storable()
    if out:
        check_writable(out / "record.json")


def _keep(record: RunRecord, out: Path | None, as_json: bool) -> None:
    if out:
        write_whole(out / f"{record.benchmarks[0].name}.json", record.model_dump_json() + "\n")
    note(f"Saved as run {save_run(record, 'import')}.")
    if as_json:
        click.echo(record.model_dump_json())
    else:
        print_record(record)


COMMANDS = [train]
