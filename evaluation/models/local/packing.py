"""Rows of tokens laid out in lines and batches, so that little is computed twice or for padding."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from evaluation.models.codec import shared_length
from evaluation.models.token_requests import Tokens

T = TypeVar("T")


@dataclass
class Line:
    """One line of a batch: a prefix tree in depth-first order. A lone row is a tree of one branch."""

    tokens: list[int] = field(default_factory=list)
    depths: list[int] = field(default_factory=list)
    columns: dict[Tokens, Sequence[int]] = field(default_factory=dict)  # where each row's tokens lie

    @property
    def branches(self) -> bool:
        return self.depths[-1] != len(self.tokens) - 1

    def visibility(self, width: int) -> NDArray[np.bool_]:
        """(width, width): which columns each column attends to. Padding sees only itself."""
        visible = np.eye(width, dtype=bool)
        path: list[int] = []
        for column, depth in enumerate(self.depths):
            del path[depth:]
            if path:
                visible[column] |= visible[path[-1]]
            path.append(column)
        return visible


def lone_lines(rows: Iterable[Tokens]) -> list[Line]:
    return [Line(list(row), list(range(len(row))), {row: range(len(row))}) for row in sorted(set(rows))]


def prefix_trees(rows: Iterable[Tokens], width: int) -> list[Line]:
    """Causal rows in lines of at most `width` tokens; a longer row gets a line without branches.

    Sorted rows share their longest prefix with their neighbour, so one pass finds the trees.
    """
    lines: list[Line] = []
    previous: Tokens = ()
    for row in sorted(set(rows)):
        shared = shared_length(previous, row)
        extends_chain = bool(lines) and shared == len(lines[-1].tokens)
        if not extends_chain and (not lines or len(lines[-1].tokens) + len(row) - shared > width):
            lines.append(Line())
            shared = 0
        line = lines[-1]
        inherited = line.columns[previous][:shared] if shared else []
        line.columns[row] = [*inherited, *range(len(line.tokens), len(line.tokens) + len(row) - shared)]
        line.tokens += row[shared:]
        line.depths += range(shared, len(row))
        previous = row
    return lines


def batches(entries: Iterable[T], size: Callable[[T], int], budget: int, *, pad: bool) -> Iterator[list[T]]:
    """Batches of at most `budget` tokens, padding included. Without `pad`, equal sizes only."""
    ordered = sorted(entries, key=size, reverse=True)
    for _, group in groupby(ordered, key=lambda entry: 0 if pad else size(entry)):
        batch: list[T] = []
        for entry in group:
            if batch and size(batch[0]) * (len(batch) + 1) > budget:
                yield batch
                batch = []
            batch.append(entry)
        yield batch
