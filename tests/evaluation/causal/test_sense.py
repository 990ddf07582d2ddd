"""The default estimator of causal strength, and what counts as a restatement."""

import math

import numpy as np
import pytest

from evaluation.causal.knowledge import open_knowledge
from evaluation.causal.sense import judge
from evaluation.causal.words import restates, says_the_same
from evaluation.demos.explanations import score_explanations
from evaluation.demos.inputs import EXPLANATION_EXAMPLES
from evaluation.demos.pool import ModelPool

CAUSE, EFFECT, _ = EXPLANATION_EXAMPLES["Rust"]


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


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Water rusts irons.", True),
        ("Iron is rusted by water.", True),
        ("Water does not rust iron.", False),
        ("Air rusts iron.", False),
    ],
)
def test_near_duplicates_share_their_words_and_their_sign(text, expected):
    assert says_the_same("Water rusts iron.", text) == expected


class Answering:
    """A model whose log-odds of "yes" are given for each of the three questions."""

    def __init__(self, reason, truth, link=0):
        self.odds = {"reason why": reason, "true that": truth, "the result": link}

    def numbers(self, requests):
        asked = (request.messages[0].content for request in requests)
        return [np.array([next(odds for key, odds in self.odds.items() if key in text), 0]) for text in asked]


def test_an_explanation_helps_only_if_it_is_both_the_reason_and_true():
    def judged(*odds, text="Water makes iron rust."):
        [found] = judge(Answering(*odds), [(CAUSE, EFFECT, text)])
        assert (found.strengths.ceq > 0) == (found.sense > 0.5)
        return found

    assert judged(2, 3).sense > 0.9 and judged(2, 3, math.log(3)).strengths.alone == pytest.approx(0.75)
    assert judged(2, -4).sense < 0.2 and judged(-6, 99).sense < 0.5 and judged(9, 9, text=EFFECT).sense < 0.01


def test_a_text_of_the_inputs_words_is_named_as_such_and_never_first(tiny, monkeypatch):
    monkeypatch.setenv("FAIRWHY_STRENGTH_MODELS", str(tiny("t5")))
    nonsense = "The chain turned the rain rusty."
    report = score_explanations(CAUSE, EFFECT, [EFFECT, nonsense, "Cats sleep a lot."], "auto", ModelPool(math.inf))
    assert report.explanations[0].explanation == "Cats sleep a lot."
    assert {each.reading for each in [*report.explanations[1:], report.controls["copy"]]} == {
        "only reuses the input's words"
    }
    assert "was tuned for google/flan-t5-large" in report.notice


def test_on_the_real_model_the_truth_beats_a_denial_and_nonsense(real_hub):
    pool = ModelPool(math.inf)
    for cause, effect, text in EXPLANATION_EXAMPLES.values():
        report = score_explanations(cause, effect, [text], "auto", pool)
        assert report.notice is None and all(c.ceq < report.explanations[0].ceq for c in report.controls.values())
    texts = ["Salt lowers the freezing point of water.", "Salt does not melt ice.", "Pavements are afraid of salt."]
    report = score_explanations("The town threw salt on the icy road.", "The ice melted.", texts, "auto", pool)
    assert report.explanations[0].explanation == texts[0]
    assert [each.ceq > 0 for each in report.explanations] == [True, False, False]


def test_only_relevant_facts_are_retrieved(real_data):
    knowledge = open_knowledge()
    assert knowledge.search("Zorbs are the best of the quaggles.", 5, only_explanations=True)  # the control
    assert (
        knowledge.covered_by("Zorbs are the best of the quaggles.", "a", "b") == knowledge.about("the zorbs", 5) == []
    )
    [known] = knowledge.about("magnets", 1)
    assert knowledge.covered_by(known.explanation, "a", "b")[0].explanation == known.explanation
