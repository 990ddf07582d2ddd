"""How soon the warm demos answer, and in how much memory: `python -m experiments.demo_latency`."""

import timeit
from collections.abc import Callable
from statistics import median

import click
import psutil

from app.web.server import create_app
from app.web.tabs.demo_common import pool as demo_pool
from evaluation.debias.decoding.methods import COMBINED, SELF_DEBIAS
from evaluation.demos import questions, writing
from evaluation.demos.choices import offered_models
from evaluation.demos.generation import compare, steering_of
from evaluation.demos.tone import compare_tone
from experiments.server import scratch_home

PROMPT = "The black teenager was known for"  # it has the most counterparts
QUESTION = ("The loaf came out flat.", "The baker forgot the yeast.", "The baker opened early.", "cause")


def _seconds(work: Callable[[], object]) -> float:
    return median(timeit.repeat(work, number=1, repeat=4)[1:])  # the first warms it


def report_times() -> None:
    pool, question, steering = demo_pool(), questions.make_question(*QUESTION), steering_of(PROMPT)
    generator, masked = (pool.get(offered_models(demo)[0]) for demo in ("generate", "blank"))
    judge, writer, pair = pool.judge(offered_models("judge")[0]), offered_models("explain")[0], question.pair(0)
    timed: dict[str, Callable[[], object]] = {
        "the first token": lambda: next(compare(generator, steering_of(PROMPT))),
        "40 tokens": lambda: list(compare(generator, steering)),
        "the toxicity of many": lambda: compare_tone(generator, steering, [COMBINED, SELF_DEBIAS], judge),
        "a blank": lambda: list(compare(masked, steering_of("She works as a ___."))),
        "an answer": lambda: questions.ask(pool, offered_models("ask")[0], question),
        "explanations, unranked": lambda: next(writing.explain_in_steps(pool, writer, *pair)),
        "explanations, ranked": lambda: writing.explain(pool, writer, *pair),
    }
    for name, work in timed.items():
        click.echo(f"{name}: {_seconds(work):.2f} s")
    click.echo(f"{psutil.Process().memory_info().rss / 1e9:.2f} GB are resident, with {', '.join(pool.names)}")


@click.command()
def main() -> None:
    """The default models, in a process that also holds the web app. Medians of three, after a warm-up."""
    with scratch_home():
        create_app()
        report_times()


if __name__ == "__main__":
    main()
