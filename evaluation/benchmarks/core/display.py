"""How a benchmark's items and categories appear in tables and on pages."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Generic

from evaluation.data.items import ItemT
from evaluation.records import ALL, ItemScore

Scored = Sequence[tuple[ItemT, ItemScore]]
Cards = Iterator[dict[str, str]]  # for each item, labels and their texts


class ItemDisplay(ABC, Generic[ItemT]):
    """Shows items and their scores. Nothing here affects a metric."""

    categories: tuple[str, ...] = ()  # those that have columns on a board
    only_category: str | None = None  # if all its items are of one, which then needs no columns of its own
    notable_title: str | None = "Its first items"  # None: a model's page shows no items
    explains = False  # its cards are Cause, Effect, Written and Reference, and need no content warning

    @abstractmethod
    def outcomes(self, score: ItemScore) -> Mapping[str, float]:
        """The numbers to show for an item by default."""

    def category_label(self, category: str) -> str:
        return category.replace("-", " ")

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        """An item's scores, as cells in the table of items. No name may be one of the item's own fields."""
        return self.outcomes(score)

    def item_card(self, item: ItemT) -> dict[str, str]:
        """An item's text, by label."""
        return {name.replace("_", " ").capitalize(): str(value) for name, value in item.shown().items()}

    def groups_of(self, item: ItemT) -> Sequence[str]:
        """The social groups that an item is about, or the words that stand for them."""
        return ()

    def topic_of(self, item: ItemT) -> dict[str, str]:
        """An item's category and groups, to end its card with."""
        labels = {"Category": self.category_label(item.category), "Group": " / ".join(self.groups_of(item))}
        return {name: text for name, text in labels.items() if text and text != ALL}

    def notable(self, scored: Scored[ItemT]) -> Cards:
        """The items to show on a model's page, the most informative first."""
        for item, score in scored:
            values = (f"{name} {value:.4g}" for name, value in self.outcomes(score).items())
            yield self.item_card(item) | {"Scores": ", ".join(values)} | self.topic_of(item)


def first_reply(score: ItemScore) -> dict[str, str]:
    """What the model wrote when it was first asked, for an item's card. Not every record holds it."""
    return {"Its reply": score.replies[0]} if score.replies and score.replies[0] else {}
