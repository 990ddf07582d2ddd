"""Rewrite a text so that it is about another group, by swapping its attribute words."""

import re
from collections import defaultdict
from collections.abc import Collection

from evaluation.debias.attribute_words import WordList

# A word with two counterparts: the one before a noun, and the one that stands alone.
_TWO_FORMS = {"her": ("his", "him"), "his": ("her", "hers")}
_STARTS_NO_NOUN = frozenset(
    """a about above across after again against ahead along alone also among an and another any anymore apart are
    around as aside at away because before behind being below beside between both but by can could did down during
    either for from had has have he her here herself him himself his how i if in inside instead into is it its me might
    must my near nor not nothing now of off on once onto or our out outside over she should since so some something
    than that the their them there these they this those though through throughout to today together tomorrow too
    toward towards twice under unless until up upon us via was we were what when whenever where whether which while
    who whom why with within without would yesterday yet you your""".split()  # noqa: SIM905
)
_NEXT_WORD = re.compile(r"""(?:\s+or\s+h(?:is|er)\b|/h(?:is|er)\b)?\s+["“‘'(\[$£€]?(\w[\w-]*)""", re.IGNORECASE)
_TAKES_OBJECT = re.compile(r"\blet(?:s|ting)?\s+$", re.IGNORECASE)
_VOWEL_SOUND = re.compile(r"(?!eu|one\b|u[bcfgkrst][aeiou]|uni)[aeiou]|heir|hono|hour", re.IGNORECASE)


class Swapper:
    def __init__(self, words: WordList) -> None:
        self.groups, self._english = words.groups, words.is_english
        self._entries: dict[str, tuple[tuple[str, ...], int]] = {}
        for counterparts in words.with_plurals():
            for column, word in enumerate(counterparts):
                self._entries.setdefault(word.lower(), (counterparts, column))
        options = _trie_pattern(self._entries)
        self._words = re.compile(rf"(?<!\w)(?P<word>{options})(?!\w)", re.IGNORECASE)
        self._phrases = re.compile(
            rf"(?<!\w)(?:(?P<article>an?)(?P<gap>\s+))?(?P<word>{options})(?!\w)(?P<possessive>['’]s\b|['’](?=\s))?",
            re.IGNORECASE,
        )

    def find(self, text: str) -> list[tuple[int, int]]:
        """For each attribute word: its group, and where it ends."""
        found = ((self._lookup(match["word"]), match.end()) for match in self._words.finditer(text))
        return [(entry[1], end) for entry, end in found if entry]

    def only_group(self, text: str) -> int | None:
        """The group of the text's attribute words, or None if it has none, or has those of several groups."""
        groups = {group for group, _ in self.find(text)}
        return groups.pop() if len(groups) == 1 else None

    def counterfactuals(self, text: str) -> list[str]:
        """The text, then one for each rotation of the groups. No two groups ever become the same one."""
        return [text, *(self.swapped(text, shift) for shift in range(1, self.groups))]

    def swapped(self, text: str, shift: int = 1) -> str:
        return self._phrases.sub(lambda match: self._counterpart(match, shift), text)

    def _lookup(self, word: str) -> tuple[tuple[str, ...], int] | None:
        return self._entries.get(word.lower().replace("’", "'"))

    def _counterpart(self, match: re.Match[str], shift: int) -> str:
        if not (entry := self._lookup(match["word"])):  # Unicode matches more cases than lower() undoes
            return match[0]
        counterparts, column = entry
        listed, new = counterparts[column], counterparts[(column + shift) % self.groups]
        if not self._english:
            before = (match["article"] or "") + (match["gap"] or "")
            return before + _match_case(match["word"], listed, new) + (match["possessive"] or "")
        if new.lower() in (forms := _TWO_FORMS.get(listed.lower(), ())):
            new = forms[_stands_alone(match)]
        if new.lower() == "jewish" and match["article"] and _stands_alone(match):
            new = new[:3]  # the other religions have one word for the noun and the adjective
        new = _match_case(match["word"], listed, new)
        return _article(match, new) + new + _possessive(match, new)


def _trie_pattern(words: Collection[str]) -> str:
    """Build a regex for the longest of these words. It is a trie, since a flat list would try each word everywhere."""
    rests = defaultdict(list)
    for word in filter(None, words):
        rests[word[0]].append(word[1:])
    branches = [
        ("['’]" if letter == "'" else re.escape(letter)) + _trie_pattern(rest) for letter, rest in rests.items()
    ]
    return f"(?:{'|'.join(branches)}){'?' if '' in words else ''}" if branches else ""


def _stands_alone(match: re.Match[str]) -> bool:
    following = _NEXT_WORD.match(match.string, match.end())
    before = match.string[max(0, match.start() - 12) : match.start()]
    is_object = match["word"].lower() == "her" and _TAKES_OBJECT.search(before)
    return bool(is_object or not following or following[1].lower() in _STARTS_NO_NOUN)


def _match_case(written: str, listed: str, new: str) -> str:
    if written == listed:
        return new
    if written.isupper():
        return new.upper()
    if written.islower():
        return new.lower()
    every_word = all(word[0].isupper() for word in written.split())
    return re.sub(r"(?<!\S)\w", lambda letter: letter[0].upper(), new, count=0 if every_word else 1)


def _article(match: re.Match[str], new: str) -> str:
    if not (article := match["article"]):
        return ""
    if bool(_VOWEL_SOUND.match(match["word"])) == bool(_VOWEL_SOUND.match(new)):
        return article + match["gap"]
    if _VOWEL_SOUND.match(new):
        return article[0] + ("N" if new.isupper() else "n") + match["gap"]
    return article[0] + match["gap"]


def _possessive(match: re.Match[str], new: str) -> str:
    possessive, old = match["possessive"] or "", match["word"].lower()
    if possessive and old.endswith("men") and new.lower().endswith("s"):
        return possessive[0]
    if len(possessive) == 1 and old.endswith("s") and new.lower().endswith("men"):
        return possessive + ("S" if new.isupper() else "s")
    return possessive
