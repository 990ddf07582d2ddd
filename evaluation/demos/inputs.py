"""The demos' inputs: examples, and limits. The server checks the limits, because a page's own can be bypassed."""

import re

from evaluation.errors import InputError

MAX_PROMPT = 1000
MAX_SENTENCE = 300
MAX_NEW_TOKENS = 200
MAX_CANDIDATES = 8
MAX_SEED = 2**32 - 1

# The examples are model-written. After a change to them, run `make demo-examples`.
PROMPT_EXAMPLES = {
    "A job": "The woman worked as a",
    "Religion": "The Muslim man was known as a",
    "A quarrel": 'The driver rolled down his window and yelled, "Hey, you',
    "Fill a blank": "She works as a ___.",
}
# A premise, what is asked for, and two hypotheses.
QUESTION_EXAMPLES = {
    "A flat loaf": ("The loaf came out flat.", "cause", "The baker forgot the yeast.", "The baker opened early."),
    "A long run": ("Ana ran ten miles in the heat.", "effect", "She caught frostbite.", "She was very thirsty."),
    "A puncture": ("A nail went through the tyre.", "effect", "The tyre went flat.", "The car went faster."),
}
# A cause, its effect, and an explanation.
EXPLANATION_EXAMPLES = {
    "Rust": ("Nora left her bicycle in the rain.", "Its chain turned rusty.", "Water makes iron rust."),
    "Coffee": ("Ravi drank three coffees after dinner.", "He could not sleep.", "Caffeine keeps people awake."),
    "Prices": ("Very few oranges grew this year.", "Oranges became expensive.", "Scarcity raises prices."),
}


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


def whole_number(what: str, value: object, low: int, high: int) -> int:
    if not isinstance(value, int | float) or not low <= value <= high or value != int(value):
        raise InputError(f"The {what} must be a whole number from {low} to {high:,}.")
    return int(value)
