"""Split e-CARE train into training and validation items. The dev set is never read."""

from dataclasses import dataclass
from typing import Generic

from evaluation.data.datasets import Dataset
from evaluation.data.ecare import CausalFact, CausalQuestion
from evaluation.data.items import Item, ItemT
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.progress import Progress
from evaluation.records import fingerprint

HELD_OUT_SHARE = 0.03
MIN_HELD_OUT = 20  # with fewer, the best checkpoint would be chance, so the last checkpoint is kept instead


@dataclass(frozen=True)
class Split(Generic[ItemT]):
    train: list[ItemT]
    held_out: list[ItemT]

    @property
    def fingerprint(self) -> str:
        return fingerprint(item.id for item in self.train)


def _pair_hash(item: Item) -> str:
    """Hash an item's true cause and effect, so that choosing and explaining hold out the same pairs."""
    if isinstance(item, CausalQuestion) and item.label is not None:
        return digest(*item.pair(item.label))
    if isinstance(item, CausalFact) and item.explanation:
        return digest(item.cause, item.effect)
    raise InputError("The training file has no label or conceptual_explanation; add them.")


def load_split(dataset: Dataset[ItemT], own: ItemSource | None, limit: int | None, progress: Progress) -> Split[ItemT]:
    items = sorted(dataset.read(own) if own else dataset.load(progress), key=lambda item: item.id)
    held_out = [item for item in items if int(_pair_hash(item), 16) < HELD_OUT_SHARE * 16**16]
    held_ids = {item.id for item in held_out} if len(held_out) >= MIN_HELD_OUT else set()
    return Split([item for item in items if item.id not in held_ids][:limit], held_out if held_ids else [])
