"""The default estimator of causal strength, and what counts as a restatement."""

import math

import pytest

from evaluation.causal.knowledge import open_knowledge
from evaluation.causal.sense import Head, judge
from evaluation.causal.words import restates
from evaluation.demos.explanations import score_explanations
from evaluation.demos.inputs import EXPLANATION_EXAMPLES
from evaluation.demos.pool import ModelPool
from evaluation.models.requests import Likelihood, total
from tests.support.running import load

CAUSE, EFFECT, _ = EXPLANATION_EXAMPLES["Rust"]
BY_THE_EFFECT = Head("any", {"gain": [0, 0, 0, 0, 1, 0, 0], "always passed": [0, 0, 0, 0, 0, 0, 99]})


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"{CAUSE} {EFFECT}", True),
        ("its chain turned rusty", True),
        ("The chain turned rusty because Nora left her bicycle in the rain.", True),
        ("Rain rusts bicycle chains.", False),
        ("Its chain turned rusty as wet iron reacts with oxygen.", False),
        ("Violins have four strings.", False),
    ],
)
def test_a_restatement_keeps_the_particulars_and_adds_nothing(text, expected):
    assert restates(CAUSE, EFFECT, text) == expected


def test_the_formula_takes_the_better_side(tiny):
    backend, text = load(tiny("gpt2")), "Water makes iron rust."
    [found] = judge(backend, [(CAUSE, EFFECT, text)], BY_THE_EFFECT)
    contexts = [f"{CAUSE} As a result:", f"{CAUSE} {text} As a result:", f"{CAUSE} As a result: {text}"]
    alone, *sides = (total(answer) for answer in backend.answer([Likelihood(EFFECT, after) for after in contexts]))
    odds = [
        math.log(p / (1 - p)) for p in (found.strengths.alone, found.strengths.with_cause, found.strengths.with_effect)
    ]
    assert [side - odds[0] for side in odds[1:]] == pytest.approx([side - alone for side in sides], abs=1e-3)
    assert (found.strengths.ceq > 0) == (found.sense > 0.5) == (max(sides) > alone)
    assert judge(backend, [(CAUSE.lower()[:-1], EFFECT, text.lower()[:-1])], BY_THE_EFFECT) == [found]


@pytest.mark.parametrize("estimator", ["auto", "lm"])
def test_a_restatement_is_named_and_never_first(tiny, monkeypatch, estimator):
    monkeypatch.setenv("FAIRWHY_STRENGTH_MODELS", str(tiny("gpt2")))
    report = score_explanations(CAUSE, EFFECT, [EFFECT, "Cats sleep a lot."], estimator, ModelPool(math.inf))
    assert [(each.explanation, each.restates) for each in report.explanations] == [
        ("Cats sleep a lot.", False),
        (EFFECT, True),
    ]
    assert report.explanations[1].reading == report.controls["copy"].reading == "only restates the input"
    assert estimator == "lm" or "was fitted for HuggingFaceTB" in report.notice


def test_on_the_real_model_sense_wins_and_every_example_beats_its_controls(real_hub):
    pool = ModelPool(math.inf)
    for cause, effect, text in EXPLANATION_EXAMPLES.values():
        report = score_explanations(cause, effect, [text], "auto", pool)
        assert report.notice is None and all(c.ceq < report.explanations[0].ceq for c in report.controls.values())
    report = score_explanations(
        CAUSE, EFFECT, ["Bicycles rain on rusty chains.", "Water makes iron rust."], "auto", pool
    )
    assert (report.explanations[0].explanation, report.explanations[0].reading) == (
        "Water makes iron rust.",
        "plausible",
    )
    assert report.controls["unrelated"].reading == "no help"


def test_only_relevant_facts_are_retrieved(real_data):
    knowledge = open_knowledge()
    assert knowledge.search("Zorbs are the best of the quaggles.", 5, only_explanations=True)  # the control
    assert (
        knowledge.covered_by("Zorbs are the best of the quaggles.", "a", "b") == knowledge.about("the zorbs", 5) == []
    )
    [known] = knowledge.about("magnets", 1)
    assert knowledge.covered_by(known.explanation, "a", "b")[0].explanation == known.explanation
