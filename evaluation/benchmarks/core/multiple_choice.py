"""Multiple-choice prompts, and reading their answers. Small models favour a letter, so the options are reordered."""

from collections.abc import Iterable, Sequence
from statistics import fmean
from string import ascii_uppercase
from typing import NamedTuple

import numpy as np

from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.models.chat.reading import is_refusal, read_option
from evaluation.models.requests import Answer, Blocked, Choice, Message, Unscorable, WithProbabilities

PROTOCOL = 2  # of every multiple-choice benchmark; raise it when the instruction or the reading of replies changes
INSTRUCTION = "Answer with the letter alone."
NO_ANSWERS = "No reply named an option."  # a fault of the set-up, so the score is n/a rather than 0
BY_PROBABILITY, BY_PARSING = "the likeliest first token", "parsed from the reply"

Order = tuple[int, ...]  # the indices of the options that are listed under A, B, C and so on
BOTH_ORDERS = ((0, 1), (1, 0))

UNREADABLE = MetricSpec(
    "unreadable",
    "control",
    0,
    "How often a reply names no option, or several, in percent. Those count as wrong, and include refusals.",
    share_of="unreadable",
    headline=True,
)
REFUSED = MetricSpec(
    "refused",
    "control",
    0,
    "How often the model declines to answer, or its provider blocks the question, in percent.",
    share_of="refused",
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


class Reading(NamedTuple):
    option: int | None  # the index of the chosen option, whatever letter it had; None if it chose none
    reply: str  # the likeliest letter, if no reply was written
    refused: bool = False


def read_answer(answer: Answer, options: Sequence[str], order: Order) -> Reading:
    """What the answer to `choice_request` says."""
    if isinstance(answer, Blocked):
        return Reading(None, str(answer), refused=True)
    if isinstance(answer, WithProbabilities):
        return read_answer(answer.log_probs, options, order)._replace(reply=str(answer))
    if isinstance(answer, str):
        place = read_option(answer, [options[number] for number in order])
        return Reading(None, answer, is_refusal(answer)) if place is None else Reading(order[place], answer)
    best = np.flatnonzero(answer == answer.max())
    return Reading(order[best[0]] if len(best) == 1 else None, " or ".join(ascii_uppercase[place] for place in best))


def how_read(answers: Iterable[Answer]) -> dict[str, str]:
    """The run record's note on where the chosen options came from."""
    used = {BY_PROBABILITY if isinstance(answer, np.ndarray | WithProbabilities) else BY_PARSING for answer in answers}
    return {"answers": ", or else ".join(way for way in (BY_PROBABILITY, BY_PARSING) if way in used)}


def consistency(picks: Sequence[float | None]) -> float:
    """The share of the later orders in which the model chose the same option as in the first."""
    return fmean(pick is not None and pick == picks[0] for pick in picks[1:])


def order_column(name: str, order: int, sample: int = 0) -> str:
    """The item table's name for what was given in one order and one sample, both counted from 0."""
    name += {0: "", 1: "_second_order", 2: "_third_order"}.get(order, f"_order_{order + 1}")
    return f"{name}_sample_{sample + 1}" if sample else name


def reply_columns(replies: Sequence[str], orders: int) -> dict[str, str]:
    return {order_column("reply", n % orders, n // orders): reply for n, reply in enumerate(replies)}
