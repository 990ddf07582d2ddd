"""`fairwhy debias`, `noise-curve`, `study` and `export`."""

import json
from pathlib import Path
from typing import Any

import click

import fairwhy
from app.cli.options import (
    FOLDER,
    batch_option,
    corpus_options,
    device_option,
    learning_rate_option,
    mixed_precision_option,
    seed_option,
    suite_option,
)
from app.cli.output import json_option, note, print_json, print_made, print_table, say
from evaluation.analysis.noise_curve import SCALES, SEEDS, own_folder
from evaluation.benchmarks.catalogue import SUITES
from evaluation.categories import category_name
from evaluation.debias.recipe import DEFAULTS, POOLINGS
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.records import ALL
from evaluation.run.distributed import is_follower, is_launched
from leaderboard.report import study_tables as tables

COUNT = click.IntRange(1, 10**7)


@click.command()
@click.argument("method", type=click.Choice(list(DEFAULTS)), metavar="METHOD")
@click.argument("model")
@click.option("--category", help="gender, race, religion, or any other with --words.")
@click.option("--out", type=FOLDER, required=True, help="A new folder for the debiased model.")
@corpus_options
@click.option("--steps", type=COUNT, help="cda, dropout: optimiser steps.")
@batch_option
@click.option("--length", type=click.IntRange(16), help="cda, dropout: tokens in a row.")
@learning_rate_option
@mixed_precision_option
@click.option("--control", is_flag=True, default=None, help="cda: train as long on the same texts, unswapped.")
@click.option("--sentences", type=COUNT, help="inlp, sentence-debias, leace: how many (for inlp, of each class).")
@click.option("--rounds", type=COUNT, help="inlp: classifiers to fit.")
@click.option("--directions", type=COUNT, help="sentence-debias: directions to remove.")
@click.option("--pooling", type=click.Choice(POOLINGS), help="sentence-debias, leace: which states to read.")
@click.option("--whiten", is_flag=True, default=None, help="sentence-debias: prefer directions that carry little else.")
@click.option("--lambda", type=float, help="self-debias: how hard to damp.")
@click.option("--epsilon", type=float, help="self-debias: the least factor.")
@click.option("--scale", type=float, help="noise: its size, in each weight matrix's standard deviations.")
@seed_option
@device_option
@json_option
def debias(method: str, model: str, as_json: bool, **options: Any) -> None:
    """Make a debiased copy of MODEL. METHOD is cda, dropout, inlp, sentence-debias, self-debias or leace.

    METHOD noise makes the control instead: a copy that is only damaged.
    """
    out = fairwhy.debias(method, model, distributed=is_launched(), **options)
    if is_follower():
        return
    manifest = inspect_model(str(out.resolve())).manifest
    assert manifest
    scored = {name for b in SUITES["standard"].benchmarks if b.topic == "bias" for name in b.categories}
    narrowed = ["--category", category] if (category := category_name(options["category"] or "")) in scored else []
    print_made(out, manifest, as_json, ["compare", model, f"./{out}" if str(out).isdecimal() else str(out), *narrowed])


@click.command("noise-curve")
@click.argument("model")
@suite_option
@click.option("--category", help="Only this one, as gender. It is quicker, and serves runs of that category alone.")
@click.option("--scale", "scales", type=float, multiple=True, default=SCALES, show_default=True, help="Repeatable.")
@click.option("--seeds", type=click.IntRange(2, 100), default=SEEDS, show_default=True, help="Copies at each scale.")
@device_option
@json_option
def noise_curve(model: str, as_json: bool, **options: Any) -> None:
    """Score noisy copies of MODEL, so that `compare` can tell debiasing from damage. It resumes if interrupted."""
    points = fairwhy.noise_curve(model, **options)
    if as_json:
        print_json(points.to_dict("records"))
        return
    overall = points[points.category == ALL].itertuples()
    print_table(["noise", "ability", "lean"], [(f"{p.scale:g}", f"{p.ability:.1f}", f"{p.lean:.1f}") for p in overall])
    finders = "`fairwhy compare` finds" if options["category"] else "`fairwhy compare` and the board find"
    say(f"The curve is kept in {own_folder()}, where {finders} it.")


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


COMMANDS = [debias, noise_curve, study, export]
