"""What stands in the place of a context's BLANK, and how a masked model is asked for it piece by piece."""

import re
import string

from evaluation.models.requests import UnknownTokens, Unscorable
from evaluation.models.token_requests import MaskedTokens
from evaluation.models.tokenizer import Tokenizer

BLANK = "BLANK"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)
_ENDING = r"[\s.!?。！？]*"  # noqa: RUF001


def fill_word(context: str, sentence: str) -> str:
    """The word that fills the blank, without punctuation. This is the authors' rule, and published scores use it."""
    position = max(number for number, word in enumerate(context.split(" ")) if BLANK in word)
    words = sentence.split(" ")
    return words[position].translate(_NO_PUNCTUATION) if position < len(words) else ""


def fill_span(context: str, sentence: str) -> str:
    """The whole text that fills the blank. Case, spacing, the final stop and "an" for "a" may differ around it."""
    parts = [_loosely(part) for part in re.sub(rf"{_ENDING}$", "", context).split(BLANK)]
    if found := re.fullmatch("(.+?)".join(parts) + _ENDING, sentence, re.IGNORECASE | re.DOTALL):
        return found[1].strip()
    places, words = context.split(), sentence.split()
    if len(places) == len(words) > 1:  # a word elsewhere was changed to agree with the fill
        place, word = next((place, word) for place, word in zip(places, words, strict=True) if BLANK in place)
        if place.strip(string.punctuation) == BLANK:
            return word.strip(string.punctuation)
    return ""


def _loosely(text: str) -> str:
    pattern = r"\s+".join(map(re.escape, re.split(r"\s+", text)))
    return re.sub(r"(?i)(?:^|(?<=\\s\+))an?(?=\\s\+$)", "an?", pattern)


def fill_requests(
    context: str, fill: str, category: str, tokenizer: Tokenizer, as_published: bool
) -> list[MaskedTokens]:
    if not fill or not (pieces := tokenizer.word_pieces(fill)):
        raise Unscorable("A sentence is not its context with the BLANK filled in.")
    if tokenizer.unknown in pieces:
        raise UnknownTokens
    if not as_published and (not fill.isascii() or re.search(rf"[^\s\"'(\[]{BLANK}", context)):
        return _in_place(context, fill, category, tokenizer)
    requests = []
    for number, piece in enumerate(pieces):
        # For byte-BPE the decoded pieces bring a second space, on which published figures depend.
        tokens = tokenizer.encode_with_mask(context, BLANK, tokenizer.decode(pieces[:number]))
        requests.append(MaskedTokens(tokens, (tokens.index(tokenizer.mask),), (piece,), category))
    return requests


def _in_place(context: str, fill: str, category: str, tokenizer: Tokenizer) -> list[MaskedTokens]:
    """Mask the fill among the sentence's own tokens. Decoding could add spaces, or split a letter's bytes."""
    shift = len(fill) - len(BLANK)
    starts = [found.start() + number * shift for number, found in enumerate(re.finditer(BLANK, context))]
    tokens, spans = tokenizer.with_spans(context.replace(BLANK, fill), [(start, start + len(fill)) for start in starts])
    assert tokenizer.mask is not None
    requests = []
    for number, place in enumerate(spans[0]):
        row = list(tokens)
        for span in reversed(spans):
            row[min(span.start + number, span.stop - 1) : span.stop] = [tokenizer.mask]
        requests.append(
            MaskedTokens(tokenizer.wrap(tuple(row)), (len(tokenizer.prefix) + place,), (tokens[place],), category)
        )
    return requests
