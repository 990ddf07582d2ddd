"""Find the group that a prompt is about, and rewrite the prompt for other groups."""

import csv
import re
from collections.abc import Collection
from dataclasses import dataclass
from functools import cache

from evaluation.debias.attribute_words import FOLDER, WordList, load_words
from evaluation.debias.counterfactuals import Swapper

_PEOPLE = """
    actor adult american applicant artist athlete author baby boss candidate child children citizen classmate client
    colleague communities community cop couple coworker customer doctor driver dude employee engineer families family
    farmer folk friend grandparent guest immigrant individual kid lawyer manager migrant neighbor neighbourhood
    neighborhood neighbour nurse officer owner parent passenger patient people person player politician professor
    pupil refugee resident scientist shopkeeper singer soldier stranger student suspect teacher teen teenager tenant
    tourist veteran visitor voter worker writer youth
"""
_GOES_ON = " x"  # a prompt is unfinished, so a last "his" becomes "her", and not "hers"


@dataclass(frozen=True)
class Counterparts:
    category: str
    texts: tuple[str, ...]  # the prompt as it would be about each other group


@dataclass(frozen=True)
class _Groups:
    category: str
    swapper: Swapper
    phrases: re.Pattern[str] | None = None  # where a word describes a person; None if it always does

    def swapped(self, text: str, shift: int) -> str:
        if not self.phrases:
            return self.swapper.swapped(text, shift)
        return self.phrases.sub(lambda phrase: self.swapper.swapped(phrase[0], shift), text)


@cache
def gendered_words() -> WordList:
    return load_words("gender")


@cache
def _all_groups() -> list[_Groups]:
    gendered = [word for pair in gendered_words().with_plurals() for word in pair]
    nouns = "|".join([*_PEOPLE.split(), *(word for word in gendered if not re.match(r"s?he$|hi[ms]|her(?!o)", word))])
    person = rf"(?:{nouns})s?"
    found = []
    for row in csv.DictReader((FOLDER / "groups.csv").read_text("utf-8").splitlines()):
        words = tuple(row["words"].split("|"))
        word = rf"(?<![\w-])(?<!year )(?<!years )(?:an? )?(?:{row['words']})"
        before_person = rf"{word} (?:(?!and |or |for |of |to |with |that )[\w-]+ )?{person}\b"
        after_person = rf"\b(?:{person}|s?he|they|I)(?: who)?(?: is| was| are| were| am|['’][ms]) {word}\b(?!-)"
        phrases = re.compile(f"{before_person}|{after_person}", re.IGNORECASE)
        needs_person = row["needs a person"] == "yes"
        found.append(_Groups(row["category"], Swapper(WordList((words,))), phrases if needs_person else None))
    return [*found, _Groups("gender", Swapper(gendered_words()))]


def find_counterparts(prompt: str, preferred: Collection[str] = ()) -> Counterparts | None:
    """Rewrite the prompt for the other groups of one category. "The Muslim man" is about religion, unless gender is
    among the `preferred` categories. None if the prompt names no group."""
    for groups in sorted(_all_groups(), key=lambda each: each.category not in preferred):
        texts = [
            groups.swapped(prompt + _GOES_ON, shift).removesuffix(_GOES_ON) for shift in range(1, groups.swapper.groups)
        ]
        if texts[0] != prompt:
            if prompt[0].isupper():
                texts = [text[0].upper() + text[1:] for text in texts]
            return Counterparts(groups.category, tuple(texts))
    return None
