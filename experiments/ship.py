"""Add a run record to the shipped baselines: `python -m experiments.ship NAME.SUITE.json`."""

from pathlib import Path

import click
from filelock import FileLock

from evaluation.records import RunRecord
from leaderboard.report.baseline_figures import add_figures
from leaderboard.store.baselines import add_files, archive_of


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(file: Path) -> None:
    content = file.read_bytes()
    record = RunRecord.model_validate_json(content)
    with FileLock(file.with_name("ship.lock")):  # for `make -j`
        add_files(archive_of(record.suite), {file.name: content})
        add_figures(record)


if __name__ == "__main__":
    main()
