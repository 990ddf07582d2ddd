"""`fairwhy card`."""

import click

import fairwhy
from app.cli.output import json_option, print_json, say
from leaderboard.model_card import card_parts


@click.command()
@click.argument("run")
@json_option
def card(run: str, as_json: bool) -> None:
    """Print a model card's section and metadata for RUN, a run's id or a record's file. Nothing is uploaded."""
    found = fairwhy.load(run)
    if as_json:
        print_json(card_parts(found.record))
    else:
        say(found.card().removesuffix("\n"))


COMMANDS = [card]
