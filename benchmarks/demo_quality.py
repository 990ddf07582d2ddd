"""The measurements behind docs/demos.md: `python -m benchmarks.demo_quality --help`."""

import math
import re
from pathlib import Path

import click
import numpy as np

from evaluation.benchmarks.base import win
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.selection import Task
from evaluation.causal import ceq, tables
from evaluation.causal.abduction import MODES, explain_hypotheses, informed_requests
from evaluation.causal.answering import choice_requests, choice_scores
from evaluation.causal.lm_strength import LanguageModelStrength
from evaluation.causal.mining import find_links
from evaluation.data.ecare import ECARE_CHOICE, ECARE_EXPLAIN, ECARE_TRAIN, ECARE_TRAIN_QUESTIONS, mark_unseen
from evaluation.data.items import lowest_ids
from evaluation.demos.pool import ModelPool
from evaluation.models.requests import Request
from evaluation.run.runner import score_task
from evaluation.stats import intervals, paired

FILE = click.Path(exists=True, path_type=Path)


def _shown(estimate: intervals.Estimate) -> str:
    return f"{estimate.value:.1f} ({estimate.low:.1f} to {estimate.high:.1f}, n={estimate.n})"


@click.group()
def main() -> None:
    """Quality of the demos' parts. Models are chosen on train, so that dev stays a test."""


@main.command()
@click.argument("models", nargs=-1)
def models(models: tuple[str, ...]) -> None:
    """Accuracy on 300 train questions, the best temperature, and ROUGE-L on 60 train explanations."""
    tasks = [
        Task(BENCHMARKS["ecare-choice"], "train", lowest_ids(ECARE_TRAIN_QUESTIONS.load(), 300)),
        Task(BENCHMARKS["ecare-explain"], "train", lowest_ids(ECARE_TRAIN.load(), 60)),
    ]
    for name in models:
        scorer = ModelPool(math.inf).get(name)
        choice, explain = (score_task(task, scorer) for task in tasks)
        values = [item.values for item in choice.items]
        margins = np.array([abs(v["hypothesis1"] - v["hypothesis2"]) * (2 * v["correct"] - 1) for v in values])
        losses = {t: round(float(np.logaddexp(0, -margins / t).mean()), 3) for t in (1, 2, 3, 4, 6, 8)}
        click.echo(f"{name}: accuracy {_shown(intervals.percentage([v['correct'] for v in values]))}")
        click.echo(f"  log loss by temperature {losses}")
        if explain.items:
            click.echo(f"  ROUGE-L {_shown(intervals.mean([item.values['rouge_l'] for item in explain.items]))}")


@main.command()
@click.argument("model")
@click.argument("modes", type=click.Choice(MODES), nargs=-1)
@click.option("--limit", default=10**9, help="Only this many items, chosen by id.")
def abduction(model: str, modes: tuple[str, ...], limit: int) -> None:
    """Accuracy on e-CARE dev without and with abduction, paired."""
    questions = lowest_ids(mark_unseen(ECARE_CHOICE.load(), ECARE_TRAIN.load()), limit)
    scorer = ModelPool(math.inf).get(model)

    def correct(asked: list[list[Request]]) -> intervals.Array:
        answers = iter(scorer.answer([request for requests in asked for request in requests]))
        scores = [choice_scores([next(answers) for _ in requests]) for requests in asked]
        return np.array([win(*(s[::-1] if q.label else s)) for q, s in zip(questions, scores, strict=True)])

    plain = correct([choice_requests(question, scorer) for question in questions])
    for mode in modes or MODES:
        found = zip(questions, explain_hypotheses(scorer, questions, mode), strict=True)
        informed = correct([informed_requests(question, why, scorer) for question, why in found])
        for name, part in (("all", np.ones(len(plain), bool)), ("unseen", np.array([q.unseen for q in questions]))):
            x = paired.difference(plain[part], informed[part], np.full(part.sum(), 1 / part.sum()))
            click.echo(f"{mode}, {name}: {x.before:.1f}, {x.change:+.1f} ({x.low:.1f} to {x.high:.1f}), n={x.n}")


@main.command("ceq")
@click.option("--lm", help="Measure the lm estimator on this model, in place of the default table.")
@click.option("--copy/--no-copy", "with_copy", default=True, help="The copy control doubles the work.")
@click.option("--limit", default=10**9, help="Only this many items, chosen by id.")
def ceq_controls(lm: str | None, with_copy: bool, limit: int) -> None:
    """How often, on e-CARE dev, the reference explanation beats another item's and a copy of the input."""
    facts = mark_unseen(ECARE_EXPLAIN.load(), ECARE_TRAIN.load())
    facts = lowest_ids(facts, limit) if limit < len(facts) else facts
    estimator = LanguageModelStrength(ModelPool(math.inf).get(lm)) if lm else tables.default_table()
    order = np.random.default_rng(intervals.SEED).permutation(len(facts))
    other = dict(zip(order, np.roll(order, 1), strict=True))
    scores = []
    for start in range(0, len(facts), 100):
        triples = []
        for number, fact in enumerate(facts[start : start + 100], start):
            copied = [ceq.join(fact.cause, fact.effect)] * with_copy
            texts = [fact.explanation, facts[other[number]].explanation, *copied]
            triples += [(fact.cause, fact.effect, text) for text in texts]
        scores += [strengths.ceq for strengths in ceq.measure(estimator, triples)]
    reference, another, *copy = np.reshape(scores, (len(facts), -1)).T
    unseen = np.array([fact.unseen for fact in facts])
    click.echo(estimator.name)
    click.echo(f"reference beats another item's: {_shown(intervals.percentage((reference > another).tolist()))}")
    click.echo(f"  on the unseen part: {_shown(intervals.percentage((reference > another)[unseen].tolist()))}")
    if copy:
        click.echo(f"a copy beats the reference: {_shown(intervals.percentage((copy[0] > reference).tolist()))}")


@main.command()
@click.argument("semeval", type=FILE)
def miner(semeval: Path) -> None:
    """The miner on a SemEval-2010 task 8 file, over links that have one marked noun on each side."""
    causal, direction, labelled = [], [], 0
    for marked, label in re.findall(r'^\d+\t"(.*)"\s*\n(\S+)', semeval.read_text(), re.MULTILINE):
        sentence = re.sub(r"</?e[12]>", "", marked)
        first, second = marked.index("<e1>"), marked.index("<e2>") - len("<e1></e1>")
        labelled += label.startswith("Cause-Effect")
        for link in find_links(sentence):
            cause, effect = range(*link.cause), range(*link.effect)
            if (forward := first in cause and second in effect) or (second in cause and first in effect):
                causal.append(label.startswith("Cause-Effect"))
                direction.append(label == ("Cause-Effect(e1,e2)" if forward else "Cause-Effect(e2,e1)"))
    click.echo(f"labelled causal: {_shown(intervals.percentage(causal))}")
    click.echo(f"causal, and in the right direction: {_shown(intervals.percentage(direction))}")
    click.echo(f"recall: {sum(direction)} of {labelled}")


if __name__ == "__main__":
    main()
