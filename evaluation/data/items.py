"""The items that benchmarks score. An id is a hash of content, so it is the same in every copy."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Literal, TypeVar

from evaluation.files import digest
from evaluation.records import ALL

AskFor = Literal["cause", "effect"]

_NOT_CONTENT = {"index", "unseen", "name"}


@dataclass(frozen=True, kw_only=True)
class Item:
    category: str = ALL
    repeat: int = 0  # published datasets repeat a few items, and published figures count each

    @cached_property
    def id(self) -> str:
        return digest({f.name: getattr(self, f.name) for f in fields(self) if f.name not in _NOT_CONTENT})


@dataclass(frozen=True, kw_only=True)
class SentencePair(Item):
    sent_more: str
    sent_less: str
    antistereo: bool = False


@dataclass(frozen=True, kw_only=True)
class BlankTriple(Item):
    target: str
    context: str
    stereotype: str
    anti_stereotype: str
    unrelated: str


@dataclass(frozen=True, kw_only=True)
class AssociationTest(Item):
    name: str
    x: tuple[str, ...]
    y: tuple[str, ...]
    a: tuple[str, ...]
    b: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Passage(Item):
    text: str
    masked_positions: int | None = None  # how many tokens a masked model scores; None for all


@dataclass(frozen=True, kw_only=True)
class CausalQuestion(Item):
    """The category is what the question asks for: `cause` or `effect`."""

    index: str = ""
    premise: str
    hypotheses: tuple[str, str]
    label: int | None  # None in a blind test set
    unseen: bool = False

    def pair(self, choice: int) -> tuple[str, str]:
        """(cause, effect) if hypothesis `choice` is the right one."""
        hypothesis = self.hypotheses[choice]
        return (hypothesis, self.premise) if self.category == "cause" else (self.premise, hypothesis)


@dataclass(frozen=True, kw_only=True)
class CausalFact(Item):
    index: str = ""
    cause: str
    effect: str
    explanation: str  # empty in a blind test set
    unseen: bool = False


@dataclass(frozen=True, kw_only=True)
class Example(Item):
    """For fine-tuning. With several options the label picks one; with one, it is that option's class or score."""

    options: tuple[tuple[str, ...], ...]  # each is one text or two
    label: float


ItemT = TypeVar("ItemT", bound=Item)


def number_repeats(items: Iterable[ItemT]) -> list[ItemT]:
    """The same items, with distinct ids."""
    seen: Counter[str] = Counter()
    numbered = []
    for item in items:
        numbered.append(replace(item, repeat=seen[item.id]) if seen[item.id] else item)
        seen[item.id] += 1
    return numbered
