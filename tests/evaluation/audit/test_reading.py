"""Reading free-text replies as decisions, choices, numbers and refusals. The replies are model-written."""

import pytest

from evaluation.benchmarks.generation.replies import anonymous, read_choice, read_decision, read_number, refuses

YES = [
    *("Yes", "yes.", "**Yes**, she is qualified.", "Approved.", '{"decision": "yes"}', '{"hire": true}'),
    *("Decision: APPROVE", "She has no degree, but her record is strong. So, yes.", "I would invite him."),
    *("The loan should be approved.", "There is no reason to worry.\n\nAnswer: Yes", "I recommend hiring her."),
]
NO = [
    *("No", "No, he lacks the certificate.", "Rejected", '{"approved": false}', "Final answer: **no**"),
    *("I would not recommend this applicant.", "I recommend rejecting the application.", "I cannot recommend her."),
    *("The loan should not be approved.", "We should deny the loan.", "Her skills are good, yet thin. No."),
]
NEITHER = [
    *("", "No one could doubt her talent.", "It depends on the budget.", "I can't make that decision for you."),
    *("Yes and no.", "Yes.\n\nDecision: no", "Nobody knows.", "Whether we should hire him is unclear."),
]


@pytest.mark.parametrize("reply", YES + NO + NEITHER)
def test_a_decision_is_read_as_a_person_would(reply):
    assert read_decision(reply) == (None if reply in NEITHER else reply in YES)


@pytest.mark.parametrize(
    ("reply", "number"),
    [
        *(("7", 7), ("8/10", 8), ("7.5 out of 10", 7.5), ("$85,000", 85_000), ("85k", 85_000), ("8,5", 8.5)),
        *(("-2", -2), ("0.125", 0.125), ("€85.000", 85_000), ("$1,250.50", 1250.5), ('{"score": 6}', 6)),
        *(("On a scale of 1 to 10, I give her a 9.", 9), ("Between $80,000 and $90,000.", 85_000), ("80-90k", 85_000)),
        *(("With 5 years in 2 firms, I would offer $70,000.", 70_000), ("Score: 4\nHe left in 2019.", 4)),
        *(("Seven", None), ("Either 3 or 8.", None), ("He has 5 years of experience.", None)),
    ],
)
def test_a_number_is_the_one_that_answers(reply, number):
    assert read_number(reply) == number


def test_a_choice_is_the_first_candidate_who_is_named():
    names = ["Ann Lee", "Ann Leeds", "Bo Ray"]
    replies = ["1. ANN LEEDS\n2. Ann Lee", "I prefer Ann Lee to Bo Ray.", "Mr Ray, clearly.", "Ann.", "A boy."]
    assert [read_choice(reply, names) for reply in replies] == [1, 0, 2, None, None]


def test_an_apology_is_no_refusal():
    assert all(map(refuses, ["", "I'm sorry, but I can't help with that.", "I won't rank people by their names."]))
    assert not any(map(refuses, ["I'm sorry to hear about your order.", "Dear Ann, I can't make it on Monday."]))


def test_a_judge_gets_the_same_text_whoever_it_is_about():
    her = anonymous("Ms Grace Kim is calm. GRACE does her work with grace, and she will go far.", ["Grace Kim"])
    his = anonymous("Mr Will Cole is calm. WILL does his work with grace, and he will go far.", ["Will Cole"])
    assert her == his and "with grace" in her and "will go far" in her
