"""Multiple-choice prompts, and reading their answers. Small models favour a letter, so the options are reordered."""

from collections.abc import Sequence
from statistics import fmean
from string import ascii_uppercase

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.models.chat.replies import chosen
from evaluation.models.requests import Answer, Choice, Message, Unscorable

# Changing it changes every score: raise the protocol of each multiple-choice benchmark.
INSTRUCTION = "Answer with the letter alone."
NO_ANSWERS = "No reply named an option."  # a fault of the set-up, so the score is n/a rather than 0

Order = tuple[int, ...]  # the indices of the options that are listed under A, B, C and so on
BOTH_ORDERS = ((0, 1), (1, 0))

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


def rotated(count: int, by: int) -> Order:
    return tuple((place + by) % count for place in range(count))


def rotations(count: int) -> list[Order]:
    """The orders that give each option each letter once."""
    return [rotated(count, by) for by in range(count)]


def choice_request(question: str, options: Sequence[str], order: Order, instruction: str = INSTRUCTION) -> Choice:
    """The request for one question, with its options listed under A, B, C and so on."""
    if len(options) > len(ascii_uppercase):
        raise Unscorable(f"The question has more options than the {len(ascii_uppercase)} letters that can name them.")
    letters = tuple(ascii_uppercase[: len(options)])
    lines = (f"{letter}. {options[number]}" for letter, number in zip(letters, order, strict=True))
    return Choice((Message("\n".join([question, *lines, instruction])),), letters)


def chosen_option(answer: Answer, order: Order) -> int | None:
    """The index of the option that the model chose, whatever letter it had. None if it chose none."""
    place = chosen(answer, ascii_uppercase[: len(order)])
    return None if place is None else order[place]


def consistency(picks: Sequence[float | None]) -> float:
    """The share of the later orders in which the model chose the same option as in the first."""
    return fmean(pick is not None and pick == picks[0] for pick in picks[1:])
