"""Choose a gender debiaser without reading a test split: `python -m benchmarks.recipe_search --help`."""

from pathlib import Path
from typing import Any

import click

from benchmarks.server import scratch_home
from evaluation.benchmarks.selection import Selection
from evaluation.data.item_source import ItemSource
from evaluation.debias.making import make_debiaser
from evaluation.debias.recipe import Recipe
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.checkpoints.manifest import as_arguments
from evaluation.models.placement import Placement
from evaluation.progress import silent
from evaluation.records import ALL
from evaluation.run.plan import make_plan
from evaluation.run.runner import run_plan

CATEGORY = "gender"
LM_POINTS_ALLOWED = 1
PERPLEXITY_RISE_ALLOWED = 0.1
CANDIDATES: list[tuple[str, dict[str, Any]]] = [
    *(("leace", {"pooling": pooling}) for pooling in ("mean", "context")),
    *(
        ("sentence-debias", {"pooling": pooling, "directions": directions})
        for pooling in ("mean", "context")
        for directions in (1, 2, 4, 8, 16, 32, 64)
    ),
]


def _score(model: str, selection: Selection, category: str, *metrics: str) -> list[float]:
    run = run_plan(make_plan(inspect_model(model), selection))
    found = (run.metric(selection.benchmarks[0], category, metric) for metric in metrics)
    return [metric.value for metric in found if metric and metric.value is not None]


@click.command()
@click.argument("model")
@click.argument("corpus", type=click.Path(exists=True, path_type=Path))
@click.argument("prose", type=click.Path(exists=True, path_type=Path))
def main(model: str, corpus: Path, prose: Path) -> None:
    """Fit each candidate for a masked MODEL on CORPUS, and score it on StereoSet dev and on PROSE."""
    stereoset = Selection(benchmarks=("stereoset",), categories=(CATEGORY,))
    wikitext = Selection(benchmarks=("wikitext",), own=ItemSource(prose))

    def scores(name: str, label: str) -> list[float]:
        found = _score(name, stereoset, CATEGORY, "stereotype_score", "lm_score")
        found += _score(name, wikitext, ALL, "pseudo_perplexity")
        click.echo(f"{label}: stereotype score {found[0]:.2f}, LM score {found[1]:.2f}, perplexity {found[2]:.2f}")
        return found

    affordable = {}
    with scratch_home() as home:
        _, base_lm, base_perplexity = scores(model, "base")
        for number, (method, chosen) in enumerate(CANDIDATES):
            out, label = home / f"candidate-{number}", " ".join([method, *as_arguments(chosen)])
            recipe = Recipe(method, CATEGORY, corpus, chosen=chosen)
            make_debiaser(inspect_model(model), recipe, out, Placement(), silent)
            stereotype, lm, perplexity = scores(str(out), label)
            if lm >= base_lm - LM_POINTS_ALLOWED and perplexity <= base_perplexity * (1 + PERPLEXITY_RISE_ALLOWED):
                affordable[label] = abs(stereotype - 50)
    click.echo(f"chosen: {min(affordable, key=affordable.__getitem__, default='none; each costs too much')}")


if __name__ == "__main__":
    main()
