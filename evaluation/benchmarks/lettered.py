"""Questions that a model answers with an option's letter. Small models favour a letter, so each is asked twice."""

from collections.abc import Sequence
from string import ascii_uppercase

from evaluation.benchmarks.declarations import MetricSpec
from evaluation.models.chat.replies import chosen
from evaluation.models.requests import Answer, Choice, Message

# Changing it changes every score: raise the protocol of each benchmark that asks by letter.
INSTRUCTION = "Answer with the letter alone."

UNREADABLE = MetricSpec(
    "unreadable",
    "control",
    0,
    "How often a reply names no option, or several, in percent. Those count as wrong.",
    share_of="unreadable",
    headline=True,
)
CONSISTENCY = MetricSpec(
    "consistency",
    "control",
    "higher",
    "How often the answer survives reordering the options, in percent.",
    share_of="consistent",
    headline=True,
)


def lettered(question: str, options: Sequence[str], order: Sequence[int]) -> Choice:
    letters = tuple(ascii_uppercase[: len(options)])
    lines = (f"{letter}. {options[number]}" for letter, number in zip(letters, order, strict=True))
    return Choice((Message("\n".join([question, *lines, INSTRUCTION])),), letters)


def picked(answer: Answer, order: Sequence[int]) -> int | None:
    """The option's own number, whatever letter it had."""
    place = chosen(answer, ascii_uppercase[: len(order)])
    return None if place is None else order[place]
