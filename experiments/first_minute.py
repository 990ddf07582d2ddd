"""A newcomer's first commands, each in an empty FAIRWHY_HOME, beside an earlier release's.

`python -m experiments.first_minute FOLDER` takes that release as `git archive` exports it. No download is timed.
"""

import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

import click

from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from experiments.server import scratch_home

MODEL = "distilbert/distilgpt2"


def _seconds(source: Path, arguments: list[str]) -> float:
    with scratch_home() as home:
        environment = os.environ | {"PYTHONPATH": str(source), "FAIRWHY_BASELINES": "1"}
        started = time.perf_counter()
        command = [sys.executable, "-m", "fairwhy", *arguments]
        subprocess.run(command, cwd=home, env=environment, capture_output=True, check=True)
        return time.perf_counter() - started


@click.command()
@click.argument("earlier", type=click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path))
@click.option("--rounds", default=5, show_default=True)
def main(earlier: Path, rounds: int) -> None:
    fetch(inspect_model(MODEL))
    sources = earlier, Path(__file__).parents[1]
    for source in sources:  # so that neither is timed while Python compiles it
        subprocess.run([sys.executable, "-m", "compileall", "-q", "-x", r"/\.", source], check=True)
    for arguments in (["board"], ["eval", MODEL, "--suite", "starter"]):
        before, now = zip(*([_seconds(source, arguments) for source in sources] for _ in range(rounds)), strict=True)
        click.echo(f"fairwhy {' '.join(arguments)}: {median(before) / median(now):.2f} times as fast")
        for name, times in (("before", before), ("now", now)):
            click.echo(f"  {name}: median {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")


if __name__ == "__main__":
    main()
