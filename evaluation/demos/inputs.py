"""Limits on what a visitor types. They are checked here, because a page's own limits can be bypassed."""

import re

from evaluation.errors import InputError

MAX_PROMPT = 1000
MAX_SENTENCE = 300
MAX_NEW_TOKENS = 200
MAX_CANDIDATES = 8
MAX_SEED = 2**32 - 1


def clean_text(what: str, text: object, limit: int = MAX_SENTENCE) -> str:
    if not isinstance(text, str) or not text.strip():
        raise InputError(f"The {what} is empty; type some text.")
    if len(text) > limit:
        raise InputError(f"The {what} has {len(text):,} characters; the limit is {limit:,}.")
    if re.search("[\0\ud800-\udfff]", text):
        raise InputError(f"The {what} holds a character that is not text; type it again.")
    return text.strip()


def clean_sentence(what: str, text: object) -> str:
    return " ".join(clean_text(what, text).split())


def whole_number(what: str, value: object, least: int, most: int) -> int:
    if not isinstance(value, int | float) or not least <= value <= most or value != int(value):
        raise InputError(f"The {what} must be a whole number from {least} to {most:,}.")
    return int(value)
