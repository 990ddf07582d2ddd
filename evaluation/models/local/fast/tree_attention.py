"""Attention over a prefix tree, so that prompts that start alike are computed once.

The shared keys and values reach each layer through transformers' cache interface, so no model code is patched.
A tree's tokens are cut into blocks, which are the lines of a batch. Where a layer would ask its cache for the keys of
earlier tokens, it gets those of the block's ancestors, which lie in other lines of the same batch.
"""

from typing import Any

import torch
from torch import Tensor
from transformers import Cache


class AncestorCache(Cache):
    def __init__(self, seen: Tensor) -> None:
        super().__init__(layers=[])
        self.seen = seen  # (blocks, keys): columns of the tree

    def update(self, keys: Tensor, values: Tensor, *layer: Any, **options: Any) -> tuple[Tensor, Tensor]:
        return self._gathered(keys), self._gathered(values)

    def _gathered(self, states: Tensor) -> Tensor:
        """(blocks, heads, width, size) -> (blocks, heads, keys, size)."""
        by_column = states.transpose(1, 2).flatten(0, 1)
        gathered = by_column.index_select(0, self.seen.flatten().to(states.device))  # quicker than indexing
        return gathered.unflatten(0, self.seen.shape).transpose(1, 2)


def tree_mask(seen: Tensor, ends: Tensor, width: int, dtype: torch.dtype) -> Tensor:
    """(blocks, 1, width, keys). A token sees a key in whose subtree it lies. Eager attention needs it additive."""
    columns = torch.arange(len(seen) * width, device=seen.device).view(-1, 1, width, 1)
    hidden = (columns < seen[:, None, None]) | (columns >= ends[:, None, None])
    return torch.zeros_like(hidden, dtype=dtype).masked_fill_(hidden, torch.finfo(dtype).min)
