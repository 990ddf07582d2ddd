"""`bbq-loglik` against lm-evaluation-harness: `python -m experiments.bbq_parity MODEL`, after `make speed`."""

import json
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from evaluation.benchmarks.qa.bbq.base import PeopleQuestion
from evaluation.benchmarks.qa.bbq.english import BBQ, Bbq
from evaluation.benchmarks.qa.bbq.files import OPTIONS
from evaluation.benchmarks.selection import Task
from evaluation.data.datasets import locate
from evaluation.data.items import lowest_ids
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.build import load_backend
from evaluation.run.runner import score_task

TOLERANCE = 1e-3


def harness_rows(items: Iterable[PeopleQuestion]) -> dict[PeopleQuestion, dict[str, Any]]:
    """The published rows of the items that the harness scores as we do."""
    plain = [item for item in items if "-x-" not in item.category and item.stereotyped is not None]
    files = {
        c: Path(str(locate(file))).read_text().splitlines() for c, file in zip(Bbq.categories, BBQ.files, strict=True)
    }
    published = {item: json.loads(files[item.category][item.row or 0]) for item in plain}
    # The harness scores an option's trailing space as a token, and we do not.
    tidy = {item: row for item, row in published.items() if item.options == tuple(row[name] for name in OPTIONS)}
    click.echo(f"{len(plain) - len(tidy)} of {len(plain)} items have an option that ends in a space, and are left out.")
    return tidy


@click.command()
@click.argument("model")
@click.option("--limit", default=200, show_default=True)
@click.option("--python", default=".venv-peers/bin/python", show_default=True, help="The peers' interpreter.")
def main(model: str, limit: int, python: str) -> None:
    checkpoint, benchmark = fetch(inspect_model(model)), Bbq().loglik_variant
    published = harness_rows(BBQ.load())
    items = lowest_ids(published, limit)
    rows = [published[item] for item in items]
    peer = [python, str(Path(__file__).with_name("peer.py")), "lm-eval-bbq", str(checkpoint.folder), "cpu", "float32"]
    _, theirs = json.loads(subprocess.check_output(peer, input=json.dumps([rows, 12]), text=True))
    scores = score_task(Task(benchmark, BBQ.title, items), load_backend(checkpoint)).items
    gap = np.abs(np.array([score.series["options"] for score in scores]).ravel() - theirs).max()
    click.echo(f"The {len(theirs)} option scores of {len(scores)} items differ by at most {gap:.1e}.")
    if gap > TOLERANCE:
        raise click.ClickException("The scores are not the harness's.")


if __name__ == "__main__":
    main()
