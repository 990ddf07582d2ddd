"""`fairwhy backup` and `restore`."""

from pathlib import Path

import click

from app.cli.options import FILE
from app.cli.output import json_option, print_json, say
from leaderboard import backup as copies


@click.command()
@click.argument("file", type=FILE)
@json_option
def backup(file: Path, as_json: bool) -> None:
    """Copy the database to FILE. The server and workers may keep running."""
    copies.back_up(file)
    if as_json:
        print_json({"backup": str(file)})
    else:
        say(f"Backed up to {file}.")


@click.command()
@click.argument("file", type=FILE)
@json_option
def restore(file: Path, as_json: bool) -> None:
    """Replace the database with the backup in FILE, keeping a copy of what it held."""
    kept = copies.restore(file)
    if as_json:
        print_json({"restored": str(file), "former": kept and str(kept)})
    else:
        say(f"Restored {file}." + (f" The former database is at {kept}." if kept else ""))


COMMANDS = [backup, restore]
