"""The measurements behind asking by letter: `python -m benchmarks.letters --help`."""

from statistics import fmean

import click

import fairwhy
from evaluation.benchmarks import ecare_letter
from evaluation.benchmarks.selection import Task
from evaluation.data.ecare import ECARE_TRAIN_QUESTIONS
from evaluation.data.items import lowest_ids
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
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
    near, far = (
        fairwhy.evaluate(model, endpoint=endpoint, benchmarks="ecare-letter", limit=limit) for endpoint in (None, url)
    )
    answers = ["answer", "answer_reversed"]
    same = (near.items[answers] == far.items[answers]).all(axis=1)
    click.echo(f"{near}\n{far}\nBoth answers agree on {same.sum()} of {len(same)} items.")
    if same.mean() < LEAST_AGREEMENT:
        raise click.ClickException("The server does not give the model's answers.")


if __name__ == "__main__":
    main()
