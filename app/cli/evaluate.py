"""`fairwhy eval`."""

import lzma
import os
from pathlib import Path

import click

from app.cli.options import FILE, FOLDER, compute_options, saw_ecare_option, self_debias_option, suite_option
from app.cli.output import json_option, note, print_record, progress_bar
from evaluation.benchmarks.suites import BENCHMARKS, SUITES, Selection
from evaluation.errors import InputError
from evaluation.files import write_whole
from evaluation.launcher import Launcher, launch
from evaluation.models.checkpoint import inspect_model
from evaluation.models.placement import Placement
from evaluation.plan import Plan, make_plan, slow_warning
from evaluation.predictions import TASKS, is_blind, predictions_of, write_predictions
from evaluation.progress import Progress
from evaluation.records import RunRecord
from leaderboard.store import save_run


@click.command("eval")
@click.argument("model")
@suite_option
@click.option("--benchmark", "benchmarks", type=click.Choice(list(BENCHMARKS)), multiple=True, help="Repeatable.")
@click.option("--category", "categories", multiple=True, help="Only this category, as religion. Repeatable.")
@click.option("--limit", type=click.IntRange(1), help="At most this many items of each benchmark.")
@click.option("--items", type=FILE, help="Your own file, in the format of the one --benchmark.")
@self_debias_option
@saw_ecare_option
@compute_options
@click.option("--fresh", is_flag=True, help="Ignore benchmarks that an earlier run finished.")
@click.option("--out", type=FILE, help="Write the run record to this file, compressed if it ends in .xz.")
@click.option("--predictions", type=FOLDER, help="Write e-CARE's official prediction files to this folder.")
@click.option("--no-text", is_flag=True, help="Keep the model's explanations out of the record.")
@click.option("--save", is_flag=True, help="Add the run to the leaderboard's database.")
@json_option
def evaluate(
    model: str,
    suite: str,
    benchmarks: tuple[str, ...],
    categories: tuple[str, ...],
    limit: int | None,
    items: Path | None,
    self_debias: bool,
    saw_ecare: bool,
    launcher: Launcher,
    placement: Placement,
    fresh: bool,
    out: Path | None,
    predictions: Path | None,
    no_text: bool,
    save: bool,
    as_json: bool,
) -> None:
    """Score MODEL: a Hub id, id@revision, or a local folder."""
    selection = Selection(suite, benchmarks, categories, limit, items)
    if out and items and out.resolve() == items.resolve():
        raise InputError("--out would overwrite the file of --items; choose another name.")
    checkpoint = inspect_model(model)
    if warning := slow_warning(checkpoint.kind, benchmarks or SUITES[suite]):
        note(f"Warning: {warning}")
    with progress_bar() as progress:
        plan = make_plan(
            checkpoint,
            selection,
            self_debias=self_debias,
            placement=placement,
            fresh=fresh,
            saw_ecare=saw_ecare,
            progress=progress,
        )
        _check_predictions(plan, predictions)
        record = _run(plan, launcher, progress)
    if record is None:  # a rank other than the first, under an outside launcher
        return
    for warning in record.warnings:
        note(f"Warning: {warning}")
    for task, result in zip(plan.tasks, record.benchmarks, strict=True):
        if predictions and result.name in TASKS and result.items:
            path = write_predictions(predictions, result.name, predictions_of(task, result))
            note(f"Wrote {len(result.items)} of {len(task.items)} predictions to {path}.")
    if no_text:
        record = record.without_text()
    if out:
        content = record.model_dump_json().encode() + b"\n"
        write_whole(out, lzma.compress(content) if out.suffix == ".xz" else content)
    if save:
        note(f"Saved as run {save_run(record, 'import')}.")
    if as_json:
        click.echo(record.model_dump_json())
    else:
        print_record(record)


def _check_predictions(plan: Plan, folder: Path | None) -> None:
    if folder and not any(task.benchmark.name in TASKS for task in plan.tasks):
        raise InputError(f"--predictions is for {' and '.join(TASKS)}, and this run has neither.")
    if not folder and (blind := next(filter(is_blind, plan.tasks), None)):
        raise InputError(
            f"The {blind.data} has no label or conceptual_explanation; add them, or give --predictions DIR."
        )


def _run(plan: Plan, launcher: Launcher, progress: Progress) -> RunRecord | None:
    if launcher == Launcher.local(1):
        from evaluation.runner import run_plan

        return run_plan(plan, progress)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Another launcher has started this process; leave out --processes and --launcher.")
    return launch(plan, launcher, progress)


COMMANDS = [evaluate]
