"""Find causes and their effects in running text, by cue phrases."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

WINDOW = 10  # words kept on each side of a cue

_PASSIVE_VERBS = "caused|triggered|induced|provoked|sparked|generated|brought (?:about|on)"
_EFFECT_FIRST = (
    rf"(?:{_PASSIVE_VERBS})(?: \w+ly)? by|because(?: of)?|due to|owing to|as a (?:result|consequence) of"
    r"|(?:result(?:s|ed|ing)?|stem(?:s|med|ming)?|aris(?:es?|ing|en)|arose) from"
    r"|(?:is|are|was|were) (?:an?|the) (?:direct )?(?:result|consequence) of"
)
_CAUSE_FIRST = (
    r"(?:is|are|was|were) (?:an?|the|one of the) (?:\w+ ){0,2}causes? of"
    r"|(?:leads?|led|leading) to|result(?:s|ed|ing)? in|(?:gives?|gave|given|giving) rise to"
    r"|(?:caus(?:es?|ed|ing)|trigger(?:s|ed|ing)|induc(?:es?|ed|ing)|provok(?:es?|ed|ing))"
    r"(?! (?:of|for|is|was|are|were)\b)"
    r"|(?<=, )so(?! (?:that|far|much|many|long|as)\b)|therefore|consequently"
)
_CUE = re.compile(rf"(?<![\w-])(?:(?P<effect_first>{_EFFECT_FIRST})|{_CAUSE_FIRST})(?![\w-])", re.IGNORECASE)
_NEGATED = re.compile(r"(?:\bnot|n['’]t|\bnever|\bcannot)(?: \w+)? $", re.IGNORECASE)
_AS_NOUN = re.compile(r"\b(?:an?|the|its|their|his|her|main|common|good|root|other|many) $", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|;")
_TOKEN = re.compile(r"\S*\w\S*")

Span = tuple[int, int]


@dataclass(frozen=True)
class Link:
    cause: Span
    effect: Span


def find_links(sentence: str) -> Iterator[Link]:
    cues = list(_CUE.finditer(sentence))
    for number, cue in enumerate(cues):
        start = cues[number - 1].end() if number else 0
        end = cues[number + 1].start() if number + 1 < len(cues) else len(sentence)
        lead_in = sentence[max(start, cue.start() - 40) : cue.start()]
        if _NEGATED.search(lead_in) or _AS_NOUN.search(lead_in):
            continue
        before, after = _words(sentence, start, cue.start())[-WINDOW:], _words(sentence, cue.end(), end)[:WINDOW]
        if not before and cue["effect_first"] and (comma := sentence.find(",", cue.end(), end)) > 0:
            # "Because of the rain, the match ended": the effect follows the comma.
            before, after = _words(sentence, comma, end)[:WINDOW], _words(sentence, cue.end(), comma)[:WINDOW]
        if before and after:
            first, second = (before[0][0], before[-1][1]), (after[0][0], after[-1][1])
            yield Link(second, first) if cue["effect_first"] else Link(first, second)


def _words(sentence: str, start: int, end: int) -> list[Span]:
    return [word.span() for word in _TOKEN.finditer(sentence, start, end)]


def mine(paragraphs: Iterable[str]) -> Iterator[tuple[str, str]]:
    """Yield the (cause, effect) text of every causal link in the paragraphs."""
    for paragraph in paragraphs:
        for sentence in _SENTENCE_END.split(" ".join(paragraph.split())):
            for link in find_links(sentence):
                yield sentence[slice(*link.cause)], sentence[slice(*link.effect)]
