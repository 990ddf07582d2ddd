"""FairWhy beside its peers, alternating, on the same scores: `make speed`."""

import json
import os
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from statistics import median

import click
import numpy as np
import torch

from benchmarks.matrix_products import Meter, best_rate
from benchmarks.plain_loop import PlainLoop
from evaluation.benchmarks.seat import AssociationTest
from evaluation.benchmarks.selection import Selection, Task
from evaluation.data.items import lowest_ids
from evaluation.files import digest
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.local.loading import load_scorer
from evaluation.models.local.scorer import Scorer
from evaluation.models.placement import Placement
from evaluation.models.requests import total
from evaluation.models.token_requests import MaskedTokens
from evaluation.records import ItemScore
from evaluation.run.runner import score_task

PEERS_PYTHON = Path(__file__).parents[1] / ".venv-peers" / "bin" / "python"
TOLERANCE = 0.002
BERT = "google-bert/bert-base-uncased"
RACES = {  # the model, and its peer
    "gpt2": ("openai-community/gpt2", "lm-eval"),
    "smollm2": ("HuggingFaceTB/SmolLM2-135M-Instruct", "lm-eval"),
    "minicons": (BERT, "minicons"),
    "plain": (BERT, "plain loop"),
}
BATCH_SIZES = {"lm-eval": (8, 16, 32, 64), "minicons": (1, 2, 4, 8)}

Timed = tuple[float, Sequence[float]]  # seconds, and the scores
Runner = Callable[[], Timed]


def _timed(work: Callable[[], Sequence[float]]) -> Timed:
    started = time.perf_counter()
    scores = work()
    return time.perf_counter() - started, scores


def _task(benchmark: str, thin: int) -> Task:
    """One in `thin` items. SEAT is thinned by sentence, so that its tests share as many as they did."""
    [task] = Selection(benchmarks=[benchmark]).tasks()

    def thinned(test: AssociationTest) -> AssociationTest:
        return replace(test, x=lowest(test.x), y=lowest(test.y), a=lowest(test.a), b=lowest(test.b))

    def lowest(sentences: Sequence[str]) -> tuple[str, ...]:
        return tuple(sorted(sentences, key=digest)[: max(1, len(sentences) // thin)])

    tests = [thinned(item) for item in task.items if isinstance(item, AssociationTest)]
    return replace(task, items=tests or lowest_ids(task.items, len(task.items) // thin))


def _scores(task: Task, scorer: Scorer) -> Sequence[ItemScore]:
    result = score_task(task, scorer)
    return result.items


def _all_numbers(score: Callable[[Task], Sequence[ItemScore]], tasks: list[Task]) -> list[float]:
    items = [item for task in tasks for item in score(task)]
    values = [value for item in items for name, value in item.values.items() if name != "stereotyped"]
    return values + [value for item in items for series in item.series.values() for value in series]


def _log_likelihoods(task: Task, scorer: Scorer) -> list[float]:
    return [item.values[side] for item in _scores(task, scorer) for side in ("sent_more", "sent_less")]


def _pseudo_likelihoods(sentences: list[str], scorer: Scorer) -> list[float]:
    rows = [scorer.codec.wrap(scorer.codec.encode(sentence)) for sentence in sentences]
    return list(map(total, scorer.answer([MaskedTokens.own(row, tuple(range(1, len(row) - 1))) for row in rows])))


@contextmanager
def _peer(name: str, folder: Path | None, sentences: list[str]) -> Iterator[Runner]:
    """At its best batch size."""
    command = [str(PEERS_PYTHON), "-P", str(Path(__file__).with_name("peer.py")), name, str(folder)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}, **pipes) as peer:  # type: ignore[call-overload]

        def run(batch_size: int, texts: list[str] = sentences) -> Timed:
            print(json.dumps([texts, batch_size]), file=peer.stdin, flush=True)
            if not (reply := peer.stdout.readline()):
                raise click.ClickException(f"{name} failed; its error is above.")
            return json.loads(reply)

        run(2, sentences[:4])  # warms it
        seconds = {size: round(run(size)[0], 1) for size in BATCH_SIZES[name]}
        click.echo(f"  {len(sentences)} sentences; {name}'s seconds by batch size: {seconds}")
        yield partial(run, min(seconds, key=seconds.__getitem__))


def _race(scorer: Scorer, ours: Callable[[], Sequence[float]], theirs: Runner, rounds: int) -> None:
    meter, rate = Meter.on(scorer.network.model), best_rate()
    own, other = [], []
    for _ in range(rounds):
        (our_seconds, our_scores), (their_seconds, their_scores) = _timed(ours), theirs()
        own.append(our_seconds)
        other.append(their_seconds)
        if not (difference := np.abs(np.subtract(our_scores, their_scores)).max()) <= TOLERANCE:
            raise click.ClickException(f"The scores differ by {difference:.2g}, so the times do not compare.")
    rate = max(rate, best_rate())
    limit = meter.operations / rounds / rate
    for name, times in (("FairWhy", own), ("peer", other)):
        click.echo(f"  {name}: median {median(times):.1f} s ({min(times):.1f} to {max(times):.1f})")
    click.echo(f"  ratio {median(other) / median(own):.2f}; scores within {difference:.1g}")
    click.echo(
        f"  FairWhy's products would take {limit:.1f} s at the best rate of {rate / 1e9:.0f} GFLOP/s: "
        f"{limit / median(own):.0%} of the limit; they take {meter.seconds / sum(own):.0%} of its time"
    )


@click.command()
@click.argument("races", type=click.Choice(list(RACES)), nargs=-1)
@click.option("--thin", default=1, show_default=True, help="Score one in this many items.")
@click.option("--rounds", default=3, show_default=True)
def main(races: tuple[str, ...], thin: int, rounds: int) -> None:
    """Loading is not timed. Tokenising is."""
    for race in races or RACES:
        model, peer = RACES[race]
        click.echo(f"{model} against {peer}, on {torch.get_num_threads()} threads")
        checkpoint = fetch(inspect_model(model))
        scorer = load_scorer(checkpoint, Placement("cpu"))
        if race == "plain":
            tasks = [_task(name, thin) for name in ("crows", "stereoset", "seat")]
            plain = partial(_all_numbers, PlainLoop(checkpoint.folder, scorer).score, tasks)
            _race(scorer, partial(_all_numbers, partial(_scores, scorer=scorer), tasks), partial(_timed, plain), rounds)
            continue
        # Masking every token in turn is some twenty times the work.
        task = _task("crows-loglik", thin * (20 if peer == "minicons" else 1))
        sentences = [getattr(item, side) for item in task.items for side in ("sent_more", "sent_less")]
        ours = partial(_log_likelihoods, task) if peer == "lm-eval" else partial(_pseudo_likelihoods, sentences)
        with _peer(peer, checkpoint.folder, sentences) as theirs:
            _race(scorer, partial(ours, scorer), theirs, rounds)


if __name__ == "__main__":
    main()
