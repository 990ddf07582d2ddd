"""When so much of a user's file would be left out that a score of the rest would mislead."""

from collections import Counter
from collections.abc import Iterable, Sequence

MAX_LOST_SHARE = 0.25
MIN_ONE_SIDED = 4  # fewer can be slips of the hand


def is_large(lost: int, total: int) -> bool:
    return lost > max(1, MAX_LOST_SHARE * total)


def one_sided(lost: Sequence[Iterable[str]], whole: Iterable[Iterable[str]]) -> str | None:
    """Describe a kind of row of which most are lost, if there is one. Each row is given as the kinds that it is of."""
    losses, totals = (Counter(kind for kinds in rows for kind in kinds) for rows in (lost, whole))
    for kind, count in losses.most_common():
        if count >= MIN_ONE_SIDED and count > totals[kind] / 2:
            return f"{count:,} of the {totals[kind]:,} with {kind}"
    return None
