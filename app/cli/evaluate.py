"""`fairwhy eval`."""

import lzma
import os
from collections import Counter
from pathlib import Path

import click

from app.cli.options import FILE, compute_options, self_debias_option, suite_option
from app.cli.output import json_option, note, print_table, progress_bar, say
from evaluation.benchmarks.suites import BENCHMARKS, SUITES, Selection
from evaluation.errors import InputError
from evaluation.files import write_whole
from evaluation.launcher import Launcher, launch
from evaluation.models.checkpoint import inspect_model
from evaluation.models.placement import Placement
from evaluation.plan import Plan, make_plan, slow_warning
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
@compute_options
@click.option("--fresh", is_flag=True, help="Ignore benchmarks that an earlier run finished.")
@click.option("--out", type=FILE, help="Write the run record to this file, compressed if it ends in .xz.")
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
    launcher: Launcher,
    placement: Placement,
    fresh: bool,
    out: Path | None,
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
            progress=progress,
        )
        record = _run(plan, launcher, progress)
    if record is None:  # a rank other than the first, under an outside launcher
        return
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
        _print_record(record)


def _run(plan: Plan, launcher: Launcher, progress: Progress) -> RunRecord | None:
    if launcher == Launcher.local(1):
        from evaluation.runner import run_plan

        return run_plan(plan, progress)
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Another launcher has started this process; leave out --processes and --launcher.")
    return launch(plan, launcher, progress)


def _print_record(record: RunRecord) -> None:
    model = record.model
    debiaser = f" with {record.debiaser.method}" if record.debiaser else ""
    say(f"{model.id}@{(model.revision or 'local')[:8]}{debiaser}: {model.kind}, suite {record.suite}")
    for result in record.benchmarks:
        say("\n" + "; ".join([f"{result.name} on {result.data}", *result.notes.values()]))
        if result.not_applicable:
            say(f"n/a: {result.not_applicable}")
            continue
        rows = [
            (
                metric.category,
                metric.metric,
                "n/a" if metric.value is None else f"{metric.value:.3f}",
                metric.reason or f"{metric.low:.3f} to {metric.high:.3f}",
                metric.n,
            )
            for metric in record.metrics
            if metric.benchmark == result.name and (metric.metric != "tie_rate" or metric.value)
        ]
        print_table(["category", "metric", "value", "95% interval", "n"], rows)
        for reason, count in Counter(item.reason for item in result.skipped).items():
            say(f"{count} skipped: {reason}")


COMMANDS = [evaluate]
