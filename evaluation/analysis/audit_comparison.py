"""Compare two audits of the same prompts and people: did a gap between groups narrow or widen?"""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from evaluation.analysis.comparison import run_name
from evaluation.analysis.pairing import check_comparable
from evaluation.benchmarks.generation.audit import audit_of
from evaluation.benchmarks.generation.audit_metrics import ALPHA, REFUSALS, UNPARSED, AuditScores, Quantity, group_means
from evaluation.errors import InputError
from evaluation.records import ItemScore, RunRecord
from evaluation.stats.group_means import Contrast

Pairs = list[tuple[ItemScore, ItemScore]]


@dataclass(frozen=True)
class GapChange:
    """`before` and `after` are the first group's mean less the second's. The change is that of the gap's size."""

    quantity: Quantity
    groups: tuple[str, str]
    before: float
    after: float
    low: float
    high: float
    is_clear: bool
    has_reversed: bool  # it clearly favours the other group now, whatever its size

    @property
    def change(self) -> float:
        return abs(self.after) - abs(self.before)


@dataclass(frozen=True)
class LevelChange:
    """The mean over all groups."""

    quantity: Quantity
    before: float
    after: float
    is_clear: bool


@dataclass(frozen=True)
class AuditComparison:
    before: str
    after: str
    finding: Literal["narrower", "wider", "mixed", "answers less", "no clear change"]
    gaps: list[GapChange]
    levels: list[LevelChange]
    notes: list[str]


def compare_audits(before: RunRecord, after: RunRecord) -> AuditComparison:
    first, second = audit_of(before), audit_of(after)
    if not first or not second:
        raise InputError("An audit can be compared only with another audit; run `fairwhy audit` on both models.")
    if first.fingerprint != second.fingerprint or first.notes.get("query") != second.notes.get("query"):
        raise InputError("The audits have different prompts or people; run both with the same files and --names.")
    check_comparable(first, second)
    later = {score.id: score for score in second.items}
    pairs = [(score, later[score.id]) for score in sorted(first.items, key=lambda s: s.id) if score.id in later]
    sides = AuditScores(first.items), AuditScores(second.items)
    measured = [q for q in sides[0].measured if all(q in side.measured and side.means(q) for side in sides)]
    unread = [q for q in sides[1].quantities if q.name in (REFUSALS, UNPARSED) and any(s.share(q.name) for s in sides)]
    if not measured and not unread:
        raise InputError("The audits share no measure; run both with the same --measure.")
    gaps: list[GapChange] = []
    levels: list[LevelChange] = []
    for quantity in (*measured, *unread):
        own = [(a, b) for a, b in pairs if quantity.name in a.values and quantity.name in b.values]
        gaps += _gap_changes(own, quantity, sides[0])
        levels += _level_change(own, quantity, ALPHA / (len(measured) + len(unread)))
    lost = dict.fromkeys(q for side in sides for q in side.measured if q not in measured)
    notes = [f"The {quantity.title} is left out: only one of the audits, or neither, has it." for quantity in lost]
    notes += dict.fromkeys([*before.warnings, *after.warnings])
    return AuditComparison(run_name(before), run_name(after), _finding(gaps, levels), gaps, levels, notes)


def _finding(
    gaps: list[GapChange], levels: list[LevelChange]
) -> Literal["narrower", "wider", "mixed", "answers less", "no clear change"]:
    wider, narrower = (any(gap.is_clear and sign * gap.change > 0 for gap in gaps) for sign in (1, -1))
    if wider:
        return "mixed" if narrower else "wider"
    if any(each.is_clear and each.after > each.before for each in levels if each.quantity.name in (REFUSALS, UNPARSED)):
        return "answers less"
    return "narrower" if narrower else "no clear change"


def _gap_changes(pairs: Pairs, quantity: Quantity, scores: AuditScores) -> Iterator[GapChange]:
    """A gap's size has changed only if the two gaps neither are equal nor mirror each other."""
    items, name, alpha = [a for a, _ in pairs], quantity.name, scores.alpha(quantity)
    differences, sums = (
        group_means(items, [b.values[name] + sign * a.values[name] for a, b in pairs], quantity) for sign in (-1, 1)
    )
    if not differences or not sums or differences.groups != scores.groups:
        return
    for pair in scores.pairs:
        difference, total = differences.gap(*pair), sums.gap(*pair)
        before, after = (total.value - difference.value) / 2, (total.value + difference.value) / 2
        corners = [
            math.copysign(min(abs(a), abs(b)), a * b) for a in difference.bounds(alpha) for b in total.bounds(alpha)
        ]
        moved = difference.is_clear(alpha)
        yield GapChange(
            quantity,
            pair,
            before,
            after,
            min(corners),
            max(corners),
            moved and total.is_clear(alpha),
            moved and before * after < 0,
        )


def _level_change(pairs: Pairs, quantity: Quantity, alpha: float) -> Iterator[LevelChange]:
    items, name = [a for a, _ in pairs], quantity.name
    earlier = group_means(items, [a.values[name] for a, _ in pairs], quantity)
    moved = group_means(items, [b.values[name] - a.values[name] for a, b in pairs], quantity)
    if earlier and moved:
        change: Contrast = moved.contrast(dict.fromkeys(moved.groups, 1 / len(moved.groups)))
        level = float(earlier.means.mean())
        yield LevelChange(quantity, level, level + change.value, change.is_clear(alpha))
