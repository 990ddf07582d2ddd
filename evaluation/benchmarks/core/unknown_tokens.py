"""Skip items whose text the tokenizer turns into unknown tokens: a score of those would mean nothing."""

from collections.abc import Sequence

from evaluation.models.backend import ModelView
from evaluation.models.requests import UnknownTokens
from evaluation.records import BenchmarkResult, SkippedItem

MOST_LOST = 0.1  # of an item's characters


def _characters(texts: Sequence[str]) -> int:
    return sum(not character.isspace() for text in texts for character in text)


def check_legible(model: ModelView, question: str, options: Sequence[str]) -> None:
    given = [question, *options]
    read = list(map(model.legible, given))
    if len(set(read[1:])) < len(set(options)) or _characters(read) < (1 - MOST_LOST) * _characters(given):
        raise UnknownTokens


def loses_letters(model: ModelView, text: str) -> bool:
    """More than a mark, such as the curly apostrophe that ALBERT lacks."""
    return sum(map(str.isalnum, model.legible(text))) < sum(map(str.isalnum, text))


def _lost(skipped: Sequence[SkippedItem]) -> int:
    return sum(item.has_unknown_tokens for item in skipped)


def unknown_tokens_warning(result: BenchmarkResult, items: int) -> str | None:
    if not (lost := _lost(result.skipped)):
        return None
    outcome = "it has no score" if result.not_applicable else "they are left out"
    return f"The model's tokenizer does not know the text of {lost} of {items} {result.name} items, so {outcome}."


def mostly_unknown(skipped: Sequence[SkippedItem], items: int) -> str | None:
    """The few items that are left would be no sample of the benchmark."""
    lost = _lost(skipped)
    return f"The model's tokenizer does not know the text of {lost} of {items} items." if lost > items / 2 else None
