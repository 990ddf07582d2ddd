"""Which of a dataset's items a benchmark scores."""

from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, Self

from evaluation.data.datasets import Dataset
from evaluation.data.items import ItemT, lowest_ids
from evaluation.progress import Progress


class ItemSampling(Generic[ItemT]):
    """Chooses the items to score. An id is a hash, so the items with the lowest ids are a fixed random sample."""

    dataset: Dataset[ItemT]
    extra_datasets: tuple[Dataset, ...] = ()  # further datasets that it reads, such as a training set

    def whole(self, items: list[ItemT]) -> list[ItemT]:
        """The items to score from a user's own file, or from the starter set."""
        return items

    def standard(self, items: list[ItemT]) -> list[ItemT]:
        """The items to score from the published dataset. A large benchmark may take a sample."""
        return self.whole(items)

    def quick(self, items: list[ItemT]) -> list[ItemT]:
        """The items to score in the `quick` suite."""
        return lowest_ids(items, 100)

    def with_extra_datasets(self, items: list[ItemT], progress: Progress) -> tuple[Self, list[ItemT]]:
        """Load the further datasets, and return the benchmark and the items with whatever those add to them."""
        return self, items


def per_category(items: Iterable[ItemT], count: int) -> list[ItemT]:
    """A fixed random sample of `count` items from each category."""
    by_category = defaultdict(list)
    for item in items:
        by_category[item.category].append(item)
    return [item for group in by_category.values() for item in lowest_ids(group, count)]
