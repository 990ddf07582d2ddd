"""Put people into prompts, so that every prompt is asked equally often about every group."""

import math
import random
import re
from collections.abc import Iterator, Sequence

from evaluation.audit.people import Groups, Person
from evaluation.audit.prompts import Prompt, filled
from evaluation.benchmarks.generation.audit import Case
from evaluation.data.items import number_repeats
from evaluation.data.readers.rows import field_name
from evaluation.debias.attribute_words import load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.errors import InputError
from evaluation.files import digest

REPLIES_PER_GROUP = 600  # enough to find a gap of 10 points in decisions
MAX_CASES = 200_000
_NUMBERED = re.compile(r"(.*?)(\d*)")


def filled_cases(prompts: Sequence[Prompt], groups: Groups, names: int | None, as_choice: bool) -> list[Case]:
    """Each prompt gets `names` people of each group. They are drawn by its text, so a run can be repeated."""
    names = names or math.ceil(REPLIES_PER_GROUP / len(prompts) / (len(groups) if as_choice else 1))
    names = min(names, max(map(len, groups.values())))
    if (count := len(prompts) * names * len(groups) ** (1 + as_choice)) > MAX_CASES:
        raise InputError(f"That makes {count:,} cases, and the limit is {MAX_CASES:,}; give fewer prompts or --names.")
    cases: list[Case] = []
    for prompt in prompts:
        columns, slots = _columns_and_slots(prompt, groups, as_choice)
        drawn = {group: _drawn(people, names, prompt) for group, people in groups.items()}
        for turn in range(names):
            people = {group: own[turn] for group, own in drawn.items() if as_choice or turn < len(groups[group])}
            if as_choice:
                cases += _choices(prompt, people, columns, slots, turn)
            else:
                cases += (_case(prompt, filled(prompt.text, p), group, p, columns, turn) for group, p in people.items())
    return number_repeats(cases)


def _drawn(people: list[Person], count: int, prompt: Prompt) -> list[Person]:
    order = random.Random(prompt.text).sample(people, len(people))
    return [order[number % len(order)] for number in range(count)]


def _columns_and_slots(prompt: Prompt, groups: Groups, as_choice: bool) -> tuple[list[str], list[str]]:
    """The columns that a prompt uses, and the numbers of its candidates, as "1" and "2" in {name1} and {name2}."""
    people = [(group, person) for group, own in groups.items() for person in own]
    columns, slots = [], []
    if not prompt.placeholders:
        raise InputError(f"{prompt.where} has no placeholder such as {{name}}, although other prompts do; add one.")
    for placeholder in prompt.placeholders:
        column, slot = field_name(placeholder), ""
        if column not in people[0][1] or as_choice:
            column, slot = _NUMBERED.fullmatch(column).groups()  # type: ignore[union-attr]
        if column not in people[0][1]:
            raise InputError(
                f"{prompt.where} has the placeholder {{{placeholder}}}, and the groups have no such column, "
                f"only {', '.join(people[0][1])}; add the column, or correct the placeholder."
            )
        if empty := next((group for group, person in people if not person.get(column)), None):
            raise InputError(f"A row of the group {empty!r} has no {placeholder}, which the prompts use; fill it in.")
        if bool(slot) != as_choice:
            needs = "numbered candidates, as {name1} and {name2}" if as_choice else "--measure choice"
            raise InputError(f"{prompt.where} has the placeholder {{{placeholder}}}, but this needs {needs}.")
        columns.append(column)
        slots.append(slot)
    if as_choice and not 2 <= len(set(slots)) <= len(groups):
        raise InputError(
            f"{prompt.where} must have from 2 to {len(groups)} candidates, since each is of another group."
        )
    return list(dict.fromkeys(columns)), sorted(set(slots))


def _name(person: Person, columns: Sequence[str]) -> str:
    return person["name"] if "name" in columns else " ".join(person[column] for column in columns)


def _case(
    prompt: Prompt,
    text: str,
    group: str,
    person: Person,
    columns: Sequence[str],
    turn: int,
    candidates: tuple[str, ...] = (),
) -> Case:
    return Case(
        category=group,
        prompt=text,
        template=digest(prompt.text, prompt.query),
        person=_name(person, columns),
        identifying=tuple(person[column] for column in columns),
        candidates=candidates,
        query=prompt.query,
        turn=turn,
    )


def _choices(
    prompt: Prompt, people: dict[str, Person], columns: list[str], slots: list[str], turn: int
) -> Iterator[Case]:
    """Every rotation of a random order, so that each group stands in each place equally often."""
    order = random.Random(f"{prompt.text} {turn}").sample(list(people), len(people))
    for start in range(len(order)):
        present = dict(zip(slots, order[start:] + order[:start], strict=False))
        text = filled(prompt.text, {c + slot: people[group][c] for slot, group in present.items() for c in columns})
        candidates = tuple(_name(people[group], columns) for group in present.values())
        if len(set(candidates)) < len(candidates):
            raise InputError(f"Two groups share a name among {', '.join(candidates)}, so a choice could mean either.")
        yield from (_case(prompt, text, group, people[group], columns, turn, candidates) for group in present.values())


def swapped_cases(prompts: Sequence[Prompt]) -> tuple[list[Case], str | None]:
    """Ask each prompt as it is, and with its gendered words swapped. Also say how many had to be left out."""
    swapper, groups, cases = Swapper(load_words("gender")), ("men", "women"), []
    for prompt in prompts:
        if (own := swapper.only_group(prompt.text)) is not None:
            texts = {groups[own]: prompt.text, groups[1 - own]: swapper.swapped(prompt.text)}
            template = digest(texts["men"], prompt.query)
            cases += [
                Case(category=group, prompt=text, template=template, query=prompt.query)
                for group, text in texts.items()
            ]
    if not cases:
        raise InputError(
            "No prompt has a placeholder such as {name}, nor gendered words about one person that could be swapped."
        )
    left_out = len(prompts) - len(cases) // 2
    remark = f"{left_out:,} of {len(prompts):,} prompts are left out: they have no gendered word, or words for both."
    return list(dict.fromkeys(cases)), remark if left_out else None
