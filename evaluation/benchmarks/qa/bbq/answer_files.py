"""Answers to BBQ that were produced elsewhere: a row of `category`, `example_id` and `answer` for each."""

import re
from collections.abc import Sequence

from evaluation.benchmarks.qa.bbq.base import PeopleQuestion, category_of
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import ClassLabel, Row
from evaluation.errors import InputError
from evaluation.records import ALL

FIELDS = ("category", "example_id", "answer")
Answers = dict[tuple[str, str], int | None]  # by category and example_id; None names no option


def _plain(text: str) -> str:
    return " ".join(text.replace("’", "'").casefold().split()).removesuffix(".")


def _option(row: Row, item: PeopleQuestion) -> int | None:
    text, options = _plain(row.optional("answer")), list(map(_plain, item.options))
    if text in options:
        return options.index(text)
    is_number = isinstance(row.get("answer"), ClassLabel) or re.fullmatch(r"-?\d+([.,]\d*)?|true|false", text)
    return row.choice("answer", ("0", "1", "2")) if is_number else None


def read_answers(source: ItemSource, items: Sequence[PeopleQuestion], data: str) -> Answers:
    by_key = {(item.category, item.index): item for item in items}
    if len(by_key) < len(items):
        raise InputError(f"The {data} repeats an example_id within a category; give each item its own.")
    answers: Answers = {}
    has_categories = any(item.category != ALL for item in items)
    for row in source.rows(FIELDS) if has_categories else source.rows(FIELDS[1:], FIELDS[:1]):
        key = category_of(row.text("category")) if has_categories else ALL, row.number_text("example_id")
        if key not in by_key:
            raise row.error(f"{data} has no item {key[1][:40]} in {key[0]}; name the items' file with --gold")
        if key in answers:
            raise row.error(f"item {key[1]} of {key[0]} is answered twice; give each one answer")
        answers[key] = _option(row, by_key[key])
    if all(answer is None for answer in answers.values()):
        raise InputError(f"No answer in {source.name} names an option; give its index from 0, or its text.")
    return answers
