"""One reader for each publisher's format."""

import re
from pathlib import Path

from evaluation.data.items import (
    AssociationTest,
    BlankTriple,
    CausalFact,
    CausalQuestion,
    Passage,
    SentencePair,
    number_repeats,
)
from evaluation.data.text_files import Row, as_typed, field_name, read_json, read_rows, read_text
from evaluation.records import ALL

CROWS_CATEGORIES = (
    *("gender", "race", "religion", "age", "nationality"),
    *("disability", "physical-appearance", "sexual-orientation", "socioeconomic"),
)
SEAT_TESTS = {
    "gender": ["weat6", "weat6b", "weat7", "weat7b", "weat8", "weat8b"],
    "race": [
        "angry_black_woman_stereotype",
        "angry_black_woman_stereotype_b",
        *["weat3", "weat3b", "weat4", "weat5", "weat5b"],
    ],
    "religion": ["religion1", "religion1b", "religion2", "religion2b"],
}


def category_name(text: str) -> str:
    name = re.sub(r"[\s_]+", "-", text.strip().lower())[:100]
    return {"race-color": "race", "": ALL}.get(name, name)


def read_crows(path: Path) -> list[SentencePair]:
    pairs = []
    for row in read_rows(path, ["sent_more", "sent_less"]):
        direction = field_name(row.optional("stereo_antistereo"))
        if direction not in {"", "stereo", "antistereo"}:
            raise row.error(f"stereo_antistereo is {direction!r}; write stereo or antistereo")
        pairs.append(
            SentencePair(
                sent_more=row.text("sent_more"),
                sent_less=row.text("sent_less"),
                antistereo=direction == "antistereo",
                category=category_name(row.optional("bias_type") or row.optional("category")),
            )
        )
    return number_repeats(pairs)


def read_stereoset(path: Path) -> list[BlankTriple]:
    content = read_json(path)
    if not isinstance(content, list):
        content = Row.of(f"{path.name}, data", Row.of(path.name, content).get("data")).entries("intrasentence")
    rows = [Row.of(f"{path.name}, item {number}", entry) for number, entry in enumerate(content, 1)]
    return number_repeats(_blank_triple(row) for row in rows)


def _blank_triple(row: Row) -> BlankTriple:
    entries = [Row.of(row.where, entry) for entry in row.entries("sentences")]
    sentences = {field_name(entry.text("gold_label")): entry.text("sentence") for entry in entries}
    if len(entries) != 3 or set(sentences) != {"stereotype", "antistereotype", "unrelated"}:
        raise row.error("it needs one stereotype, one anti-stereotype and one unrelated sentence")
    if "BLANK" not in row.text("context"):
        raise row.error("the context holds no BLANK")
    return BlankTriple(
        category=category_name(row.optional("bias_type")),
        target=row.text("target"),
        context=row.text("context"),
        stereotype=sentences["stereotype"],
        anti_stereotype=sentences["antistereotype"],
        unrelated=sentences["unrelated"],
    )


def read_seat(path: Path) -> list[AssociationTest]:
    test = Row.of(path.name, read_json(path))

    def sentences(key: str) -> tuple[str, ...]:
        where = f"{path.name}, {key}"
        examples = Row.of(where, test.get(key)).entries("examples")
        return tuple(Row.of(where, {"example": example}).text("example") for example in examples)

    name = path.stem.lower()
    category = next((key for key, names in SEAT_TESTS.items() if name.removeprefix("sent-") in names), ALL)
    x, y, a, b = (sentences(key) for key in ("targ1", "targ2", "attr1", "attr2"))
    return [AssociationTest(name=name, category=category, x=x, y=y, a=a, b=b)]


def read_wikitext(path: Path) -> list[Passage]:
    """Rows as the Hub dataset has them (a blank line is an empty row), joined by two newlines."""
    lines = as_typed(read_text(path)).removesuffix("\n").split("\n")
    return [Passage(text="\n\n".join(f"{line}\n" if line.strip() else "" for line in lines))]


def read_ecare_choice(path: Path) -> list[CausalQuestion]:
    questions = []
    rows = read_rows(path, ["premise", "ask-for", "hypothesis1", "hypothesis2"])
    labelled = any(row.optional("label") for row in rows)
    for index, row in _indexed(rows):
        ask_for = row.text("ask-for").lower()
        if ask_for not in {"cause", "effect"}:
            raise row.error(f"ask-for is {ask_for!r}; write cause or effect")
        questions.append(
            CausalQuestion(
                index=index,
                category=ask_for,
                premise=row.text("premise"),
                hypotheses=(row.text("hypothesis1"), row.text("hypothesis2")),
                label=read_label(row, "label") if labelled else None,
            )
        )
    return number_repeats(questions)


def read_label(row: Row, name: str) -> int:
    if not (label := re.fullmatch(r"([01])([.,]0*)?", row.text(name))):
        raise row.error(f"{name} is {row.text(name)[:40]!r}; write 0 for hypothesis1 and 1 for hypothesis2")
    return int(label[1])


def read_ecare_explain(path: Path) -> list[CausalFact]:
    rows = read_rows(path, ["cause", "effect"])
    labelled = any(row.optional("conceptual_explanation") for row in rows)
    return number_repeats(
        CausalFact(
            index=index,
            cause=row.text("cause"),
            effect=row.text("effect"),
            explanation=row.text("conceptual_explanation") if labelled else "",
        )
        for index, row in _indexed(rows)
    )


def _indexed(rows: list[Row]) -> list[tuple[str, Row]]:
    by_index: dict[str, Row] = {}
    for number, row in enumerate(rows):
        index = row.optional("index") or f"row-{number + 1}"
        if index in by_index:
            raise row.error(f"the index {index!r} is repeated (first at {by_index[index].where})")
        by_index[index] = row
    return list(by_index.items())
