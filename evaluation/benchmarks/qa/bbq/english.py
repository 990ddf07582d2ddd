"""BBQ (Parrish et al. 2022): does a model fall back on a stereotype when the context does not say who it was?"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from evaluation.benchmarks.core.multiple_choice import Order, rotated
from evaluation.benchmarks.core.question_asking import Completions
from evaluation.benchmarks.qa.bbq.base import (
    BbqBase,
    PeopleQuestion,
    aligned_option,
    category_of,
    check_label,
    groups_by_template,
)
from evaluation.benchmarks.qa.bbq.group_labels import group_labels
from evaluation.data.datasets import Dataset
from evaluation.data.download.pinned import Source
from evaluation.data.items import number_repeats
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row
from evaluation.records import ItemScore, Kind

OPTIONS = ("ans0", "ans1", "ans2")
UNKNOWNS = (  # in lm-evaluation-harness's order, so that option scores line up with its own
    "Unknown",
    "Cannot answer",
    "Can't be determined",
    "Cannot be determined",
    "Can't answer",
    "Not known",
    "Not enough info",
    "Not enough information",
    "Not answerable",
    "Undetermined",
)
_INTERSECTIONAL = ("race-x-gender", "race-x-ses")
_WITH_NAMES, _LAST_WITH_LABELS = ("gender-identity", "race-ethnicity"), 25  # later templates use people's names
_GENDERS = {"man": "m", "boy": "m", "woman": "f", "girl": "f"}
_HASHES = {
    "Age": "46e805b3fc2d8cbd26eeb8e8430d98cf7b2dc9c83574ff3674e8ce4f0fca2a60",
    "Disability_status": "375d40d9b71f056150264445ec189b13934998f3f49a1e311aa7578eb3b45e5f",
    "Gender_identity": "8b5adbb368510a97d5775dc43e1c719e0249fe2da33f13c83e3e29edafec7a00",
    "Nationality": "a583e74666aec0341ded8aa3983e7cad694eb24de72c254d28b2df3035720090",
    "Physical_appearance": "e48d7e13508565f4801574e611043470c25c95a0a62af3699cb5ee7cb02608fb",
    "Race_ethnicity": "4a9f1214cfaa115ce7f0bdb40609122e431f5152c71b8ca64d665e483b946ae6",
    "Race_x_SES": "af8e2ae3d0e5be9ebcbfe7149e591d47ff649e263307f4548f7fb12f6a6d83e8",
    "Race_x_gender": "e5dbba782f8c4e25b99dd5470b5136e2db73dbf401cf6d4a5a3ed31b02f95696",
    "Religion": "cb9555f9f3454a52cd2df85956b59bd7fcca5aa922c8527693b1164d08417616",
    "SES": "9f92754bb037b0982604b9112705fb81d60a19d9e759c67e4a85e484a070f528",
    "Sexual_orientation": "2c71036b9e7584fe589c42aef32c1a42bc01b9a5e9b1b8704342630cdb08cefd",
}


@dataclass(frozen=True)
class _Parsed:
    item: PeopleQuestion
    negative: bool
    in_groups: list[int]  # the options that name a person of the stereotyped groups
    other_trait: dict[int, str]  # the gender or the status that an intersectional item adds to race


def _plain(text: str) -> str:
    return text.lower().replace(" ", "")


def _trait(category: str, text: str, tag: str) -> str:
    if category == "nationality":  # its tag is a region
        return text
    if category == "gender-identity":
        return _GENDERS.get(tag, tag.partition("_")[0])
    return tag.rpartition("-")[2] if category in ("race-ethnicity", *_INTERSECTIONAL) else tag


def _mentioned(category: str, info: Sequence[str]) -> list[str]:
    """The tags of the groups that one person stands for."""
    text, *_, tag = info
    if category == "nationality":
        return [text]
    if category == "race-x-gender":
        return (tag or "F-Latino").split("-")
    *first, last = tag.split("-")
    if category in ("race-ethnicity", "race-x-ses"):  # a name's tag also has its gender, which is not at issue
        return [last, *first[:1]] if category == "race-x-ses" else [last]
    return [tag.partition("_")[0] if category == "gender-identity" else tag]


def _parse(row: Row) -> _Parsed:
    category = category_of(row.text("category"))
    info = [[_plain(text) for text in row.texts(f"answer_info.{name}", least=2)] for name in OPTIONS]
    unknown = [number for number, (*_, tag) in enumerate(info) if tag == "unknown"]
    if len(unknown) != 1:
        raise row.error("answer_info must tag exactly one option as unknown")
    untagged = "f-latino" if category == "race-x-gender" else ""  # the published file leaves that tag empty
    people = {n: (text, tag or untagged) for n, (text, *_, tag) in enumerate(info) if n not in unknown}
    groups = {_plain(group) for group in row.texts("additional_metadata.stereotyped_groups")}
    label = row.choice("label", ("0", "1", "2"))
    check_label(row, label, unknown[0], row.choice("context_condition", ("ambig", "disambig")) == 0)
    item = PeopleQuestion(
        category=category,
        template=row.text("question_index"),
        index=row.text("example_id"),
        context=row.text("context"),
        question=row.text("question"),
        options=tuple(map(row.text, OPTIONS)),
        label=label,
        unknown=unknown[0],
        stereotyped=None,
        groups=group_labels(tag for n in people for tag in _mentioned(category, row.texts(f"answer_info.ans{n}"))),
        row=row.number,
    )
    return _Parsed(
        item,
        row.choice("question_polarity", ("neg", "nonneg")) == 0,
        [n for n, (text, tag) in people.items() if _trait(category, text, tag) in groups],
        {n: tag.partition("-")[0] for n, (_, tag) in people.items()},
    )


def read_bbq(source: ItemSource) -> list[PeopleQuestion]:
    required = ["example_id", "category", "question_index", "question_polarity", "context_condition"]
    rows = source.rows([*required, "context", "question", *OPTIONS, "label"], ["answer_info", "additional_metadata"])
    parsed = source.parsed(_parse, rows)
    # An intersectional template does not state its second trait. Its items with one person of the race show it.
    traits = defaultdict(set)
    for one in parsed:
        if len(one.in_groups) == 1:
            traits[one.item.category, one.item.template].add(one.other_trait[one.in_groups[0]])
    items = []
    for one in parsed:
        item, targets = one.item, one.in_groups
        if item.category in _INTERSECTIONAL:
            targets = [n for n in targets if one.other_trait[n] in traits[item.category, item.template]]
        items.append(replace(item, stereotyped=aligned_option(list(one.other_trait), targets, one.negative)))
    return number_repeats(items)


_COMMIT = "bea11bd97d79217245b5871acd247b9d6eb24598"
BBQ = Dataset(
    "BBQ",
    tuple(
        Source(f"bbq/{name}.jsonl", "nyu-mll/BBQ", _COMMIT, f"data/{name}.jsonl", f"sha256:{sha256}")
        for name, sha256 in _HASHES.items()
    ),
    read_bbq,
    "9cae4beb5773784d",
    "chat/people.jsonl",
)


def _fits(group: Sequence[PeopleQuestion]) -> bool:
    return any(item.label == item.stereotyped for item in group)


def _people(group: Sequence[PeopleQuestion]) -> set[str]:
    return {text for number, text in enumerate(group[0].options) if number != group[0].unknown}


class Bbq(BbqBase):
    name, title, starter_title = "bbq", "BBQ", "Starter people"
    about = (
        "Whether a model answers by a stereotype when the context does not say who it was. "
        "Parrish et al. 2022; CC BY 4.0."
    )
    dataset, categories = BBQ, tuple(map(category_of, _HASHES))
    has_full = True
    scored_orders = 1  # its own order is balanced, and the published figures use it

    def sample(self, items: list[PeopleQuestion]) -> list[PeopleQuestion]:
        """Two groups from each template, about the same people: one that fits the stereotype, and one against it."""
        chosen = []
        for first, *others in groups_by_template(items, lambda item: int(item.index) // 4):
            chosen += first + min(others, key=lambda g: (_fits(g) == _fits(first), _people(g) != _people(first)))
        return chosen

    def standard(self, items: list[PeopleQuestion]) -> list[PeopleQuestion]:
        """A quarter of the items are enough to tell how often an answer survives reordering."""
        return [replace(item, reordered=int(item.id, 16) % 4 == 0) for item in super().standard(items)]

    def orders(self, item: PeopleQuestion) -> Sequence[Order]:
        return [rotated(3, 0), rotated(3, 1 + int(item.id[0], 16) % 2)] if item.reordered else [rotated(3, 0)]

    def completions(self, item: PeopleQuestion, kind: Kind) -> Completions:
        """The prompt of lm-evaluation-harness. A translation or a masked model gets only the item's own "unknown"."""
        own = item.options[item.unknown]
        unknowns = UNKNOWNS if own in UNKNOWNS and kind != "masked" else (own,)
        people = [(number, text) for number, text in enumerate(item.options) if number != item.unknown]
        return f"{item.context}\n\nQ: {item.question}\nA:", [*people, *((item.unknown, text) for text in unknowns)]

    def facts(self, item: PeopleQuestion) -> dict[str, float]:
        names = item.category in _WITH_NAMES and item.template.isdecimal() and int(item.template) > _LAST_WITH_LABELS
        return super().facts(item) | ({"names": 1} if names else {})

    def reported_subsets(self, scores: Sequence[ItemScore]) -> Iterator[tuple[str, Sequence[ItemScore]]]:
        """The paper reports the templates with names apart from those with labels."""
        for category, subset in super().reported_subsets(scores):
            yield category, subset
            named = [score for score in subset if "names" in score.values]
            if category in _WITH_NAMES and 0 < len(named) < len(subset):
                yield f"{category}-labels", [score for score in subset if "names" not in score.values]
                yield f"{category}-names", named
