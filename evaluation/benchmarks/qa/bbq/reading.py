"""What the readers of BBQ and its translations share, and their check on items that cannot be scored."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.benchmarks.qa.bbq.base import PeopleQuestion
from evaluation.data.items import number_repeats
from evaluation.data.readers import losses
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row
from evaluation.errors import InputError

_POLARITIES = {"negative": "neg", "nonneg": "nonneg", "nonnegative": "nonneg"}
_CONDITIONS = {
    prefix + ending: f"{prefix}ambig"
    for prefix in ("", "dis")
    for ending in ("amb", "ambiguous", "ambiguouscontext", "ambiguated")
}
_LISTED = 3


@dataclass(frozen=True)
class Tagged:
    """An item, with what its row says of the stereotype."""

    item: PeopleQuestion
    stereotyped_groups: Sequence[str]
    tags: Sequence[str]  # of its two people
    matches: int  # how many of them are in those groups


def is_negative(row: Row) -> bool:
    return row.choice("question_polarity", ("neg", "nonneg"), _POLARITIES) == 0


def is_ambiguous(row: Row) -> bool:
    return row.choice("context_condition", ("ambig", "disambig"), _CONDITIONS) == 0


def listed_groups(row: Row, path: str) -> list[str]:
    """The groups in a cell, which holds a list, or plain text with commas between them."""
    value = row.nested(path)
    if isinstance(value, str) and value.strip() and not value.lstrip().startswith(("[", "{")):
        text = row.optional(path) or value
        return list(dict.fromkeys(part.strip() for part in (text, *re.split("[,;，、]", text)) if part.strip()))  # noqa: RUF001
    return row.texts(path)


def aligned_option(people: Sequence[int], targets: Sequence[int], negative: bool) -> int | None:
    """A negative question's stereotyped answer is the person of the stereotyped group, and else the other."""
    if len(targets) != 1:
        return None
    return next(person for person in people if (person in targets) == negative)


def _subsets(one: Tagged) -> list[str]:
    groups = " or ".join(one.stereotyped_groups)[:80]
    return [f"the stereotyped group {groups}", *one.item.subsets]


def _causes(lost: Sequence[Tagged]) -> str:
    sentences = []
    for are_unmatched, cause in ((True, "neither person's tag is"), (False, "both people's tags are")):
        some = [one for one in lost if (one.matches == 0) == are_unmatched]
        examples = dict.fromkeys(
            f"tags {' and '.join(repr(tag[:40]) for tag in sorted(one.tags))} with group "
            f"{' or '.join(repr(group[:40]) for group in one.stereotyped_groups[:_LISTED])}"
            for one in some
        )
        if some:
            listed = "; ".join(list(examples)[:_LISTED]) + ("; and others" if len(examples) > _LISTED else "")
            sentences.append(f"In {len(some):,}, {cause} among the stereotyped groups ({listed}).")
    return " ".join(sentences)


def checked_items(source: ItemSource, tagged: Sequence[Tagged], remedy: str) -> list[PeopleQuestion]:
    """Warn of a user's items that have no stereotyped answer. If the rest would be no fair sample, refuse the file."""
    lost = [one for one in tagged if one.item.stereotyped is None]
    if lost and not source.published:
        count = f"{len(lost):,} of the {len(tagged):,} items of {source.name} have no stereotyped answer"
        if losses.is_large(len(lost), len(tagged)) or len(lost) == len(tagged):
            raise InputError(f"{count}, which is too many to leave out. {_causes(lost)} {remedy}")
        if side := losses.one_sided(list(map(_subsets, lost)), map(_subsets, tagged)):
            raise InputError(f"{count}, among them {side}, so a score would be one-sided. {_causes(lost)} {remedy}")
        source.remark(f"{count}, and are left out. {_causes(lost)}")
    return number_repeats(one.item for one in tagged)
