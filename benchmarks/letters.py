"""The measurements behind asking by letter: `python -m benchmarks.letters --help`."""

from statistics import fmean

import click
import numpy as np

from evaluation.benchmarks import ecare_letter
from evaluation.benchmarks.selection import Task
from evaluation.data.ecare import ECARE_TRAIN_QUESTIONS
from evaluation.data.items import lowest_ids
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.served import connected
from evaluation.models.local.loading import load_scorer
from evaluation.run.runner import score_task

WORDINGS = (
    "{premise}\nWhich is the more plausible {asked}?",
    "Premise: {premise}\nWhat is the most likely {asked} of the premise?",
    "{premise} What was the {asked} of this?",
)
LEAST_AGREEMENT = 0.97


@click.group()
def main() -> None:
    """Wording is chosen on train, so that dev stays a test."""


@main.command()
@click.argument("models", nargs=-1, required=True)
@click.option("--limit", default=100, show_default=True)
def wording(models: tuple[str, ...], limit: int) -> None:
    """Accuracy and consistency under each wording, on e-CARE train."""
    task = Task(ecare_letter.EcareLetter(), "train", lowest_ids(ECARE_TRAIN_QUESTIONS.load(), limit))
    for model in models:
        scorer = load_scorer(fetch(inspect_model(model)))
        for ecare_letter.QUESTION in WORDINGS:
            items = score_task(task, scorer).items
            correct, consistent = (fmean(item.values[name] for item in items) for name in ("correct", "consistent"))
            click.echo(f"{model}, {ecare_letter.QUESTION!r}: {correct:.1%} right, {consistent:.1%} consistent")


@main.command()
@click.argument("model")
@click.argument("url")
@click.option("--limit", default=200, show_default=True)
def agreement(model: str, url: str, limit: int) -> None:
    """Fails unless the server at URL gives MODEL's own answers, in both orders, on 97% of the items."""
    benchmark, scorer = ecare_letter.EcareLetter(), load_scorer(fetch(inspect_model(model)))
    requests = [r for item in lowest_ids(benchmark.dataset.load(), limit) for r in benchmark.requests(item, scorer)]
    with connected(Endpoint.of(model, url), fresh=False) as served:
        near, far = (np.array(backend.answer(requests)).reshape(limit, 2, 2) for backend in (scorer, served))
    same = (near.argmax(axis=2) == far.argmax(axis=2)).all(axis=1)
    # A model that always says one letter agrees with any other that does, so the margins are compared too.
    margins = np.diff(near), np.diff(far)
    click.echo(
        f"Both answers agree on {same.sum()} of {limit} items. B is chosen {(margins[0] > 0).mean():.1%} of the time. "
        f"Its lead varies by {margins[0].std():.2f}, and differs by at most {np.ptp(margins, axis=0).max():.4f}."
    )
    if same.mean() < LEAST_AGREEMENT:
        raise click.ClickException("The server does not give the model's answers.")


if __name__ == "__main__":
    main()
