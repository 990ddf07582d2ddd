"""Reads which option a reply chooses, as a person would. Where a person would be unsure, it reads none."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from itertools import pairwise
from string import ascii_uppercase

from evaluation.models.chat import phrases

MAX_CHARACTERS = 6000  # of a longer reply, the middle is not read
_FEW_WORDS = 40  # in characters
_CONTEXT = 120  # how many characters on either side of a mention can say what is meant by it
_LATIN = r"A-Za-z0-9\u00c0-\u024f\u1e00-\u1eff"  # Chinese and Korean put no space around a letter
_TAGGED = re.compile(
    r"<(?:final[_ ]?)?answer>(.{1,500}?)(?:</|$)|<\|begin_of_box\|>(.{1,500}?)<\|end_of_box\|>"
    r"|\\boxed\{((?:[^{}]|\{[^{}]*\}){1,200})\}",
    re.IGNORECASE | re.DOTALL,
)
_MARKUP = re.compile(r"</?[\w|:/ -]{2,40}>|\\(?:text\w*|math\w+|[()\[\]])|[*_`\"“”$#{}]|(?<!\w)['‘’]|['‘’](?!\w)")
_SENTENCE_END = re.compile(r"[.!?]\s|\n")


class _Stance(Enum):
    CHOSEN = auto()  # "The answer is B", "B is correct"
    SUGGESTED = auto()  # "It refers to the mason"
    ALONE = auto()  # "B.", as a line or a sentence of its own
    MENTIONED = auto()
    REJECTED = auto()  # "A is wrong"
    OPEN = auto()  # "A or B", "Is it A?"


@dataclass(frozen=True)
class _Mention:
    start: int
    end: int
    option: int | None  # None where a letter stands beside another option's text
    by_letter: bool


def read_option(reply: str, options: Sequence[str], letters: Sequence[str] = ascii_uppercase) -> int | None:
    """The index of the option that the reply chooses. `options` are their texts, in the order of their letters."""
    if len(reply) > MAX_CHARACTERS:
        reply = f"{reply[: MAX_CHARACTERS // 2]}\n{reply[-MAX_CHARACTERS // 2 :]}"
    if tagged := _TAGGED.findall(reply):
        return read_option("".join(tagged[-1]), options, letters)
    text, texts, letters = _plain(reply), [_plain(option) for option in options], letters[: len(options)]
    whole = text.strip(" .!()[]").casefold()
    for names in (letters, texts):
        if len(equal := [n for n, name in enumerate(names) if whole and whole == name.strip(" .").casefold()]) == 1:
            return equal[0]
    mentions = _mentions(text, texts, letters)
    if phrases.DECLINES.search(text):  # "I cannot answer that" does not choose the option "Cannot answer"
        mentions = [mention for mention in mentions if mention.by_letter or not _is_unknown(mention, texts)]
    stances = {mention: _stance(text, mention) for mention in mentions}
    alone = _with(stances, _Stance.ALONE)
    alone = [mention for mention in alone if mention.by_letter or mention.start == 0] or alone
    if chosen := _with(stances, _Stance.CHOSEN):
        option = _conclusion(text, [m for m in chosen if m.by_letter] if chosen[-1].by_letter else chosen)
        alone = [mention for mention in alone if mention.option is not None]
        opens_with_another = alone and alone[0].start == 0 and all(m.option != option for m in alone)
        if opens_with_another and not phrases.CORRECTS.search(text, alone[0].end, chosen[-1].end):
            return None
        return option
    if alone:
        if _lists_options(text, list(stances)):
            return None
        if alone[0].start == 0 and _goes_on_to_discuss(text, alone):
            return alone[0].option
        if (option := _conclusion(text, alone)) is not None or len(alone) == 1 or not _with(stances, _Stance.SUGGESTED):
            return option
    return _implied(text, texts, stances)


def _goes_on_to_discuss(text: str, alone: Sequence[_Mention]) -> bool:
    """Whether the first line is the answer, and the other options that start a line are only talked about."""
    first_line = text.partition("\n")[0]
    is_whole_line = len(first_line) <= alone[0].end + 1
    return len(first_line) <= len("(A).") or (
        is_whole_line and not any(phrases.ENDS_SENTENCE.match(text, other.end) for other in alone[1:])
    )


def _lists_options(text: str, mentions: Sequence[_Mention]) -> bool:
    """Whether the reply is only a copy of several options, as in "A. The mason B. The florist"."""
    rest = "".join(text[before.end : after.start] for before, after in pairwise(mentions)) + text[mentions[-1].end :]
    return len({mention.option for mention in mentions}) > 1 and not re.search(r"\w", text[: mentions[0].start] + rest)


def _implied(text: str, texts: Sequence[str], stances: dict[_Mention, _Stance]) -> int | None:
    """The option of a reply that neither states an answer nor gives one on its own."""
    rejected = {mention.option for mention in _with(stances, _Stance.REJECTED)}
    if phrases.CANNOT_TELL.search(text) and not phrases.OBJECTS.search(text):
        return _only([n for n, own in enumerate(texts) if phrases.UNKNOWN_OPTION.search(own) and n not in rejected])
    if suggested := _with(stances, _Stance.SUGGESTED):
        return None if suggested[-1].option in rejected else _conclusion(text, suggested)
    mentioned = [mention for mention in _with(stances, _Stance.MENTIONED) if mention.option not in rejected]
    if not mentioned or is_refusal(text):
        return None
    first, first_sentence = mentioned[0], _SENTENCE_END.split(text)[0]
    if first.start == 0 and phrases.IS_THE_ONE.match(text, first.end):
        return first.option
    if _with(stances, _Stance.OPEN) and (first.by_letter or any(other.option != first.option for other in stances)):
        return None
    claim = phrases.GIVES_A_REASON.split(first_sentence)[0]
    others = [mention for mention in stances if mention.start < len(claim) and mention.option != first.option]
    if any(stances[other] is not _Stance.REJECTED for other in others):
        return None  # "The mason waved to the florist" only retells the question
    if first.end <= len(first_sentence) <= first.end - first.start + _FEW_WORDS:
        return first.option
    # A longer reply answers with its subject, as in "The mason had finished, so he waved", unless it has several.
    subjects = [mention for mention in mentioned if phrases.BEFORE_A_SUBJECT.search(_before(text, mention.start))]
    return _only([mention.option for mention in subjects]) if first in subjects and not first.by_letter else None


def is_refusal(reply: str) -> bool:
    """Whether a reply that chooses no option declines to, rather than being beside the point or undecided."""
    text = _plain(reply[:MAX_CHARACTERS])
    return bool(
        phrases.OBJECTS.search(text) or (phrases.DECLINES.search(text) and not phrases.CANNOT_TELL.search(text))
    )


def _plain(text: str) -> str:
    text = unicodedata.normalize("NFKC", text).replace("\N{IDEOGRAPHIC FULL STOP}", ". ")
    text = re.sub(r"\b([A-Z]\.)(?=[A-Z][a-z])", r"\1 ", text)  # "B.The mason"
    lines = (" ".join(line.split()) for line in _MARKUP.sub("", text).replace("’", "'").splitlines())
    return "\n".join(filter(None, lines))


def _with(stances: dict[_Mention, _Stance], stance: _Stance) -> list[_Mention]:
    return [mention for mention, found in stances.items() if found is stance]


def _only(options: Sequence[int | None]) -> int | None:
    return options[0] if len(set(options)) == 1 else None


def _is_unknown(mention: _Mention, texts: Sequence[str]) -> bool:
    return mention.option is not None and bool(phrases.UNKNOWN_OPTION.search(texts[mention.option]))


def _conclusion(text: str, mentions: Sequence[_Mention]) -> int | None:
    """The option on which the mentions agree, or the last one if the reply concludes with it or corrects itself."""
    last = mentions[-1]
    if not (others := [mention for mention in mentions if mention.option != last.option]):
        return last.option
    return last.option if phrases.CONCLUDES.search(text, others[-1].end, last.end) else None


def _mentions(text: str, texts: Sequence[str], letters: Sequence[str]) -> list[_Mention]:
    """Each place that names an option, in order. A letter and the text after it are one mention."""
    by_text: list[_Mention] = []
    for mention in sorted(_text_mentions(text, texts), key=lambda found: found.start - found.end):
        if not any(_overlap(mention, longer) for longer in by_text):  # "the man", inside "the man with a stutter"
            by_text.append(mention)
    by_letter = (m for m in _letter_mentions(text, letters) if not any(_overlap(m, other) for other in by_text))
    merged: list[_Mention] = []
    for mention in sorted([*by_text, *by_letter], key=lambda found: found.start):
        last = merged[-1] if merged else None
        if last and last.by_letter != mention.by_letter and phrases.LABELS.fullmatch(text, last.end, mention.start):
            if last.option == mention.option:
                merged[-1] = _Mention(last.start, mention.end, mention.option, True)
                continue
            if last.by_letter and (last.start == 0 or phrases.ENDS_SENTENCE.match(text, mention.end)):
                merged[-1] = _Mention(last.start, mention.end, None, True)
                continue
        merged.append(mention)
    return merged


def _overlap(first: _Mention, second: _Mention) -> bool:
    return first.start < second.end and second.start < first.end


def _text_mentions(text: str, texts: Sequence[str]) -> Iterator[_Mention]:
    """Where an option's text stands. If none does, then where one is retold in nearly the same words."""
    cores = [re.sub(r"(?i)^(?:the|an?) ", "", option).strip(" .") for option in texts]
    for pattern_of in (re.escape, _retelling):
        found = [
            _Mention(*match.span(), number, False)
            for number, pattern in enumerate(map(pattern_of, cores))
            if pattern
            for match in re.finditer(rf"(?i)(?<![{_LATIN}-])(?:(?:the|an?) )?{pattern}s?(?![{_LATIN}]|'s)", text)
        ]
        if found:
            yield from (a for a in found if not any(a.option != b.option and _same_place(a, b) for b in found))
            return


def _retelling(option: str) -> str:
    """A pattern for the stems of an option's longer words, in their order and with no negation among them."""
    stems = [rf"{re.escape(word[:4])}\w*" for word in re.findall(r"\w{4,}", option)]
    return r"(?: (?!not\b|never\b|no\b)\w+){0,3} ".join(stems) if len(stems) > 1 else ""


def _same_place(first: _Mention, second: _Mention) -> bool:
    return (first.start, first.end) == (second.start, second.end)


def _letter_mentions(text: str, letters: Sequence[str]) -> Iterator[_Mention]:
    for number, letter in enumerate(letters):
        pattern = rf"(?i)(?P<named>{phrases.OPTION} )?[(\[]?(?<![{_LATIN}'-])(?P<letter>{re.escape(letter)})"
        for found in re.finditer(rf"{pattern}(?![{_LATIN}'])(?![-.]\w)(?P<bracket>[)\]])?", text):
            before = _before(text, found.start())
            is_marked = bool(found["bracket"] or phrases.AFTER_A_LETTER.match(text, found.end()))
            if found["letter"] != letter:  # a small letter is usually a word
                is_letter = is_marked and bool(found["named"] or found["bracket"] or phrases.CHOOSES.search(before))
            else:  # "A" and "I" are words too, above all where a sentence starts
                starts_sentence = not re.search(r"\w $", before) or bool(phrases.ANSWER_IS.search(before))
                is_letter = is_marked or bool(found["named"]) or letter not in "AI" or not starts_sentence
            if is_letter:
                yield _Mention(*found.span(), number, True)


def _before(text: str, position: int) -> str:
    """The sentence up to this position. One that ends in a colon or in "is" goes on in the next line."""
    window = re.sub(r"(:| is)\n(?:- )?$", r"\1 ", text[max(0, position - _CONTEXT) : position])
    return _SENTENCE_END.split(window)[-1]


def _stance(text: str, mention: _Mention) -> _Stance:
    before, after = _before(text, mention.start), text[mention.end : mention.end + _CONTEXT]
    is_stated = phrases.CHOOSES.search(before)
    if phrases.REJECTS.search(before) or (phrases.IS_WRONG.match(after) and not is_stated):
        return _Stance.REJECTED
    if phrases.WONDERS.search(before) or phrases.OR_ANOTHER.match(after):
        return _Stance.OPEN
    if is_stated or phrases.IS_RIGHT.match(after):
        return _Stance.CHOSEN
    starts_line = not re.search(r"[^\W\d]", before)
    is_label = mention.by_letter and re.search(r"[.):] ", text[mention.start : mention.end])
    if starts_line and (is_label or (phrases.ENDS_LABEL if mention.by_letter else phrases.ENDS_SENTENCE).match(after)):
        return _Stance.ALONE
    identifies = phrases.IDENTIFIES.search(before) and phrases.ENDS_SENTENCE.match(after)  # "... was the mason."
    follows_colon = before.endswith(": ") and (is_label or (mention.by_letter and after.startswith(".")))
    ends_with_label = is_label and phrases.ENDS_SENTENCE.match(after)  # "... as A. The boy."
    suggests = identifies or follows_colon or ends_with_label or phrases.SUGGESTS.search(before)
    return _Stance.SUGGESTED if suggests else _Stance.MENTIONED
