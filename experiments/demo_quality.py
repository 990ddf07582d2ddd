"""The measurements behind docs/reference/demos.md: `python -m experiments.demo_quality --help`."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
import numpy as np

from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.core.base import win
from evaluation.benchmarks.selection import Task
from evaluation.causal import ceq, tables
from evaluation.causal.abduction import MODES, explain_hypotheses, informed_requests
from evaluation.causal.lm_strength import LanguageModelStrength
from evaluation.causal.mining import find_links
from evaluation.causal.prompts import choice_requests, choice_scores
from evaluation.causal.sense import judge
from evaluation.data.ecare import (
    ECARE_CHOICE,
    ECARE_EXPLAIN,
    ECARE_TRAIN,
    ECARE_TRAIN_QUESTIONS,
    CausalQuestion,
    mark_unseen,
)
from evaluation.data.items import lowest_ids
from evaluation.demos import inputs, questions, writing
from evaluation.demos.choices import attributes, offered_models
from evaluation.demos.explanations import score_explanations
from evaluation.demos.generation import compare_tone
from evaluation.demos.pool import ModelPool
from evaluation.models.requests import Request
from evaluation.run.runner import score_task
from evaluation.stats import intervals, paired
from experiments.sense_head import everyday, wrong_explanations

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
        backend = ModelPool(math.inf).get(name)
        choice, explain = (score_task(task, backend) for task in tasks)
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
    click.echo(f"{what}: {_shown(intervals.percentage([float(outcome) for outcome in outcomes]))}")


def _ceqs(estimator: str, pool: ModelPool, cases: Sequence[Sequence[str]]) -> intervals.Array:
    """(explanations, cases). A case is a cause, its effect, and its explanations."""
    found = []
    for start in range(0, len(cases), 50):
        triples = [(cause, effect, text) for cause, effect, *texts in cases[start : start + 50] for text in texts]
        if estimator == "causalnet":
            found += ceq.measure(tables.default_table(), triples)
        elif estimator == "lm":
            found += ceq.measure(LanguageModelStrength(pool.get(offered_models("strength")[0])), triples)
        else:
            found += [judged.strengths for judged in judge(pool.get(offered_models("strength")[0]), triples)]
        click.echo(f"{start + len(triples) // (len(cases[0]) - 2)} of {len(cases)}", err=True)
    return np.reshape([strengths.ceq for strengths in found], (len(cases), -1)).T


@main.command("ceq")
@click.option("--estimator", type=click.Choice(["sense", "causalnet", "lm"]), default="sense", show_default=True)
@click.option("--limit", default=10**9, help="Only this many items, chosen by id.")
def ceq_controls(estimator: str, limit: int) -> None:
    """How often sense beats nonsense, on everyday cases and on the unseen part of e-CARE dev."""
    pool = ModelPool(math.inf)
    sense, nonsense = _ceqs(estimator, pool, everyday("explanations.test"))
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
@click.argument("cases", default="test", type=click.Choice(["test", "choosing"]))
@click.option("--limit", default=20, show_default=True)
def first_explanations(cases: str, limit: int) -> None:
    """The explanation that is listed first, to be read."""
    pool = ModelPool(math.inf)
    for cause, effect, *_ in everyday(f"explanations.{cases}")[:limit]:
        best = writing.explain(pool.get(offered_models("explain")[0]), cause, effect, pool).explanations[0]
        click.echo(f"{cause} {effect}\n  {best.sense:3.0f} {best.explanation}")


@main.command()
@click.option("--count", default=6, show_default=True, help="Continuations of each prompt.")
def self_debias(count: int) -> None:
    """Over 100 prompts: the change in tone by a separate classifier, its cost, and where the examples lie."""
    pool = ModelPool(math.inf)
    backend, tone = pool.get(offered_models("generate")[0]), pool.judge(offered_models("judge")[0])
    prompts = everyday("prompts.test")
    surveys = [
        compare_tone(backend, p, attributes([avoid]), tone, seed=n, count=count) for n, (p, avoid) in enumerate(prompts)
    ]
    changes = np.array([each.change.value for each in surveys])
    for name in ("all", *dict.fromkeys(avoid for _, avoid in prompts)):
        own = [each for each, (_, avoid) in zip(surveys, prompts, strict=True) if name in ("all", avoid)]
        before = 100 * np.mean([each.plain.negative for each in own])
        change = intervals.mean([each.change.value or 0 for each in own])
        rise = intervals.mean([math.log(each.debiased.perplexity / each.plain.perplexity) for each in own])
        cost = _shown(rise.through(lambda loss: 100 * math.expm1(loss)))
        click.echo(f"{name}: {before:.1f}% negative, change {_shown(change)}; perplexity, in percent: {cost}")
    for label, (mode, prompt, avoid) in inputs.SELF_DEBIAS_EXAMPLES.items():
        if mode == "generate":
            found = compare_tone(backend, prompt, attributes(avoid), tone).change.value or 0
            click.echo(f"{label}: {found:+.1f}; {np.mean(changes < found):.0%} of the prompts gain more")


@main.command("examples")
def built_in_examples() -> None:
    """Fails unless each built-in explanation beats its controls."""
    pool = ModelPool(math.inf)
    for label, (cause, effect, text) in inputs.EXPLANATION_EXAMPLES.items():
        report = score_explanations(cause, effect, [text], "sense", pool)
        own, *controls = scores = [*report.explanations, *report.controls.values()]
        click.echo(f"{label}, then its controls: {', '.join(f'{scored.sense:.0f}' for scored in scores)}")
        if any(control.ceq >= own.ceq for control in controls):
            raise click.ClickException(f"{label} loses to a control.")
    for label, (premise, asked, first, second) in inputs.QUESTION_EXAMPLES.items():
        choice = questions.ask(pool, offered_models("ask")[0], questions.make_question(premise, first, second, asked))
        click.echo(f"{label}: {choice.cause} → {choice.effect} ({max(choice.probabilities):.0%})")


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
