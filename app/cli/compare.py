"""`fairwhy compare`."""

from dataclasses import asdict, replace
from pathlib import Path

import click

from app.cli.output import json_option, print_json, print_table, progress_bar, say
from evaluation.benchmarks.suites import SUITES, Selection
from evaluation.data.readers import category_name
from evaluation.errors import InputError
from evaluation.models.checkpoint import inspect_model
from evaluation.plan import make_plan
from evaluation.records import ALL, RunRecord
from leaderboard import comparison_text
from leaderboard.baselines import load_baselines
from leaderboard.comparison import Comparison, compare
from leaderboard.importing import read_records
from leaderboard.item_browser import flipped_items
from leaderboard.store import glue_runs, load_run


@click.command("compare")
@click.argument("base")
@click.argument("debiased")
@click.option("--category", "categories", multiple=True, help="Test only this category. Repeatable.")
@click.option("--also", metavar="RUN", multiple=True, help="A further run of either model. Repeatable.")
@click.option(
    "--suite", type=click.Choice(list(SUITES)), help="For a model that has to be scored.  [default: standard]"
)
@click.option("--flipped", is_flag=True, help="List the items that flipped. They state stereotypes.")
@click.option("--format", "style", type=click.Choice(["table", *comparison_text.FORMATS]), default="table")
@json_option
def compare_runs(
    base: str,
    debiased: str,
    categories: tuple[str, ...],
    also: tuple[str, ...],
    suite: str | None,
    flipped: bool,
    style: str,
    as_json: bool,
) -> None:
    """Say whether DEBIASED is less biased than BASE. Each is a run id, a record file, or a model to score."""
    wanted = [category_name(category) for category in categories]
    runs = [_stored(name) for name in (base, debiased)]
    if stored := next(filter(None, runs), None):  # a model is scored as the other side was
        selection = Selection(suite or (stored.suite if stored.suite in SUITES else "standard"))
    else:
        selection = Selection(suite or "standard", categories=[] if ALL in wanted else wanted)
    first, second = (run or _scored(name, selection) for run, name in zip(runs, (base, debiased), strict=True))
    further = [_stored(name) for name in also]
    if None in further:
        raise InputError("--also takes a run id or a record file.")
    result = compare(first, second, wanted, [*filter(None, further), *glue_runs(first, second)])
    if as_json:
        print_json(asdict(result))
    elif style == "table":
        _print_comparison(result, flipped)
    else:
        say(comparison_text.FORMATS[style](result).removesuffix("\n"))


def _stored(name: str) -> RunRecord | None:
    if name.isdecimal():
        load_baselines()
        return load_run(int(name))
    if not Path(name).is_file() and not name.endswith((".json", ".xz")):
        return None
    if len(records := read_records(Path(name))) != 1:
        raise InputError(f"{name} holds {len(records)} records; give a file with one.")
    return records[0]


def _scored(model: str, selection: Selection) -> RunRecord:
    checkpoint = inspect_model(model)
    with progress_bar() as progress:
        from evaluation.runner import run_plan

        plan = make_plan(checkpoint, selection, progress=progress)
        compared = [task for task in plan.tasks if task.benchmark.name != "ecare-explain"]
        record = run_plan(replace(plan, tasks=compared), progress)
    assert record
    return record


def _print_comparison(result: Comparison, flipped: bool) -> None:
    say(f"{result.base} → {result.debiased}\n")
    header, *rows = comparison_text.table(result)
    print_table(header, rows)
    say(f"\n{comparison_text.READING} p is Holm-corrected.")
    for text in result.notes:
        say(text)
    for section in flipped_items(result) if flipped else ():
        say(f"\n{section.title}")
        for row in section.rows:
            say("  " + " | ".join(row.values()))
    say(f"{len(result.flipped)} items flipped{'' if flipped else '; --flipped lists them'}.\n")
    header, *rows = comparison_text.verdict_table(result)
    if rows:
        print_table(header, rows)
    else:
        say("There is no verdict: it needs crows or stereoset in both runs.")


COMMANDS = [compare_runs]
