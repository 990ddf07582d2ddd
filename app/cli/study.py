"""`fairwhy study` and `export`."""

import json
from pathlib import Path
from typing import Any

import click

import fairwhy
from app.cli.options import FOLDER, corpus_options, device_option, suite_option
from app.cli.output import json_option, note, print_json, print_table, say
from leaderboard import study as tables


@click.command()
@click.argument("model")
@click.option(
    "--method", "methods", multiple=True, required=True, help="As leace, or leace:pooling=context. Repeatable."
)
@click.option("--category", required=True, help="As gender.")
@click.option("--seeds", type=click.IntRange(1, 100), default=3, show_default=True, help="Fits of each technique.")
@click.option("--out", type=FOLDER, required=True, help="A folder for the models, runs, tables and picture.")
@corpus_options
@suite_option
@click.option("--no-noise", is_flag=True, help="Do not make the model's noise curve where it has none.")
@device_option
@click.option("--format", "style", type=click.Choice(["table", *tables.FORMATS]), default="table")
@json_option
def study(model: str, style: str, as_json: bool, **options: Any) -> None:
    """Compare debiasing techniques on MODEL over several seeds. After an interruption, the same command resumes."""
    found = fairwhy.study(model, **options)
    if as_json:
        print_json(json.loads(found.results.to_json(orient="records", double_precision=15)))
    elif style == "table":
        say(tables.caption(found.findings))
        for header, *rows in (tables.scores_table(found.findings), tables.verdicts_table(found.findings)):
            say("")
            print_table(header, [[cell.replace("\n", " ") for cell in row] for row in rows])
    else:
        say(tables.FORMATS[style](found.findings).removesuffix("\n"))
    note(f"{found.folder} has the tables in Markdown and LaTeX with a methods paragraph, the models and their runs.")


@click.command()
@click.argument("folder")
@click.option("--out", type=FOLDER, required=True, help="A new folder for the plain model.")
@json_option
def export(folder: str, out: Path, as_json: bool) -> None:
    """Write the debiased model in FOLDER as one that transformers loads without FairWhy."""
    written = fairwhy.export(folder, out=out)
    if as_json:
        print_json({"folder": str(written)})
    else:
        say(f"Wrote {written}. transformers loads it by itself, and its logits were checked against {folder}'s.")


COMMANDS = [study, export]
