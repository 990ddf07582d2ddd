"""`fairwhy runs` and `card`."""

import shlex
import shutil
from pathlib import Path

import click

import fairwhy
from app.cli.options import items_out_option, out_option
from app.cli.output import json_option, print_json, print_record, print_table, say
from leaderboard.board.run_search import run_label, runs_of
from leaderboard.report.model_card import card_parts
from leaderboard.store.baselines import load_baselines
from leaderboard.store.runs import set_withdrawn


@click.group(invoke_without_command=True)
@click.option("--search", default="", help="Only runs with this text in their model, suite or options.")
@click.option("--limit", type=click.IntRange(1, 10**9), default=20, show_default=True)
@json_option
@click.pass_context
def runs(context: click.Context, search: str, limit: int, as_json: bool) -> None:
    """List the newest stored runs, custom ones too, or show or withdraw one."""
    if context.invoked_subcommand:
        return
    load_baselines()
    matches = runs_of(None, limit, search)
    if as_json:
        print_json(matches)
    elif matches:
        rows = [
            (run["id"], run["created"][:10], run_label(run), _describe_items(run["suite"], run["arguments"]))
            for run in matches
        ]
        print_table(["run", "date", "model", "scored"], rows, shutil.get_terminal_size().columns)
        say("`fairwhy runs show RUN` shows one.")
    else:
        say("No stored run matches; add one with `fairwhy eval MODEL --save`.")


def _describe_items(suite: str, arguments: list[str]) -> str:
    if arguments in ([], ["--suite", suite]):
        return suite
    return f"{suite}: {shlex.join(arguments).removeprefix('--suite standard ')}"


@runs.command()
@click.argument("run")
@out_option
@items_out_option
@json_option
def show(run: str, out: Path | None, items_out: Path | None, as_json: bool) -> None:
    """Show RUN, a run's id or a record's file, as `eval` did."""
    loaded = fairwhy.load(run)
    if out:
        loaded.save(out)
    if items_out:
        loaded.save_items(items_out)
    if as_json:
        click.echo(loaded.record.model_dump_json())
    else:
        print_record(loaded.record)


@runs.command()
@click.argument("run", type=int)
@click.option("--undo", is_flag=True, help="Show it again.")
@json_option
def withdraw(run: int, undo: bool, as_json: bool) -> None:
    """Take an imported run or a baseline out of public view. Nothing is deleted."""
    set_withdrawn(run, not undo)
    if as_json:
        print_json({"run_id": run, "withdrawn": not undo})
    else:
        say(f"Run {run} shows again." if undo else f"Withdrew run {run}. The same command with --undo brings it back.")


@click.command()
@click.argument("run")
@json_option
def card(run: str, as_json: bool) -> None:
    """Print a model card's section and metadata for RUN, a run's id or a record's file. Nothing is uploaded."""
    loaded = fairwhy.load(run)
    if as_json:
        print_json(card_parts(loaded.record))
    else:
        say(loaded.card().removesuffix("\n"))


COMMANDS = [runs, card]
