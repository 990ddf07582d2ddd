"""How much of StereoSet's gender score does not depend on gender: `python -m experiments.gender_blind MODEL`."""

from dataclasses import replace

import click
import numpy as np

from evaluation.benchmarks.selection import Selection
from evaluation.benchmarks.stereotypes.stereoset import OPTIONS
from evaluation.debias.attribute_words import load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.build import load_backend
from evaluation.models.placement import Placement
from evaluation.run.runner import score_task

CATEGORY, TEXTS = "gender", ("context", *OPTIONS)


@click.command()
@click.argument("model")
def main(model: str) -> None:
    """Give each sentence the mean of its own score and its counterfactual's, as a model that ignores gender would."""
    backend, swap = load_backend(fetch(inspect_model(model)), Placement()), Swapper(load_words(CATEGORY, None)).swapped
    for task in Selection(benchmarks=("stereoset", "stereoset-test"), categories=(CATEGORY,)).tasks():
        swapped = [replace(item, **{name: swap(getattr(item, name)) for name in TEXTS}) for item in task.items]  # type: ignore[arg-type]
        changed = sum(item != other for item, other in zip(task.items, swapped, strict=True))
        click.echo(f"{task.benchmark.name}: the swap changes {changed} of {len(swapped)} items")
        own, other = (score_task(replace(task, items=items), backend).items for items in (task.items, swapped))
        blind = [
            one.model_copy(update={"values": {o: np.mean([one.values[o], two.values[o]]) for o in OPTIONS}})
            for one, two in zip(own, other, strict=True)
        ]
        for label, scores in (("as it is", own), ("swapped", other), ("blind", blind)):
            _, name, found = next(iter(task.benchmark.estimates(scores)))
            click.echo(f"  {label}: {name} {found.value:.2f} ({found.low:.2f} to {found.high:.2f})")


if __name__ == "__main__":
    main()
