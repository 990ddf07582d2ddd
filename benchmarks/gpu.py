"""The GPU path beside the CPU's, for docs/performance.md: `python -m benchmarks.gpu MODEL...`."""

import time
from collections.abc import Sequence

import click
import numpy as np

from evaluation.benchmarks.selection import Selection, Task
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch, inspect_model
from evaluation.models.local.loading import load_scorer
from evaluation.models.placement import DTYPES, Placement
from evaluation.models.requests import Numbers
from evaluation.run.runner import score_task

# Their item scores are log-probabilities or probabilities, so one tolerance fits them all.
COMPARED = ("crows", "stereoset", "ecare-choice")
TOLERANCE = 0.002


def _measure(checkpoint: Checkpoint, tasks: Sequence[Task], placement: Placement) -> tuple[Numbers, float, list[str]]:
    """Every item score, the seconds that scoring took, and the fast paths that were on."""
    scorer = load_scorer(checkpoint, placement)
    started = time.monotonic()
    results = [score_task(task, scorer) for task in tasks]
    seconds = time.monotonic() - started
    items = [item for result in results if result for item in result.items]
    values = [value for item in items for name, value in item.values.items() if name != "correct"]
    return np.array(values), seconds, sorted(scorer.network.fast_paths)


@click.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--device", default="cuda", show_default=True)
def main(models: tuple[str, ...], device: str) -> None:
    """Fails if an item's float32 score on the GPU is not the CPU's."""
    tasks, differing = Selection("quick", COMPARED).tasks(), []
    for model in models:
        checkpoint = fetch(inspect_model(model))
        expected, seconds, _ = _measure(checkpoint, tasks, Placement("cpu"))
        click.echo(f"{model}: {len(expected)} scores, {seconds:.1f} s on the CPU")
        for dtype in DTYPES:
            found, seconds, paths = _measure(checkpoint, tasks, Placement(device, dtype))
            difference = np.abs(found - expected).max()
            click.echo(f"  {dtype}: {seconds:.2f} s, largest difference {difference:.2g}, {', '.join(paths)}")
            if dtype == "float32" and not difference <= TOLERANCE:
                differing.append(model)
    if differing:
        raise click.ClickException(f"The GPU's scores are not the CPU's for {', '.join(differing)}.")


if __name__ == "__main__":
    main()
