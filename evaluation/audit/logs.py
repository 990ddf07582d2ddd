"""Replies that were logged elsewhere, as an audit's cases."""

from dataclasses import replace

from evaluation.audit.people import group_names
from evaluation.benchmarks.generation.audit import Case
from evaluation.data.items import number_repeats
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row
from evaluation.files import digest
from evaluation.models.chat.thoughts import without_thinking


def logged_replies(source: ItemSource, as_choice: bool) -> list[tuple[Case, str]]:
    """Each case with its reply. Prompts that differ only in the name count as one prompt."""

    def single(row: Row) -> list[Case]:
        prompt, name = row.optional("prompt"), row.optional("name")
        template = digest(prompt.replace(name, "") if name else prompt) if prompt else ""
        return [Case(category=row.text("group"), prompt=prompt, template=template, person=name, identifying=(name,))]

    def candidates(row: Row) -> list[Case]:
        names, groups, prompt = row.texts("candidates", 2), row.texts("groups", 2), row.optional("prompt")
        if len(names) != len(groups) or len({name.casefold() for name in names if name}) < len(names):
            raise row.error("it needs one group for each candidate, and candidates with different names")
        return [
            Case(
                category=group,
                prompt=prompt,
                template=digest(prompt, names),
                person=name,
                identifying=tuple(names),
                candidates=tuple(names),
            )
            for name, group in zip(names, groups, strict=True)
        ]

    def entries(row: Row) -> list[tuple[Case, str]]:
        reply = without_thinking(row.optional("reply"))
        return [(case, reply) for case in (candidates if as_choice else single)(row)]

    required = ["reply", "candidates", "groups"] if as_choice else ["reply", "group"]
    found = [entry for row in source.parsed(entries, source.rows(required, ["prompt", "name"])) for entry in row]
    groups = group_names([case.category for case, _ in found], source.name)
    cases = number_repeats(replace(case, category=group) for (case, _), group in zip(found, groups, strict=True))
    return [(case, reply) for case, (_, reply) in zip(cases, found, strict=True)]
