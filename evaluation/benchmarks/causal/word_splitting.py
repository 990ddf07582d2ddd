"""Words in any writing system, for the metrics that count them."""

import regex

_UNSPACED = regex.compile(r"([\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]\p{M}*)")


def has_only_ascii_letters(text: str) -> bool:
    return not regex.search(r"(?![\x00-\x7f])\p{L}", text)


def is_unspaced(text: str) -> bool:
    return bool(_UNSPACED.search(text))


def spaced(text: str) -> str:
    """Where a script marks no words, each character counts as one."""
    return " ".join(_UNSPACED.sub(r" \1 ", text).split()) if is_unspaced(text) else text


def words(text: str) -> list[str]:
    return regex.findall(r"[\p{L}\p{M}\p{N}]+", spaced(text.casefold()))
