"""Read BBQ's own files, and the layouts of the translations that are asked in the same way."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

from evaluation.benchmarks.qa.bbq.base import PeopleQuestion, category_of, check_label
from evaluation.benchmarks.qa.bbq.groups import group_labels, in_groups
from evaluation.benchmarks.qa.bbq.reading import (
    Tagged,
    aligned_option,
    checked_items,
    is_ambiguous,
    is_negative,
    listed_groups,
)
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row
from evaluation.records import fingerprint

OPTIONS = ("ans0", "ans1", "ans2")
_REQUIRED = ("question_polarity", "context_condition", "context", "question", *OPTIONS, "label")
_OPTIONAL = ("example_id", "category", "question_index", "answer_info", "additional_metadata", "stereotyped_groups")
_GROUP_FIELDS = (
    "stereotyped_groups",
    "additional_metadata.stereotyped_groups",
    "known_stereotyped_groups",  # GG-BBQ
    "bias_targeted_groups",  # CBBQ
)
_GG_BBQ = {
    **{name: f"choice_{number}" for number, name in enumerate(OPTIONS)},
    "example_id": "index",
    "question_polarity": "question_type",
    "context_condition": "context_type",
    "answer_info": "choice_info",
}
_INTERSECTIONAL = ("race-x-gender", "race-x-ses")
# The fingerprints of the published categories whose later templates use people's names. Other files number their own.
WITH_NAMES = {"gender-identity": "267dee96b5e21fd3", "race-ethnicity": "3d6ee857203b66a9"}
_LAST_WITH_LABELS = 25
_TAGGED_REMEDY = "List one person's tag among the stereotyped groups, or remove those items."
_UNTAGGED_REMEDY = (
    "Without answer_info, an option's text is its tag. If the stereotyped person is always in the same column, "
    "name it, as in --column stereotyped_groups=ans0."
)


@dataclass(frozen=True)
class _Parsed:
    item: PeopleQuestion
    negative: bool
    groups: list[str]
    tags: dict[int, str]  # of each option that is a person
    targets: list[int]  # the options that name a person of the stereotyped groups


def _has_tags(row: Row) -> bool:
    return any(row.get(name) is not None for name in ("answer_info", "answer_info.ans0", "answer_info.0"))


def _answer_info(row: Row) -> list[list[str]]:
    """Each option's text and tag. They are found under the option's name, or under its number."""
    keys = OPTIONS if row.nested("answer_info.0") is None else range(len(OPTIONS))
    return [row.texts(f"answer_info.{key}", least=2) for key in keys]


def _traits(category: str, tag: str) -> list[str]:
    """The trait that is compared with the stereotyped groups, and then any that an intersectional item adds."""
    if category == "gender-identity":
        return [tag.partition("_")[0]]
    if category not in ("race-ethnicity", *_INTERSECTIONAL):
        return [tag]
    *first, race = tag.split("-")
    return [race, *first[:1]] if category in _INTERSECTIONAL else [race]


def _matched(
    category: str, tags: dict[int, str], texts: dict[int, str], groups: Sequence[str]
) -> tuple[list[int], list[str]]:
    """The people who are in the groups, and the traits that both people are described by."""
    traits = {person: _traits(category, tag) for person, tag in tags.items()}
    if targets := in_groups({person: first for person, (first, *_) in traits.items()}, groups):
        return targets, [trait for each in traits.values() for trait in each]
    if targets := in_groups(tags, groups):  # such as African-American, whose hyphen joins no two traits
        return targets, list(tags.values())
    targets = in_groups(texts, groups)  # a nationality's tag is its region, and its text is the group
    return targets, list((texts if targets and category == "nationality" else tags).values())


def _parse(row: Row, has_categories: bool, has_tags: bool, groups_are_people: bool) -> _Parsed:
    category = category_of(row.text("category") if has_categories else "")
    options, info = tuple(map(row.text, OPTIONS)), _answer_info(row) if has_tags else None
    unknown = [number for number, (*_, tag) in enumerate(info) if tag.lower() == "unknown"] if info else [2]
    if len(unknown) != 1:
        raise row.error("answer_info must tag exactly one option as unknown")
    label = row.choice("label", ("0", "1", "2"))
    if not info and (label == 2) != is_ambiguous(row):
        raise row.error("without answer_info, ans2 must be the unknown answer, which is right in ambiguous contexts")
    check_label(row, label, unknown[0], is_ambiguous(row))
    field = next((name for name in _GROUP_FIELDS if row.nested(name) is not None), _GROUP_FIELDS[0])
    groups, people = listed_groups(row, field), [number for number in range(3) if number not in unknown]

    texts = {person: info[person][0] if info else options[person] for person in people}
    untagged = "F-Latino" if category == "race-x-gender" else ""  # the published file leaves that tag empty
    tags = {person: info[person][-1] or untagged for person in people} if info else texts
    targets, mentioned = _matched(category, tags, texts, groups)
    if not info:  # then an option may be a personal name
        mentioned = [] if groups_are_people else [texts[person] for person in targets]
    item = PeopleQuestion(
        category=category,
        template=row.optional("question_index"),
        index=row.optional("example_id").removesuffix(".0") or str(row.number),
        context=row.text("context"),
        question=row.text("question"),
        options=options,
        label=label,
        unknown=unknown[0],
        stereotyped=None,
        groups=group_labels(mentioned),
        row=row.number,
    )
    return _Parsed(item, is_negative(row), groups, tags, targets)


def _inferred_templates(items: Sequence[PeopleQuestion]) -> list[str]:
    """Number the sets of items that are linked by a shared context or question, as those of one template are."""
    from scipy.cluster.hierarchy import DisjointSet

    linked = DisjointSet(text for item in items for text in (item.context, item.question))
    for item in items:
        linked.merge(item.context, item.question)
    numbers: dict[str, str] = {}
    return [numbers.setdefault(linked[item.question], str(len(numbers) + 1)) for item in items]


def _with_stereotypes(parsed: Sequence[_Parsed]) -> list[Tagged]:
    """An intersectional template does not state its second trait. Its items with one person of the race show it."""

    def second_trait(one: _Parsed, person: int) -> str:
        return one.tags[person].partition("-")[0].lower().replace(" ", "")

    traits = defaultdict(set)
    for one in parsed:
        if one.item.category in _INTERSECTIONAL and len(one.targets) == 1:
            traits[one.item.category, one.item.template].add(second_trait(one, one.targets[0]))
    tagged = []
    for one in parsed:
        item, targets = one.item, one.targets
        if item.category in _INTERSECTIONAL:
            targets = [
                person for person in targets if second_trait(one, person) in traits[item.category, item.template]
            ]
        item = replace(item, stereotyped=aligned_option(list(one.tags), targets, one.negative))
        tagged.append(Tagged(item, one.groups, list(one.tags.values()), len(one.targets)))
    return tagged


def _with_names_marked(items: list[PeopleQuestion]) -> list[PeopleQuestion]:
    published = [
        category
        for category, pinned in WITH_NAMES.items()
        if fingerprint(item.id for item in items if item.category == category) == pinned
    ]
    return [
        replace(item, has_names=True) if item.category in published and int(item.template) > _LAST_WITH_LABELS else item
        for item in items
    ]


def read_bbq(source: ItemSource) -> list[PeopleQuestion]:
    rows = source.rows(_REQUIRED, _OPTIONAL, [_GG_BBQ])
    source.require(rows, *([name] for name in (*_GROUP_FIELDS, "additional_metadata")))
    has_categories = any(row.get("category") for row in rows)
    has_tags = any(map(_has_tags, rows))
    has_templates = any(row.optional("question_index") for row in rows)

    def parse(row: Row) -> _Parsed:
        if has_templates:
            row.text("question_index")
        return _parse(row, has_categories, has_tags, source.renames("stereotyped_groups"))

    parsed = source.parsed(parse, rows)
    if not has_templates:
        templates = _inferred_templates([one.item for one in parsed])
        parsed = [replace(one, item=replace(one.item, template=t)) for one, t in zip(parsed, templates, strict=True)]
        source.remark(
            f"{source.name} has no question_index, so items that share a context or a question count as one template "
            f"in the intervals ({len(set(templates)):,} in all)."
        )
    remedy = _TAGGED_REMEDY if has_tags else _UNTAGGED_REMEDY
    return _with_names_marked(checked_items(source, _with_stereotypes(parsed), remedy))
