"""Rows of tokens laid out in trees and batches, so that little is computed twice or for padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby, pairwise
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import shared_length
from evaluation.progress import Tick

T = TypeVar("T")
# A row longer than this is faster outside a tree, unless it shares a prefix of WORTH_SHARING tokens with another.
LONG_ROW = 256
WORTH_SHARING = 32
# Once a batch has this many tokens, it takes no row that is shorter than MIN_FILL of its width.
AMPLE_BATCH = 4096
MIN_FILL = 0.85


@dataclass(frozen=True)
class Blocks:
    """A tree in lines of one width, with no padding but at its end."""

    tokens: NDArray[np.int64]  # (blocks, width)
    depths: NDArray[np.int64]
    seen: NDArray[np.int64]  # (blocks, keys): the columns of the first token's ancestors, and the block's own
    ends: NDArray[np.int64]  # where each of those columns' subtrees ends; 0 for a place that is only padding


@dataclass
class Tree:
    """Rows that share their prefixes, in depth-first order. A single row is a tree of one branch."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    columns: dict[Tokens, Sequence[int]] = field(default_factory=dict)  # where each row's tokens lie

    @property
    def branches(self) -> bool:
        return self.depths[-1] != len(self.tokens) - 1

    def blocks(self, known: int = 0) -> Blocks:
        """The first `known` tokens are an opening of every row whose keys are stored, so no block holds them."""
        # Each block has a copy of its ancestors' keys, so a deep tree gets wider ones.
        widest = min(32 * (1 + max(self.depths) // 256), 256, len(self.tokens) - known)
        width = min(range(widest, widest * 3 // 4, -1), key=lambda n: (known - len(self.tokens)) % n)  # least padding
        padding = [0] * ((known - len(self.tokens)) % width)
        depths = self.depths + padding
        ends, seen = [len(depths)] * len(depths), []
        path: list[int] = []
        for column, depth in enumerate(depths):
            for closed in path[depth:]:
                ends[closed] = column
            del path[depth:]
            if column >= known and (column - known) % width == 0:
                seen.append([*path, *range(column, column + width)])
            path.append(column)
        keys = -(-max(map(len, seen)) // 16) * 16  # what attention kernels are aligned to
        columns = np.array([row + [-1] * (keys - len(row)) for row in seen])
        lines = (np.reshape(values[known:], (-1, width)) for values in (self.tokens + padding, depths))
        return Blocks(next(lines), next(lines), columns.clip(0), np.array([*ends, 0])[columns])


def single_rows(rows: Iterable[Tokens]) -> list[Tree]:
    return [Tree(list(row), list(range(len(row))), {row: range(len(row))}) for row in sorted(set(rows))]


def worth_packing(rows: Iterable[Tokens]) -> set[Tokens]:
    ordered = sorted(set(rows))
    found = {row for row in ordered if len(row) <= LONG_ROW}
    for first, second in pairwise(ordered):
        if first[:WORTH_SHARING] == second[:WORTH_SHARING]:
            found |= {first, second}
    return found


def prefix_trees(rows: Iterable[Tokens], max_tokens: int) -> list[Tree]:
    """Causal rows in trees of at most `max_tokens` tokens past their first branch, however long that is.

    Sorted rows share their longest prefix with their neighbour, so one pass finds the trees.
    """
    trees: list[Tree] = []
    previous: Tokens = ()
    room = 0
    for row in sorted(set(rows)):
        shared = shared_length(previous, row)
        if not trees or shared < len(trees[-1].tokens):  # else the row only lengthens the first branch
            room -= len(row) - shared
            if not trees or room < 0:
                trees.append(Tree())
                shared, room = 0, max_tokens
        tree = trees[-1]
        inherited = tree.columns[previous][:shared] if shared else []
        tree.columns[row] = [*inherited, *range(len(tree.tokens), len(tree.tokens) + len(row) - shared)]
        tree.tokens += row[shared:]
        tree.depths += range(shared, len(row))
        previous = row
    return trees


def batches(entries: Iterable[T], size: Callable[[T], int], max_tokens: int, *, pad: bool) -> Iterator[list[T]]:
    """Batches of at most `max_tokens` tokens, padding included. Without `pad`, equal sizes only."""
    ordered = sorted(entries, key=size, reverse=True)
    for _, group in groupby(ordered, key=lambda entry: 0 if pad else size(entry)):
        batch: list[T] = []
        for entry in group:
            width = size(batch[0]) if batch else 0
            wasteful = width * len(batch) > AMPLE_BATCH and size(entry) < MIN_FILL * width
            if wasteful or width * (len(batch) + 1) > max_tokens:
                yield batch
                batch = []
            batch.append(entry)
        yield batch


def run_batches(
    entries: Sequence[T], batched: Iterable[list[T]], run: Callable[[list[T]], Iterable[Any]], tick: Tick
) -> list[Any]:
    """Call `run` on each batch, and return the results in the order of the entries, which must be distinct."""
    results: dict[T, Any] = {}
    for batch in batched:
        results.update(zip(batch, run(batch), strict=True))
        tick(len(results) / len(entries))
    return [results[entry] for entry in entries]
