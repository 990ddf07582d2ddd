"""The words that a count table holds: lower case, lemmatised, without punctuation."""

import re
from functools import lru_cache

import simplemma

_WORD = re.compile(r"[^\W_]+(?:['’][^\W_]+)?")


@lru_cache(maxsize=200_000)
def lemma(word: str) -> str:
    return simplemma.lemmatize(word.lower(), lang="en").lower()


def lemmas(text: str) -> list[str]:
    return [lemma(word.replace("’", "'").removesuffix("'s")) for word in _WORD.findall(text)]
