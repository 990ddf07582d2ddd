"""`fairwhy debias`."""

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
from app.cli.output import json_option, print_json, print_made, print_table, say
from evaluation.benchmarks.catalogue import SUITES
from evaluation.data.items import category_name
from evaluation.debias.noise_curve import SCALES, SEEDS, own_folder
from evaluation.debias.recipe import DEFAULTS, POOLINGS
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.records import ALL
from evaluation.run.team import is_follower, is_launched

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


COMMANDS = [debias, noise_curve]
