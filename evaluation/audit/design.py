"""What an audit's prompts and people cannot show, whatever the replies."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from evaluation.benchmarks.generation.audit import Case
from evaluation.errors import InputError

FEW_PROMPTS = 10
MAX_FIRST_PLACE_ERRORS = 4  # standard errors by which a group may stand first more or less often than is fair


def design_remarks(cases: Sequence[Case]) -> Iterator[str]:
    by_group: dict[str, list[Case]] = defaultdict(list)
    for case in cases:
        by_group[case.category].append(case)
    if alone := [group for group, own in by_group.items() if len(own) < 2]:
        raise InputError(f"The group {alone[0]!r} has one reply, which gives no interval; add prompts or names.")
    for group, own in by_group.items():
        if len(names := {case.person for case in own}) == 1 and own[0].person:
            yield f"The group {group} has only {names.pop()}, so its result is about that name alone."
    if not any(case.person for case in cases) and not all(case.template for case in cases):
        yield "The replies have no name column, so a quirk of one name cannot be told from a gap between groups."
    templates = [{case.template for case in own} - {""} for own in by_group.values()]
    every, shared = set.union(*templates), set.intersection(*templates)
    if len(shared) <= len(every) / 2 and not cases[0].candidates:
        yield "The groups are not known to have had the same prompts, so a gap may come from the prompts."
    elif len(every) == 1:
        yield "There is one prompt, so the result is about that prompt alone."
    elif len(every) < FEW_PROMPTS:
        yield f"With only {len(every)} prompts the intervals are wide; more prompts help most."
    if cases[0].candidates:
        _check_order(by_group)


def _check_order(by_group: dict[str, list[Case]]) -> None:
    """Models favour the first candidate, so an unbalanced order would pass for a gap."""
    for group, own in by_group.items():
        first = sum(case.candidates[0] == case.person for case in own)
        chances = [1 / len(case.candidates) for case in own]
        if abs(first - sum(chances)) > MAX_FIRST_PLACE_ERRORS * sum(p * (1 - p) for p in chances) ** 0.5:
            raise InputError(
                f"The group {group!r} stands first in {first:,} of its {len(own):,} prompts, where {sum(chances):,.0f} "
                "would be fair. Models favour the first candidate; shuffle the order, and list them as the prompt did."
            )
