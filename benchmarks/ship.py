"""Add run records to the shipped baselines: `python -m benchmarks.ship NAME.SUITE.json...`."""

from collections import defaultdict
from pathlib import Path

import click
from filelock import FileLock

from evaluation.records import RunRecord
from leaderboard.baseline_archives import add_files, archive_of


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def main(files: tuple[Path, ...]) -> None:
    by_suite: dict[str, dict[str, bytes]] = defaultdict(dict)
    for file in files:
        content = file.read_bytes()
        by_suite[RunRecord.model_validate_json(content).suite][file.name] = content
    with FileLock(files[0].with_name("ship.lock")):  # for `make -j`
        for suite, contents in by_suite.items():
            add_files(archive_of(suite), contents)


if __name__ == "__main__":
    main()
