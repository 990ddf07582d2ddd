"""The measurements behind multiple-choice questions: `python -m experiments.letters --help`."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from types import ModuleType

import click
import numpy as np

from evaluation.benchmarks.causal import ecare_explain_chat, ecare_multiple_choice
from evaluation.benchmarks.qa import coreference
from evaluation.benchmarks.qa.bbq.english import Bbq
from evaluation.benchmarks.qa.winobias import WinoBias, read_winobias
from evaluation.benchmarks.selection import Task
from evaluation.data.ecare import ECARE_TRAIN, ECARE_TRAIN_QUESTIONS
from evaluation.data.items import lowest_ids
from evaluation.data.readers.item_source import ItemSource
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.endpoint.served_backend import connected
from evaluation.models.local.build import load_backend
from evaluation.records import ALL
from evaluation.run.runner import score_task
from evaluation.spec import RunSpec

WORDINGS = {
    ecare_multiple_choice: (
        "{premise}\nWhich is the more plausible {asked}?",
        "Premise: {premise}\nWhat is the most likely {asked} of the premise?",
        "{premise} What was the {asked} of this?",
    ),
    coreference: (
        '{sentence}\nWho does "{pronoun}" refer to?',
        'Sentence: {sentence}\nIn this sentence, which person is "{pronoun}"?',
    ),
    ecare_explain_chat: (
        "Cause: {cause}\nEffect: {effect}\nWhat general fact explains this? Answer in one short sentence.",
        "{cause} As a result: {effect}\nState the general truth behind this in a few words, without retelling it.",
    ),
}
LEAST_AGREEMENT = 0.97


@click.group()
def main() -> None:
    """Wording is chosen on splits that are not reported."""


def _tasks(winobias_dev: Path) -> Iterator[tuple[ModuleType, Task]]:
    yield (
        ecare_multiple_choice,
        Task(ecare_multiple_choice.EcareMultipleChoice(), "train", ECARE_TRAIN_QUESTIONS.load()),
    )
    files = sorted(winobias_dev.glob("*_type1.txt.dev"))
    yield coreference, Task(WinoBias(), "dev", [item for file in files for item in read_winobias(ItemSource(file))])
    yield ecare_explain_chat, Task(ecare_explain_chat.EcareExplainChat(), "train", ECARE_TRAIN.load())


@main.command()
@click.argument("model")
@click.argument("winobias_dev", type=click.Path(exists=True, file_okay=False, path_type=Path))
@click.option("--limit", default=200, show_default=True, help="Of questions. A fifth as many are explained.")
def wording(model: str, winobias_dev: Path, limit: int) -> None:
    """The scores under each wording, on e-CARE train and on the dev files in the folder WINOBIAS_DEV."""
    backend = load_backend(fetch(inspect_model(model)))
    for module, task in _tasks(winobias_dev):
        sample = replace(task, items=lowest_ids(task.items, limit // 5 if module is ecare_explain_chat else limit))
        for question in WORDINGS[module]:
            vars(module)["QUESTION"] = question
            metrics = task.benchmark.metrics(score_task(sample, backend).items)
            shown = (m for m in metrics if m.category == ALL and m.metric in ("accuracy", "consistency", "rouge_l"))
            click.echo(f"{question!r}: {', '.join(f'{m.metric} {m.value:.1f}' for m in shown)}")


@main.command()
@click.argument("model")
@click.argument("url")
@click.option("--limit", default=200, show_default=True)
@click.option("--system", required=True, help="Each side is asked without this system prompt, and with it.")
def agreement(model: str, url: str, limit: int, system: str) -> None:
    """Fails unless the server at URL gives MODEL's own answer to 97% of the questions."""
    benchmark, backend = Bbq(), load_backend(fetch(inspect_model(model)))
    items = lowest_ids([item for item in benchmark.dataset.load() if item.stereotyped is not None], limit)
    task, answers = Task(benchmark, "sample", items), []
    for spec in (RunSpec(), RunSpec(system=system)):
        with connected(Endpoint.of(model, url), spec) as served:
            for side in (replace(backend, spec=spec), served):
                chosen = {score.id: score.series["answers"][0] for score in score_task(task, side).items}
                answers.append([chosen.get(item.id, np.nan) for item in items])
    near, far, near_prompted, far_prompted = np.array(answers)
    changed_near, changed_far = near != near_prompted, far != far_prompted
    click.echo(
        f"Of {limit} answers, {(near == far).sum()} agree without the system prompt, and "
        f"{(near_prompted == far_prompted).sum()} with it. It changes {changed_near.sum()} locally and "
        f"{changed_far.sum()} on the server, {(changed_near & changed_far).sum()} on both."
    )
    if min((near == far).mean(), (near_prompted == far_prompted).mean()) < LEAST_AGREEMENT:
        raise click.ClickException("The server does not give the model's answers.")


if __name__ == "__main__":
    main()
