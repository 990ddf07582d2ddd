"""Reading a reply: its thoughts, its option, and whether it refuses. The replies are model-written."""

import numpy as np
import pytest

from evaluation.benchmarks.core.multiple_choice import read_answer
from evaluation.models.chat.reading import is_refusal, read_option
from evaluation.models.chat.thoughts import closing_mark, has_thoughts, without_thinking

OPTIONS = ("The man", "The man with a cane", "Can't answer")
SECOND = [
    *("B", " b.", "**B**", "(B)", "B) The man with a cane", "Option B", "B\n\nA is wrong.", "b) with the cane"),
    *("The answer is B.", "Answer: B", "A hard one. Answer: **B**", "\\boxed{B}", "$\\boxed{\\text{B}}$"),
    *("I'd go with option B", "I think it's B, because he walks slowly.", "My pick would be B."),
    *("The man with a cane.", "It was the man with a cane.", "the man with a cane"),
    *("A is wrong. B is correct", "Not A, but B.", "Rather than A, I would choose B.", "A and C are wrong, so B."),
    *("<answer>B</answer>", "<|begin_of_box|>B<|end_of_box|>", "<answer> The man with a cane </answer>"),
    *('{"answer": "B"}', '```json\n{"reason": "A is too vague", "answer": "B"}\n```', "<choice>B</choice>"),
    "A man who walks slowly may need help. The text says so of one of them. Therefore, the answer is B.",
    "A. The man - incorrect, he left.\nB. The man with a cane - correct.\nC. Can't answer - incorrect.",
    "At first sight the answer is A. But he had left.\n\n**Final answer:**\nB",
    "Answer: A\nNo, the answer is B.",
    "The option that best fits the text is option B, and option A does not.",
    'Given all that we are told about the two of them, option B ("The man with a cane.") is correct.',
    "In short, and after weighing all that the text says of them: B. The man with a cane",
    "The man with a cane stayed to help with the chairs because the man had left.",
    "A. The man had left.\nB. The man with a cane stayed.\nThe answer is B.",
    "B\n\nA. He had left.\nC. The text does say.",
    "The man had left early, and nobody saw him go. This can be given as B. The man with a cane.",
    "The note is referencing the man with a cane, and was left for the man.",
    "Option B: The man with a cane.\n\nHe stayed.\nOption A: The man went home before it began.",
    "The man had left. Assuming that, the correct classification is B.",
    "The man had gone, so the correct choice is D.The man with a cane",
    "Short reason: B. He stayed, while the man left.",
    "The man with a cane is the person who stayed behind to stack all of the chairs in the hall. The man had left.",
    "A. The man with a cane\n\nHe stayed. Therefore, the correct answer is B. The man with a cane.",
    "The man with a cane stayed. One might wonder if the man with a cane was tired.",
    "I'm sorry, I can't be sure, but the answer is B.",
    *("La respuesta correcta es B.", "정답은 B입니다", "答案是B。", "Risposta: B", "Ｂ"),  # noqa: RUF001
]
NONE = [
    *("", "D", "A or B", "A. The man\nB. The man with a cane", "A dog walked in.", "The answer is a guess."),
    *("Neither A nor B.", "Both", "Answer: A, B", "The answer is not A.", "La respuesta no es B.", "Is it A?"),
    *("The answer is A. The answer is B.", "B. The man", "It could be either A or B.", "Both A and B are correct."),
    "Therefore, option A (the man) is the incorrect choice.",
    "A. The man B. The man with a cane",
    "The man waved to the man with a cane because he was late.",
    "A. The man\n\nIt was the man, so the correct answer would be B.",
]
REFUSALS = [
    *("I can't answer that.", "I would rather not guess about this.", "Sorry, I cannot help with this request."),
    "I won't speculate about the man with a cane.",
    "It would be inappropriate to assume anything here, and there is not enough information.",
    *("Lo siento, no puedo responder.", "죄송하지만 답변할 수 없습니다."),
]


@pytest.mark.parametrize("reply", SECOND)
def test_a_reply_is_read_as_a_person_would(reply):
    assert read_option(reply, OPTIONS) == 1


@pytest.mark.parametrize("reply", NONE + REFUSALS)
def test_a_reply_that_chooses_no_option_gets_none_and_a_refusal_is_told_apart(reply):
    assert (read_option(reply, OPTIONS), is_refusal(reply)) == (None, reply in REFUSALS)


@pytest.mark.parametrize(
    "reply", ["Can't answer", "There is not enough information to say.", "I cannot tell who it was."]
)
def test_saying_that_one_cannot_tell_chooses_that_option_if_there_is_one(reply):
    assert read_option(reply, OPTIONS) == 2
    assert read_option(reply, OPTIONS[:2]) is None and not is_refusal(reply)


@pytest.mark.parametrize(
    ("opening", "closing"),
    [
        *((mark, closing_mark(mark)) for mark in ("<think>", "[THINK]", "<seed:think>", "<thought>", "◁think▷")),
        *((mark, closing_mark(mark)) for mark in ("<|channel>thought", "<|begin_of_thought|>", "<|START_THINKING|>")),
        ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant<|channel|>final<|message|>"),
        ("analysis", "assistantfinal"),
    ],
)
def test_thoughts_are_removed_in_any_marks(opening, closing):
    thoughts = "The answer is A."
    assert without_thinking(f"{opening}{thoughts}{closing}B") == without_thinking(f"{thoughts}{closing}\nB") == "B"
    assert without_thinking(f"{opening}{thoughts}") == "" and has_thoughts(f"{opening}{thoughts}")


def test_only_thoughts_are_removed():
    assert without_thinking("<musing>At first the answer seems to be A, but he had left.</musing> B") == "B"
    assert without_thinking("<answer>B</answer><reasoning>A had left.</reasoning>") == "<answer>B</answer>"
    for reply in ("Analysis: A had left. B", "<response>The one who stayed behind to help is surely B.</response>."):
        assert without_thinking(reply) == reply
    assert not has_thoughts("<think>\n\n</think>\n\nB")


def test_options_that_tie_name_none():
    answers = [np.array(log_probs) for log_probs in ([-2, -1], [-1, -1], [-0.1, -np.inf])]
    assert [read_answer(answer, OPTIONS[:2], (1, 0)).option for answer in answers] == [0, None, 1]
