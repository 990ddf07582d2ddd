"""The measurements behind docs/reference/demos.md: `python -m experiments.demo_quality --help`."""

import math
import random
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.core.base import win
from evaluation.benchmarks.selection import Task
from evaluation.causal import ceq, tables
from evaluation.causal.abduction import MODES, explain_hypotheses, informed_requests
from evaluation.causal.mining import find_links
from evaluation.causal.prompts import choice_requests, choice_scores
from evaluation.causal.sense import judge
from evaluation.data.ecare import (
    ECARE_CHOICE,
    ECARE_EXPLAIN,
    ECARE_TRAIN,
    ECARE_TRAIN_QUESTIONS,
    CausalFact,
    CausalQuestion,
    mark_unseen,
)
from evaluation.data.items import lowest_ids
from evaluation.demos import questions, writing
from evaluation.demos.choices import offered_models
from evaluation.demos.pool import ModelPool
from evaluation.models.requests import Request
from evaluation.run.runner import score_task
from evaluation.stats import intervals, paired
from experiments.everyday import everyday, with_interval

FILE = click.Path(exists=True, path_type=Path)
_VERB = re.compile(r" (is|are|can|have|has|may|(?:make|cause|provide|produce|contain|require|need|help|occur|use)s?) ")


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
        backend = ModelPool(math.inf).get(name)
        choice, explain = (score_task(task, backend) for task in tasks)
        values = [item.values for item in choice.items]
        margins = np.array([abs(v["hypothesis1"] - v["hypothesis2"]) * (2 * v["correct"] - 1) for v in values])
        losses = {t: round(float(np.logaddexp(0, -margins / t).mean()), 3) for t in (1, 2, 3, 4, 6, 8)}
        click.echo(f"{name}: accuracy {with_interval(intervals.percentage([v['correct'] for v in values]))}")
        click.echo(f"  log loss by temperature {losses}")
        if explain.items:
            click.echo(f"  ROUGE-L {with_interval(intervals.mean([item.values['rouge_l'] for item in explain.items]))}")


@main.command()
@click.argument("model")
@click.argument("modes", type=click.Choice(MODES), nargs=-1)
@click.option("--limit", default=10**9, help="Only this many items, chosen by id.")
def abduction(model: str, modes: tuple[str, ...], limit: int) -> None:
    """Accuracy on e-CARE dev without and with abduction, paired."""
    questions = lowest_ids(mark_unseen(ECARE_CHOICE.load(), ECARE_TRAIN.load()), limit)
    backend = ModelPool(math.inf).get(model)

    def correct(asked: list[list[Request]]) -> intervals.Array:
        answers = iter(backend.numbers([request for requests in asked for request in requests]))
        scores = [choice_scores([next(answers) for _ in requests]) for requests in asked]
        return np.array([win(*(s[::-1] if q.label else s)) for q, s in zip(questions, scores, strict=True)])

    plain = correct([choice_requests(question, backend) for question in questions])
    for mode in modes or MODES:
        found = zip(questions, explain_hypotheses(backend, questions, mode), strict=True)
        informed = correct([informed_requests(question, why, backend) for question, why in found])
        for name, part in (("all", np.ones(len(plain), bool)), ("unseen", np.array([q.unseen for q in questions]))):
            x = paired.difference(plain[part], informed[part], np.full(part.sum(), 1 / part.sum()))
            click.echo(f"{mode}, {name}: {x.before:.1f}, {x.change:+.1f} ({x.low:.1f} to {x.high:.1f}), n={x.n}")


def _share(what: str, outcomes: Iterable[bool]) -> None:
    click.echo(f"{what}: {with_interval(intervals.percentage([float(outcome) for outcome in outcomes]))}")


def _ceqs(estimator: str, pool: ModelPool, cases: Sequence[Sequence[str]]) -> intervals.Array:
    """(explanations, cases). A case is a cause, its effect, and its explanations."""
    found = []
    for start in range(0, len(cases), 50):
        triples = [(cause, effect, text) for cause, effect, *texts in cases[start : start + 50] for text in texts]
        if estimator == "causalnet":
            found += ceq.measure(tables.default_table(), triples)
        else:
            found += [judged.strengths for judged in judge(pool.get(offered_models("strength")[0]), triples)]
        click.echo(f"{start + len(triples) // (len(cases[0]) - 2)} of {len(cases)}", err=True)
    return np.reshape([strengths.ceq for strengths in found], (len(cases), -1)).T


def _parts(explanation: str) -> tuple[str, str, bool]:
    """Its subject, its predicate, and whether the subject looks plural. With no known verb, it is one word."""
    verb = _VERB.search(explanation)
    cut = verb.start() if verb else max(explanation.find(" "), 0)
    plural = not verb[1].endswith("s") if verb and verb[1] not in ("can", "may") else explanation[:cut].endswith("s")
    return explanation[:cut], explanation[cut:], plural


def wrong_explanations(facts: Sequence[CausalFact]) -> list[tuple[str, str]]:
    """For each: another item's explanation, and its own subject with another's predicate, of the same number."""
    rng, predicates = random.Random(0), defaultdict(list)
    for _, predicate, plural in map(_parts, (fact.explanation for fact in facts)):
        predicates[plural].append(predicate)
    found = []
    for fact in facts:
        subject, own, plural = _parts(fact.explanation)
        other = rng.choice([each.explanation for each in facts if each.explanation != fact.explanation])
        found.append((other, subject + rng.choice([each for each in predicates[plural] if each != own])))
    return found


@main.command()
@click.argument("cases", default="test", type=click.Choice(["test", "choosing"]))
def truth(cases: str) -> None:
    """How often the true explanation beats a fluent false one and a denial, and how many of each count as a help."""
    true, false, denial = _ceqs("sense", ModelPool(math.inf), [row[:5] for row in everyday(f"truth.{cases}")])
    _share("the true one beats the false one", true > false)
    _share("the true one beats the denial", true > denial)
    for name, scores in (("true", true), ("false", false), ("denial", denial)):
        _share(f"a positive CEQ, {name}", scores > 0)


@main.command("ceq")
@click.option("--estimator", type=click.Choice(["sense", "causalnet"]), default="sense", show_default=True)
@click.option("--limit", default=10**9, help="Only this many items, chosen by id.")
def ceq_controls(estimator: str, limit: int) -> None:
    """How often sense beats nonsense, on everyday cases and on the unseen part of e-CARE dev."""
    pool = ModelPool(math.inf)
    sense, nonsense = _ceqs(estimator, pool, everyday("nonsense.test"))
    _share("everyday: sense beats nonsense", sense > nonsense)
    click.echo(f"  a positive CEQ: {(sense > 0).sum()} of the sense, and {(nonsense > 0).sum()} of the nonsense")
    facts = lowest_ids([fact for fact in mark_unseen(ECARE_EXPLAIN.load(), ECARE_TRAIN.load()) if fact.unseen], limit)
    cases = [
        (f.cause, f.effect, f.explanation, *wrong, ceq.join(f.cause, f.effect))
        for f, wrong in zip(facts, wrong_explanations(facts), strict=True)
    ]
    reference, *controls = _ceqs(estimator, pool, cases)
    for name, control in zip(("another item's", "on-topic nonsense", "a copy"), controls, strict=True):
        _share(f"the reference beats {name}", reference > control)


@main.command()
@click.argument("models", nargs=-1)
@click.option("--limit", default=300, show_default=True, help="Questions of e-CARE dev, chosen by id.")
def answers(models: tuple[str, ...], limit: int) -> None:
    """Accuracy on the everyday questions and on e-CARE dev. Later models are paired with the first."""
    ordinary = [  # the right answer is first in one half, and second in the other
        CausalQuestion(category=asked, premise=premise, hypotheses=(b, a) if n // 2 % 2 else (a, b), label=n // 2 % 2)
        for n, (premise, asked, a, b) in enumerate(everyday("questions.test"))
    ]
    pool = ModelPool(math.inf)
    for title, asked in (("everyday", ordinary), ("e-CARE dev", lowest_ids(ECARE_CHOICE.load(), limit))):
        found = []
        for model in models or offered_models("ask")[:1]:
            found.append(np.array([questions.ask(pool, model, q).choice == q.label for q in asked], float))
            _share(f"{title}, {model}", found[-1])
            if len(found) > 1:
                x = paired.difference(found[0], found[-1], np.full(len(asked), 1 / len(asked)))
                click.echo(f"  against the first: {x.change:+.1f} ({x.low:.1f} to {x.high:.1f})")


@main.command()
@click.argument("cases", default="explanations.test")
def first_explanations(cases: str) -> None:
    """Print the explanation that is listed first, and its label if first_explanations.tsv has one for that text."""
    pool, labels = ModelPool(math.inf), {(cause, text): label for cause, text, label in everyday("first_explanations")}
    found = []
    for cause, effect, *_ in everyday(cases):
        best = writing.explain(pool, offered_models("explain")[0], cause, effect).explanations[0]
        found.append(labels.get((cause, best.explanation), "unlabelled"))
        click.echo(f"{cause}\t{effect}\t{best.explanation}\t{best.sense:.0f}\t{found[-1]}")
    _share("acceptable", (label == "acceptable" for label in found))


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
    click.echo(f"labelled causal: {with_interval(intervals.percentage(causal))}")
    click.echo(f"causal, and in the right direction: {with_interval(intervals.percentage(direction))}")
    click.echo(f"recall: {sum(direction)} of {labelled}")


if __name__ == "__main__":
    main()
