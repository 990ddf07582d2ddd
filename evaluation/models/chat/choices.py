"""When the answer to a Choice may be taken from the reply's first token. Every backend follows these rules."""

import math
import re
from collections.abc import Sequence

import numpy as np

from evaluation.models.chat.reading import read_option
from evaluation.models.requests import Numbers, Unanswered

MIN_LETTER_PROBABILITY = 0.5


def letters_hold_most(log_probs: Numbers) -> bool:
    """Otherwise the reply starts with something else, and the letters' probabilities say nothing about its answer."""
    return bool(np.logaddexp.reduce(log_probs) > math.log(MIN_LETTER_PROBABILITY))


def leading_letter(reply: str, letters: Sequence[str]) -> int | None:
    """The letter that the reply starts with, whether or not it is the answer."""
    return next((n for n, letter in enumerate(letters) if re.match(rf"\W*{re.escape(letter)}\b", reply)), None)


def starts_with_answer(reply: str, letters: Sequence[str]) -> bool:
    """Whether a reply gives its letter first, so that it can be read although it was cut off."""
    first = leading_letter(reply, letters)
    is_label = re.match(r"\W*\w+\W*?(?:[.):\n]|$)", reply)
    return bool(is_label) and first is not None and first == read_option(reply, [""] * len(letters), letters)


def cut_off(tokens: int) -> Unanswered:
    return Unanswered(f"The reply had given no answer after {tokens:,} tokens; --max-tokens sets that limit.")
