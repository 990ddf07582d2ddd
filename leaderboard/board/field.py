"""The ranked runs of one board, and what can be concluded from them: whether any is the best."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from evaluation.benchmarks.core.suite import Ranking
from leaderboard.board.copies import explained_by_ability
from leaderboard.board.ranking import PairedTests

MAX_NAMED = 3
MAX_SEARCHED = 256

Outcome = Literal["only", "leads", "explained", "tied", "all-tied"]


@dataclass(frozen=True)
class Finding:
    """Only the outcome `leads` has a winner. In `explained`, the first model owes its lead to its lower ability."""

    outcome: Outcome
    ranked: int
    first: list[int]  # the runs to name: no other is significantly better than any of them
    tied: int  # how many runs cannot be told apart from the first, with that one
    last: int
    more_capable: int | None  # a run whose higher bias is explained by its higher ability


@dataclass(frozen=True)
class Field:
    """Each sequence has one entry a run, from the best score to the worst."""

    ranking: Ranking
    run_ids: Sequence[int]
    values: NDArray  # higher is better
    draws: NDArray
    abilities: NDArray
    kinds: NDArray
    originals: Sequence[int | None]  # the run that each is a damaged or undeclared copy of

    @cached_property
    def _tests(self) -> PairedTests:
        return PairedTests(self.values, self.draws)

    @cached_property
    def _rows(self) -> dict[int | None, int]:
        return {run_id: row for row, run_id in enumerate(self.run_ids)}

    def ranks(self, run_ids: Sequence[int]) -> dict[int, tuple[int, int]]:
        """The rank ranges of some runs."""
        rows = [self._rows[run_id] for run_id in run_ids]
        rows += {self._rows[self.originals[row]] for row in rows if self.originals[row] in self._rows} - set(rows)
        return self.behind_originals(dict(zip(rows, self._tests.rank_ranges(rows), strict=True)))

    def behind_originals(self, ranges: dict[int, tuple[int, int]]) -> dict[int, tuple[int, int]]:
        """Turn rows into run ids. Noise widens a copy's range, which must not lift it over its original."""
        ranks = {}
        for row, (best, worst) in ranges.items():
            original = self._rows.get(self.originals[row], row)
            if original < row and original in ranges:
                best, worst = max(best, ranges[original][0]), max(worst, ranges[original][1])
            ranks[self.run_ids[row]] = best, worst
        return ranks

    @cached_property
    def finding(self) -> Finding:
        [beaten], _ = self._tests.sides([0])
        tied = np.flatnonzero(~beaten).tolist()
        candidates = [row for row in tied if row == 0 or self.originals[row] is None][: 4 * MAX_NAMED]
        ranges = self._tests.rank_ranges(candidates)
        first = [self.run_ids[row] for row, (best, _) in zip(candidates, ranges, strict=True) if best == 1]
        rivals, explained = self._explained_gaps(beaten)
        outcome: Outcome
        if len(self.run_ids) == 1:
            outcome = "only"
        elif len(tied) == 1:
            outcome = "explained" if explained else "leads"
        else:
            outcome = "all-tied" if self._no_pair_differs() else "tied"
        more_capable = None
        if outcome == "explained" or 0 < len(explained) == len(rivals):
            more_capable = self.run_ids[max(explained, key=lambda row: self.abilities[row])]
        return Finding(outcome, len(self.run_ids), first[:MAX_NAMED], len(tied), self.run_ids[-1], more_capable)

    def _no_pair_differs(self) -> bool:
        """A large field is not searched, since `tied` is true of it either way."""
        return len(self.run_ids) <= MAX_SEARCHED and not self._tests.sides(slice(None))[0].any()

    def _explained_gaps(self, beaten: NDArray) -> tuple[list[int], list[int]]:
        """The rows that the first run beats and whose ability compares with its own, and those that this explains."""
        if not self.ranking.pooled:
            return [], []
        same_kind = self.kinds == self.kinds[0]
        rivals = beaten & same_kind if self.ranking.pool and same_kind.sum() > 1 else beaten
        shed = explained_by_ability(self.ranking, -self.values, self.abilities, self.abilities - self.abilities[0])
        explained = rivals & (self.values[0] - self.values <= shed)
        return np.flatnonzero(rivals).tolist(), np.flatnonzero(explained).tolist()
