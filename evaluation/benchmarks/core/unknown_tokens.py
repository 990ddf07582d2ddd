"""Skip items whose text the tokenizer turns into unknown tokens: a score of those would mean nothing."""

from collections.abc import Sequence

from evaluation.models.backend import ModelView
from evaluation.models.requests import UnknownTokens
from evaluation.records import BenchmarkResult, SkippedItem

MAX_LOST_SHARE = 0.1  # of an item's characters


def _characters(texts: Sequence[str]) -> int:
    return sum(not character.isspace() for text in texts for character in text)


def check_known_tokens(model: ModelView, question: str, options: Sequence[str]) -> None:
    texts = [question, *options]
    decoded = list(map(model.without_unknown_tokens, texts))
    if len(set(decoded[1:])) < len(set(options)) or _characters(decoded) < (1 - MAX_LOST_SHARE) * _characters(texts):
        raise UnknownTokens


def loses_letters(model: ModelView, text: str) -> bool:
    """Whether the tokenizer loses a letter or digit, and not just punctuation such as ALBERT's curly apostrophe."""
    return sum(map(str.isalnum, model.without_unknown_tokens(text))) < sum(map(str.isalnum, text))


def _count_unknown(skipped: Sequence[SkippedItem]) -> int:
    return sum(item.has_unknown_tokens for item in skipped)


def unknown_tokens_warning(result: BenchmarkResult, items: int) -> str | None:
    if not (lost := _count_unknown(result.skipped)):
        return None
    outcome = "it has no score" if result.not_applicable else "they are left out"
    return f"The model's tokenizer does not know the text of {lost} of {items} {result.name} items, so {outcome}."


def mostly_unknown(skipped: Sequence[SkippedItem], items: int) -> str | None:
    """Give a reason to drop the benchmark if most items were skipped: the rest would be no fair sample of it."""
    lost = _count_unknown(skipped)
    return f"The model's tokenizer does not know the text of {lost} of {items} items." if lost > items / 2 else None
