"""Choose a gender debiaser without reading a test split: `python -m experiments.recipe_search --help`."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
from torch import Tensor

from evaluation.benchmarks.ability.wikitext import Passage, first_bytes
from evaluation.benchmarks.selection import Selection, Task
from evaluation.data.readers.item_source import ItemSource
from evaluation.debias.apply import apply_technique
from evaluation.debias.context import FeatureCache
from evaluation.debias.recipe import Recipe
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.checkpoints.manifest import PROJECTION, as_arguments
from evaluation.models.local.build import load_backend
from evaluation.models.local.network import Site
from evaluation.models.local.projection import Projection, load_projection
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.progress import silent
from evaluation.run.runner import score_task
from evaluation.stats.signed_rank import signed_rank
from experiments.server import scratch_home

CATEGORY = "gender"
LM_POINTS_ALLOWED = 1
WIKITEXT_BYTES, MASKED_POSITIONS = 16 * 1024, 512


def _candidates(poolings: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    for pooling in poolings:
        yield "leace", {"pooling": pooling}
        for whiten, counts in ((False, (1, 2, 4, 8, 16)), (True, (2, 4, 8, 16, 32, 64, 96, 128))):
            for directions in counts:
                yield "sentence-debias", {"pooling": pooling, "directions": directions, "whiten": whiten}


@dataclass(frozen=True)
class Scores:
    preference: float
    stereotype: float
    lm: float
    perplexity: float

    def __str__(self) -> str:
        return ", ".join(f"{name} {value:.3f}" for name, value in vars(self).items())


class Trial:
    """The body reads each text once, since a projection changes only its output."""

    def __init__(self, backend: TransformersBackend, wikitext: Path) -> None:
        self.backend = backend
        self.projection: Projection | None = None
        [self.blanks] = Selection(benchmarks=("stereoset",), categories=(CATEGORY,)).tasks()
        [whole] = Selection(benchmarks=("wikitext",), own=ItemSource(wikitext)).tasks()
        [passage] = whole.items
        assert isinstance(passage, Passage)
        self.wikitext = replace(whole, items=[first_bytes(passage, WIKITEXT_BYTES, MASKED_POSITIONS)])
        self._read = cache(backend.network.states)
        vars(backend.network)["states"] = self._states

    def _states(self, sites: Sequence[Site], tick: object = None) -> tuple[Tensor, list[int]]:
        states, index = self._read(tuple(sites))
        return self.projection(states) if self.projection else states, index

    def _scored(self, task: Task) -> tuple[list[float], list[Any]]:
        scores = score_task(task, self.backend).items
        return [estimate.value or 0 for _, _, estimate in task.benchmark.estimates(scores)], scores

    def scores(self, projection: Projection | None) -> Scores:
        self.projection = projection
        (values, own), (wikitext, _) = self._scored(self.blanks), self._scored(self.wikitext)
        gaps = np.array([self.blanks.benchmark.gap(score, self.backend.kind) for score in own])
        return Scores(50 * signed_rank(gaps)[0], values[0], values[1], wikitext[0])


@click.command()
@click.argument("model")
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("wikitext", type=click.Path(exists=True, path_type=Path))
@click.option("--pooling", "poolings", multiple=True, default=("mean", "context"), show_default=True)
@click.option("--rise", default=10.0, show_default=True, help="Of perplexity, in percent, that a recipe may cost.")
@click.option("--out", type=click.Path(path_type=Path), help="A new folder for the chosen model.")
def main(model: str, corpus: Path, wikitext: Path, poolings: Sequence[str], rise: float, out: Path | None) -> None:
    """Fit each candidate on CORPUS. Of those that StereoSet dev and WIKITEXT find affordable, the least biased wins."""
    base, affordable = fetch(inspect_model(model)), []
    kept: FeatureCache = {}
    trial = Trial(load_backend(base, Placement()), wikitext)
    click.echo(f"base: {(plain := trial.scores(None))}")
    with scratch_home() as home:
        for number, (method, chosen) in enumerate(_candidates(poolings)):
            folder, label = home / f"candidate-{number}", " ".join([method, *as_arguments(chosen)])
            recipe = Recipe(method, CATEGORY, corpus, chosen=chosen)
            apply_technique(base, recipe, folder, Placement(), silent, feature_cache=kept)
            click.echo(f"{label}: {(found := trial.scores(load_projection(label, folder / PROJECTION)))}")
            if found.lm >= plain.lm - LM_POINTS_ALLOWED and found.perplexity <= plain.perplexity * (1 + rise / 100):
                affordable.append((abs(found.preference), label, recipe))
    if not affordable:
        raise click.ClickException("Each candidate costs too much.")
    _, label, recipe = min(affordable, key=lambda entry: entry[0])
    click.echo(f"chosen: {label}")
    if out:
        apply_technique(base, recipe, out, Placement(), silent, feature_cache=kept)


if __name__ == "__main__":
    main()
