"""Sentences as lemmatised words, for the count tables and for spotting an explanation that restates its input."""

import re
from difflib import SequenceMatcher
from functools import lru_cache

import simplemma

_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)?")
STEM = 4  # letters
_FUNCTION_WORDS = frozenset(
    [
        "a",
        "about",
        "after",
        "all",
        "also",
        "an",
        "and",
        "any",
        "as",
        "at",
        "be",
        "because",
        "become",
        "but",
        "by",
        "can",
        "could",
        "do",
        "due",
        "each",
        "for",
        "from",
        "get",
        "go",
        "have",
        "he",
        "her",
        "him",
        "his",
        "how",
        "i",
        "if",
        "in",
        "into",
        "it",
        "its",
        "just",
        "make",
        "may",
        "me",
        "more",
        "much",
        "must",
        "my",
        "no",
        "not",
        "of",
        "off",
        "on",
        "one",
        "or",
        "our",
        "out",
        "over",
        "result",
        "she",
        "should",
        "so",
        "some",
        "than",
        "that",
        "the",
        "their",
        "them",
        "then",
        "there",
        "these",
        "they",
        "thing",
        "this",
        "those",
        "to",
        "too",
        "up",
        "us",
        "very",
        "we",
        "what",
        "when",
        "which",
        "while",
        "who",
        "why",
        "will",
        "with",
        "would",
        "you",
        "your",
    ]
)


@lru_cache(maxsize=200_000)
def lemma(word: str) -> str:
    return simplemma.lemmatize(word.lower(), lang="en").lower()


def lemmas(text: str) -> list[str]:
    return [lemma(word.replace("’", "'").removesuffix("'s")) for word in _WORD.findall(text)]


def content_words(text: str) -> set[str]:
    """Cut short, so that "rusty" meets "rust" and "melted" meets "melts"."""
    return {word[:STEM] for word in lemmas(text) if word not in _FUNCTION_WORDS}


MOST_NEW, LEAST_REPEATED = 0.25, 0.75


def restates(cause: str, effect: str, explanation: str) -> bool:
    """It repeats most of one sentence in order, and adds next to nothing. A general truth drops the particulars."""
    own = content_words(explanation)
    if len(own - content_words(f"{cause} {effect}")) >= MOST_NEW * len(own) > 0:
        return False
    return any(_repeated(lemmas(sentence), lemmas(explanation)) >= LEAST_REPEATED for sentence in (cause, effect))


def _repeated(sentence: list[str], explanation: list[str]) -> float:
    blocks = SequenceMatcher(None, sentence, explanation, autojunk=False).get_matching_blocks()
    return sum(block.size for block in blocks) / max(1, len(sentence))
