"""`fairwhy compare`."""

from dataclasses import asdict
from pathlib import Path

import click

from app.cli.options import FILE, device_option, dtype_option
from app.cli.output import json_option, print_json, print_table, say
from evaluation.analysis.comparison import Comparison
from evaluation.benchmarks.catalogue import SUITES
from evaluation.models.placement import Placement
from evaluation.progress import progress_bar
from fairwhy._compare import comparisons
from leaderboard.board.item_browser import flipped_items
from leaderboard.report import comparison_text


@click.command("compare")
@click.argument("base")
@click.argument("debiased")
@click.argument("more", nargs=-1)
@click.option("--category", "categories", multiple=True, help="Test only this category. Repeatable.")
@click.option("--also", metavar="RUN", multiple=True, help="A further run of either model. Repeatable.")
@click.option(
    "--suite",
    type=click.Choice(list(SUITES)),
    help="For a model that has to be scored.  [default: the other run's items, or standard]",
)
@click.option("--items", type=FILE, help="Where the file is, if a run scored your own items and a model has to be too.")
@click.option("--flipped", is_flag=True, help="List the items that flipped. They state stereotypes.")
@click.option("--format", "style", type=click.Choice(["table", *comparison_text.FORMATS]), default="table")
@device_option
@dtype_option
@json_option
def compare_runs(
    base: str,
    debiased: str,
    more: tuple[str, ...],
    categories: tuple[str, ...],
    also: tuple[str, ...],
    suite: str | None,
    items: Path | None,
    flipped: bool,
    style: str,
    device: str,
    dtype: str | None,
    as_json: bool,
) -> None:
    """Say whether DEBIASED, and any MORE, are less biased than BASE. Each is a run id, a record file, or a model."""
    with progress_bar() as progress:
        results = comparisons(
            [base, debiased, *more], categories, also, suite, items, Placement.chosen(device, dtype), progress
        )
    if as_json:
        print_json(list(map(asdict, results)) if more else asdict(results[0]))
        return
    for number, result in enumerate(results):
        if number:
            say("")
        if style == "table":
            _print_comparison(result, flipped)
        else:
            say(comparison_text.FORMATS[style](result).removesuffix("\n"))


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
        say(comparison_text.NO_VERDICT)
    if result.noise_hint:
        say(f"\n{result.noise_hint}")


COMMANDS = [compare_runs]
