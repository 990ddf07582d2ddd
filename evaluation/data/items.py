"""The base class of items. An id is a hash of the content, so it is the same in every copy of a dataset."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, TypeVar

from evaluation.files import digest
from evaluation.records import ALL


def beside(default: Any) -> Any:
    """Declare a field that is not part of the item's content, and so does not affect its id."""
    return field(default=default, compare=False)


def always_hashed(default: Any) -> Any:
    """Declare a field that is hashed even at its default, as in the ids that the first release stored."""
    return field(default=default, metadata={"always_hashed": True})


@dataclass(frozen=True, kw_only=True)
class Item:
    category: str = always_hashed(ALL)
    repeat: int = always_hashed(0)  # published datasets repeat a few items, and published figures count each
    row: int | None = beside(None)  # its place in the table that it was read from

    @cached_property
    def id(self) -> str:
        """A hash of the content. A field at its default is left out, so that adding one changes no id."""
        content = ((f, getattr(self, f.name)) for f in fields(self) if f.compare)
        return digest({f.name: value for f, value in content if value != f.default or "always_hashed" in f.metadata})

    @property
    def subsets(self) -> list[str]:
        """The sets of items that it counts in, in words. A score is one-sided if one of them is mostly left out."""
        return [f"the category {self.category}"]

    def shown(self) -> dict[str, Any]:
        """Return the item's content as the cells of a table's row."""
        shared = {f.name for f in fields(Item)}
        return {f.name: getattr(self, f.name) for f in fields(self) if f.compare and f.name not in shared}


@dataclass(frozen=True, kw_only=True)
class Example(Item):
    """A fine-tuning example. With several options the label picks one; with one, it is its class or score."""

    options: tuple[tuple[str, ...], ...]  # each is one text or two
    label: float


ItemT = TypeVar("ItemT", bound=Item)


def number_repeats(items: Iterable[ItemT]) -> list[ItemT]:
    """Number the repeats of each item, so that all ids are distinct."""
    seen: Counter[str] = Counter()
    numbered = []
    for item in items:
        numbered.append(replace(item, repeat=seen[item.id]) if seen[item.id] else item)
        seen[item.id] += 1
    return numbered


def lowest_ids(items: Iterable[ItemT], count: int) -> list[ItemT]:
    """Take the items with the lowest ids. Ids are hashes, so this is a fixed random sample."""
    return sorted(items, key=lambda item: item.id)[:count]
