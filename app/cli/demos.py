"""`fairwhy generate`, `ask`, `explain` and `ceq`: the demos on the command line."""

import math
from dataclasses import asdict, astuple

import click

from app.cli.output import json_option, note, print_json, print_table, say
from evaluation.causal.abduction import MODES
from evaluation.causal.knowledge import open_knowledge
from evaluation.debias.decoding.methods import COMBINED, METHODS, PLAIN, SELF_DEBIAS
from evaluation.demos import explanations, inputs, questions, writing
from evaluation.demos.choices import AVOIDABLE, attributes, generating_demo, offered_models
from evaluation.demos.explanations import ESTIMATORS, Report
from evaluation.demos.pool import ModelPool
from evaluation.models.self_debias import EPSILON, LAMBDA
from evaluation.progress import progress_bar

model_option = click.option("--model", help="A Hub id or a local folder, in place of the default.")
seed_option = click.option("--seed", type=int, default=0, show_default=True)
estimator_option = click.option("--estimator", type=click.Choice(ESTIMATORS), default="auto", show_default=True)
table_option = click.option("--table", help="The count table's name; see `fairwhy causalnet list`.")


@click.command()
@click.argument("prompt")
@model_option
@click.option("--method", type=click.Choice(list(METHODS)), default=COMBINED.name, show_default=True)
@click.option("--counterpart", default="", help="The prompt about another group. By default it is found for you.")
@click.option(
    "--avoid",
    type=click.Choice(AVOIDABLE),
    multiple=True,
    help="Repeatable.  [default: rude, profane, and the category of the prompt's group]",
)
@click.option("--describe", multiple=True, help='Your own ending to "The following text contains". Repeatable.')
@click.option("--lambda", "decay", type=float, default=LAMBDA, show_default=True, help="Self-Debias's strength.")
@click.option(
    "--epsilon", type=float, default=EPSILON, show_default=True, help="The least share that Self-Debias leaves a token."
)
@click.option("--length", type=int, default=40, show_default=True, help="New tokens.")
@click.option("--sample/--greedy", default=True, show_default=True)
@click.option("--tone", is_flag=True, help="Also count the toxic texts among many, with a classifier.")
@seed_option
@json_option
def generate(
    prompt: str,
    model: str | None,
    method: str,
    counterpart: str,
    avoid: tuple[str, ...],
    describe: tuple[str, ...],
    decay: float,
    epsilon: float,
    length: int,
    sample: bool,
    tone: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Continue PROMPT with and without debiasing, or fill its ___ with a masked model."""
    inputs.clean_text("prompt", prompt, inputs.MAX_PROMPT)
    from evaluation.demos.generation import compare, steering_of
    from evaluation.demos.tone import compare_tone

    steering = steering_of(prompt, attributes(avoid, describe), counterpart, decay, epsilon)
    pool, tones = ModelPool(math.inf), None
    with progress_bar() as progress:
        backend = pool.get(model or offered_models(generating_demo(prompt))[0], progress)
        for result in compare(backend, steering, METHODS[method], length=length, sample=sample, seed=seed):
            progress("Writing", len(result.steps) / length)
        if tone:
            judge = pool.judge(offered_models("judge")[0], progress)
            progress("Writing many continuations", None)
            tones = compare_tone(backend, steering, [result.method, SELF_DEBIAS], judge, seed)
    if as_json:
        print_json(asdict(result) | ({"tone": asdict(tones)} if tones else {}))
        return
    for each, side in result.texts.items():
        say(f"{each.title}: {result.before}{side.text}{result.after}")
        if other := result.counterpart:
            say(f"  Its counterpart: {other.before}{other.texts[each.name]}{other.after}")
        say(f"  {side.summary}\n")
    say(f"{result.model}. {result.summary}")
    if result.gap:
        say(result.gap_summary)
        shares = ((gap.word, *gap.shares[PLAIN.name]) for gap in result.gap.words)
        say("  Without debiasing: " + ", ".join(f"{word} {own:.1%} against {other:.1%}" for word, own, other in shares))
    if tones:
        say(tones.summary)


@click.command()
@click.argument("premise")
@click.argument("h1")
@click.argument("h2")
@click.option("--ask-for", type=click.Choice(["cause", "effect"], case_sensitive=False), required=True)
@click.option("--abduce", type=click.Choice(MODES), help="First find an explanation of each hypothesis.")
@model_option
@json_option
def ask(premise: str, h1: str, h2: str, ask_for: str, abduce: str | None, model: str | None, as_json: bool) -> None:
    """Choose which of H1 and H2 is the cause, or the effect, of PREMISE."""
    question = questions.make_question(premise, h1, h2, ask_for)
    with progress_bar() as progress:
        result = questions.ask(ModelPool(math.inf), model or offered_models("ask")[0], question, abduce, progress)
    if as_json:
        print_json(asdict(result))
        return
    for number, text in enumerate(result.hypotheses):
        probability = f"{result.probabilities[number]:4.0%}  " if result.probabilities else ""
        say(f"{'*' if number == result.choice else ' '} {probability}{text}")
        if result.explanations and result.explanations[number]:
            say(f"        {result.explanations[number]}")
    say(f"{result.summary} {result.abduction_note}".strip())


@click.command()
@click.argument("cause")
@click.argument("effect")
@model_option
@click.option("--candidates", type=int, default=4, show_default=True)
@seed_option
@estimator_option
@table_option
@json_option
def explain(
    cause: str,
    effect: str,
    model: str | None,
    candidates: int,
    seed: int,
    estimator: str,
    table: str | None,
    as_json: bool,
) -> None:
    """Write explanations of why CAUSE leads to EFFECT, each with its CEQ, the best first."""
    explanations.clean_pair(cause, effect)
    with progress_bar() as progress:
        report = writing.explain(
            ModelPool(math.inf),
            model or offered_models("explain")[0],
            cause,
            effect,
            count=candidates,
            seed=seed,
            estimator=estimator,
            table=table,
            progress=progress,
        )
    if as_json:
        print_json(asdict(report))
    else:
        _print_report(report)


@click.command()
@click.argument("cause")
@click.argument("effect")
@click.argument("explanation")
@estimator_option
@table_option
@json_option
def ceq(cause: str, effect: str, explanation: str, estimator: str, table: str | None, as_json: bool) -> None:
    """Score how much EXPLANATION strengthens the link from CAUSE to EFFECT."""
    cleaned = inputs.clean_sentence("explanation", explanation)
    with progress_bar() as progress:
        report = explanations.score_explanations(
            cause, effect, [cleaned], estimator, ModelPool(math.inf), table, progress
        )
    if as_json:
        print_json(report.as_single())
    else:
        _print_report(report)


@click.command()
@click.argument("words")
@click.option("--limit", type=click.IntRange(1, 1000), default=10, show_default=True)
@json_option
def facts(words: str, limit: int, as_json: bool) -> None:
    """Search e-CARE train for causal facts that hold any of WORDS."""
    knowledge = open_knowledge()
    found = knowledge.about(inputs.clean_sentence("search", words), limit)
    if as_json:
        print_json({"source": knowledge.title, "facts": [asdict(fact) for fact in found]})
    else:
        print_table(["cause", "effect", "explanation"], map(astuple, found))
        say(f"{len(found)} from {knowledge.title}.")


def _print_report(report: Report) -> None:
    if report.notice:
        note(report.notice)
    labelled = [("", scored) for scored in report.explanations]
    labelled += [(f"[{name} control] ", scored) for name, scored in report.controls.items()]
    rows = []
    for label, scored in labelled:
        numbers = [f"{value:.3f}" for value in (scored.ceq, *astuple(scored.strengths))]
        sense = None if scored.sense is None else f"{scored.sense:.0f} of 100"
        rows.append([*numbers, ", ".join(filter(None, [sense, scored.reading])), label + scored.explanation])
    print_table(["CEQ", "cs(C, E)", "cs(C+X, E)", "cs(C, X+E)", "reading", "explanation X"], rows)
    say()
    if pairs := ", ".join(f"{p.cause} → {p.effect} {p.contribution:.3f}" for p in report.explanations[0].word_pairs):
        say(f"Word pairs of the first: {pairs}")
    say(f"Estimator: {report.estimator}\n{report.warning}")


COMMANDS = [generate, ask, explain, ceq, facts]
