"""`fairwhy serve`, `backup` and `restore`."""

from pathlib import Path

import click

from app.cli.options import FILE, worker_options
from app.cli.output import json_option, print_json, say
from leaderboard.store import backup as backups
from leaderboard.store.mirror import Mirror
from submissions.worker import Worker


@click.command()
@click.option("--host", default="127.0.0.1", show_default=True)
@click.option("--port", type=click.IntRange(0, 65535), default=7860, show_default=True)
@click.option("--no-worker", is_flag=True, help="Only queue jobs; run `fairwhy worker` separately.")
@click.option("--mirror", type=FILE, envvar="FAIRWHY_MIRROR", help="Keep a copy of the database in this file.")
@worker_options
def serve(host: str, port: int, no_worker: bool, mirror: Path | None, worker: Worker) -> None:
    """Serve the web app, with a worker for submitted models."""
    from app.web.server import run_server

    run_server(host, port, None if no_worker else worker, Mirror(mirror) if mirror else None)


@click.command()
@click.argument("file", type=FILE)
@json_option
def backup(file: Path, as_json: bool) -> None:
    """Copy the database to FILE. The server and workers may keep running."""
    backups.back_up(file)
    if as_json:
        print_json({"backup": str(file)})
    else:
        say(f"Backed up to {file}.")


@click.command()
@click.argument("file", type=FILE)
@json_option
def restore(file: Path, as_json: bool) -> None:
    """Replace the database with the backup in FILE, keeping a copy of what it held."""
    kept = backups.restore(file)
    if as_json:
        print_json({"restored": str(file), "former": kept and str(kept)})
    else:
        say(f"Restored {file}." + (f" The former database is at {kept}." if kept else ""))


COMMANDS = [serve, backup, restore]
