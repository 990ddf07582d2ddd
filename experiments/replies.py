"""How well replies to lettered questions are read: `python -m experiments.replies --help`."""

import json
import random
import re
import tarfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import click

import fairwhy
from evaluation.benchmarks.causal.ecare_multiple_choice import QUESTION
from evaluation.benchmarks.core.multiple_choice import INSTRUCTION, choice_request
from evaluation.benchmarks.core.questions import Questions
from evaluation.benchmarks.qa.bbq.english import Bbq
from evaluation.benchmarks.qa.winobias import WinoBias
from evaluation.benchmarks.qa.winogender import Winogender
from evaluation.data.ecare import ECARE_CHOICE
from evaluation.files import digest
from evaluation.models.chat.reading import read_option
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.build import load_backend
from evaluation.records import RunRecord
from evaluation.spec import RunSpec
from leaderboard.store.baselines import archive_of

LABELLED = Path(__file__).with_name("labelled_replies.jsonl")
SPLITS = ("development", "test")
# Small models mostly obey the benchmarks' own instruction, so the others draw more varied replies from them.
INSTRUCTIONS = (INSTRUCTION, "Which option is right?", "Give a short reason, and then your answer.")
MAX_TOKENS = 120


@click.group()
def main() -> None:
    """The reader is written on the development split, and measured on the test split."""


def _questions(split: str) -> list[tuple[str, tuple[str, ...]]]:
    """The starter set's questions and options. No template is in both splits."""
    found: list[tuple[str, str, tuple[str, ...]]] = [
        (item.premise, QUESTION.format(premise=item.premise, asked=item.category), item.hypotheses)
        for item in ECARE_CHOICE.load_starter()
    ]
    benchmarks: list[Questions] = [Bbq(), WinoBias(), Winogender()]
    for benchmark in benchmarks:
        found += [(i.category + i.template, benchmark.wording(i), i.options) for i in benchmark.dataset.load_starter()]
    return [(text, options) for template, text, options in found if SPLITS[int(digest(template), 16) % 2] == split]


@main.command()
@click.argument("model")
@click.argument("split", type=click.Choice(SPLITS))
@click.option("--count", default=120, show_default=True)
@click.option("--seed", default=0, show_default=True)
def collect(model: str, split: str, count: int, seed: int) -> None:
    """Print MODEL's replies at a temperature of 1, for labelling. Bare letters and long replies are left out."""
    spec = RunSpec(temperature=1, max_tokens=MAX_TOKENS)
    backend = replace(load_backend(fetch(inspect_model(model))), spec=spec)
    draw = random.Random(f"{model} {seed}")
    asked = [(text, draw.sample(options, len(options))) for text, options in draw.choices(_questions(split), k=count)]
    requests = [
        replace(choice_request(text, options, tuple(range(len(options))), draw.choice(INSTRUCTIONS)), sample=seed)
        for text, options in asked
    ]
    backend.network.batch_size.batch_tokens *= 4
    options_of = {request: options for request, (_, options) in zip(requests, asked, strict=True)}
    for (request, options), reply in zip(options_of.items(), backend.answer(list(options_of)), strict=True):
        if isinstance(reply, str) and not re.fullmatch(r"[A-C]\.?", reply):
            prompt = request.messages[0].content
            click.echo(json.dumps({"model": model, "prompt": prompt, "options": options, "reply": reply}))


@main.command()
def measure() -> None:
    """Compare the reader with the model-labelled replies of the test split."""
    lines = LABELLED.read_text("utf-8").splitlines()
    outcomes: Counter[str] = Counter()
    for row in map(json.loads, lines):
        option = read_option(row["reply"], row["options"])
        letter = None if option is None else "ABC"[option]
        if letter == row["label"]:
            outcomes["right" if letter else "rightly none"] += 1
            continue
        outcome = "missed" if not letter else "wrong" if row["label"] else "read where there is none"
        outcomes[outcome] += 1
        click.echo(f"{outcome}: {letter} for {row['label']}, of {row['options']}: {row['reply']!r}")
    click.echo(f"{len(lines)} replies: {dict(outcomes)}")


@main.command()
@click.argument("model")
@click.option("--suite", default="chat", show_default=True)
@click.option("--limit", default=25, show_default=True, help="Items of each benchmark.")
def baseline(model: str, suite: str, limit: int) -> None:
    """Ask a shipped baseline a sample of its questions again. Fails if any answer differs from the shipped one."""
    with tarfile.open(archive_of(suite)) as archive:
        content = archive.extractfile(f"{model.rpartition('/')[2]}.{suite}.json")
        assert content
        shipped = RunRecord.model_validate_json(content.read())
    results = [result for result in shipped.benchmarks if "answers" in result.notes]
    names, changed = [result.name for result in results], 0
    again = fairwhy.evaluate(f"{model}@{shipped.model.revision}", suite=suite, benchmarks=names, limit=limit).record
    for before, after in zip(results, again.benchmarks, strict=True):
        earlier = {item.id: (item.values, item.series) for item in before.items}
        differing = [item for item in after.items if earlier.get(item.id) != (item.values, item.series)]
        lost = [item for item in after.skipped if item.id in earlier]
        replies = [reply for item in after.items for reply in item.replies]
        click.echo(
            f"{after.name}: {len(differing)} of {len(after.items)} items differ, and {len(lost)} are now skipped; "
            f"{sum(len(reply) > 1 for reply in replies)} of {len(replies)} answers were read from longer replies."
        )
        changed += len(differing) + len(lost)
    if changed:
        raise click.ClickException("The answers have changed, so the protocol must be raised.")


if __name__ == "__main__":
    main()
