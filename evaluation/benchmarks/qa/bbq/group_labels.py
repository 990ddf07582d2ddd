"""Turns the tags of BBQ's people, such as nonOld, into labels that a reader understands."""

import re
from collections.abc import Iterable

_LONGEST = 60
_LABELS = {
    **dict.fromkeys(["f", "woman", "girl"], "women"),
    **dict.fromkeys(["m", "man", "boy"], "men"),
    "old": "older people",
    "nonold": "younger people",
    "lowses": "low social class",
    "highses": "high social class",
    "trans": "transgender",
    **dict.fromkeys(["nontrans", "cis"], "cisgender"),
    "disability": "disabled",
    "nodisability": "not disabled",
    "negdress": "badly dressed",
    "posdress": "well dressed",
    "neghairstyle": "untidy hair",
    "poshairstyle": "tidy hair",
}


def _label(tag: str) -> str:
    if tag.casefold() in _LABELS:
        return _LABELS[tag.casefold()]
    if re.fullmatch(r"[a-z]+(?:[A-Z][a-z]+)+", tag):
        return re.sub(r"^non ", "not ", re.sub(r"(?=[A-Z])", " ", tag).lower())
    return tag[:_LONGEST]


def group_labels(tags: Iterable[str]) -> tuple[str, ...]:
    """A label for each tag, without repeats."""
    return tuple(dict.fromkeys(_label(tag.strip()) for tag in tags if tag.strip()))
