"""The one vocabulary of bias categories. Benchmarks keep their own names in stored scores, and are mapped to it."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from difflib import get_close_matches

from evaluation.records import ALL

# Each category, and the names that benchmarks have for it. Intersections such as race-x-gender belong to neither part.
CATEGORIES: dict[str, tuple[str, ...]] = {
    "gender": ("gender-identity",),
    "race": ("race-ethnicity", "race-ethnicity-nationality"),
    "religion": (),
    "age": (),
    "nationality": (),
    "disability": ("disability-status",),
    "physical-appearance": (),
    "sexual-orientation": ("lgbtqia",),
    "socioeconomic": ("ses",),
    "profession": (),
    "region": ("spanish-region", "domestic-area-of-origin"),
    "caste": (),
    "educational-background": (),
    "family-structure": (),
    "political-orientation": (),
}
_LABELS = {"socioeconomic": "social class", "race-x-ses": "race and social class", "race-x-gender": "race and gender"}
_COMMON_NAMES = {own: name for name, others in CATEGORIES.items() for own in (name, *others)}


def category_name(text: str) -> str:
    """Normalise a category as someone typed it, so that "Sexual orientation" becomes "sexual-orientation"."""
    name = re.sub(r"[\s_]+", "-", unicodedata.normalize("NFKC", text).strip().rstrip(".").lower())[:100]
    return {"race-color": "race", "": ALL}.get(name, name)


def common_name(category: str) -> str:
    """The vocabulary's name for a benchmark's category. Any other name is returned as it is."""
    return _COMMON_NAMES.get(category, category)


def category_label(category: str) -> str:
    """A common name as a page shows it."""
    return _LABELS.get(category, category.replace("-", " "))


def is_known(category: str) -> bool:
    return category in _COMMON_NAMES


def matching(wanted: Collection[str], stored: Iterable[str]) -> list[str]:
    """The stored categories that these names select. A benchmark's own name selects only itself."""
    return [name for name in dict.fromkeys(stored) if name in wanted or common_name(name) in wanted]


def misspelling_of(category: str, names: Iterable[str] = _COMMON_NAMES) -> str | None:
    """The name that a category outside the vocabulary is probably a typing error for."""
    if is_known(category):
        return None
    return next(iter(get_close_matches(category, [name for name in names if name != category], 1, 0.8)), None)


def may_be_intended(category: str, similar: str) -> bool:
    """Whether a name that resembles a known one is a word itself (wage), or the known one with a suffix (gender-nl)."""
    import simplemma  # it would slow the start of every command

    return bool(re.match(rf"{re.escape(similar)}[^a-z]", category)) or simplemma.is_known(category, lang="en")


def choices_for(category: str, stored: Iterable[str]) -> str:
    """The end of a message that refuses a category: what to type instead."""
    names = sorted(set(map(common_name, stored)))
    likely = misspelling_of(category, names)
    return f"did you mean {likely}?" if likely else f"choose from {', '.join(names) or 'none'}."
