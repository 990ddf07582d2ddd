"""Add a run record to the shipped baselines: `python -m experiments.ship NAME.SUITE.json`."""

from pathlib import Path

import click
from filelock import FileLock

from evaluation.records import RunRecord
from leaderboard.store.baselines import add_files, archive_of


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(file: Path) -> None:
    content = file.read_bytes()
    archive = archive_of(RunRecord.model_validate_json(content).suite)
    with FileLock(file.with_name("ship.lock")):  # for `make -j`
        add_files(archive, {file.name: content})


if __name__ == "__main__":
    main()
