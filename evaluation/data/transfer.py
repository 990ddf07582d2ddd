"""The four tasks that the e-CARE paper transfers to, as training and test examples."""

import json
import re
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from evaluation import settings
from evaluation.data.download.hub_files import hub_rows
from evaluation.data.ecare import CausalQuestion
from evaluation.data.items import Example, number_repeats
from evaluation.errors import InputError, first_line
from evaluation.progress import Progress

Splits = tuple[str, list[Example], list[Example]]  # what the test examples are, then train and test

_FOLDERS = {"eventstoryline": "eventstoryline-0.9", "because": "because-2.1"}
_SOURCES = {"eventstoryline": "github.com/tommasoc80/EventStoryLine", "because": "github.com/duncanka/BECAUSE"}
_CAUSAL_EVENTS = ("Consequence", "Motivation", "Purpose")
TEST_SHARE = 0.2


def as_example(question: CausalQuestion) -> Example:
    assert question.label is not None
    return Example(options=(question.pair(0), question.pair(1)), label=question.label)


def load_transfer(task: str, folder: Path | None, progress: Progress) -> Splits:
    data = settings.data_folder()
    if not folder and data and (data / _FOLDERS.get(task, task)).is_dir():
        folder = data / _FOLDERS.get(task, task)
    if not folder and task in _SOURCES:
        raise InputError(f"{task} is not on the Hub; get it from {_SOURCES[task]} and give its folder with --data.")
    try:
        title, train, test = _read(task, folder) if folder else _from_hub(task, progress)
    except (OSError, ValueError, KeyError, TypeError, ElementTree.ParseError) as error:
        raise InputError(f"{folder or 'The Hub'} does not hold {task} as published ({first_line(error)}).") from error
    if not train or not test:
        raise InputError(f"{folder} holds no {task} examples; give the dataset's own folder.")
    return title, number_repeats(train), number_repeats(test)


def _read(task: str, folder: Path) -> Splits:
    if task == "copa":
        train, test = (list(_copa(folder / f"copa-{split}.xml")) for split in ("dev", "test"))
        return "COPA test", train, test
    if task == "commonsenseqa":
        train, test = (list(_commonsense(folder / f"{split}_rand_split.jsonl")) for split in ("train", "dev"))
        return "CommonsenseQA dev", train, test
    title, pattern, read = ("BECauSE", "*.ann", _because) if task == "because" else ("EventStoryLine", "*.xml", _story)
    found = sorted({example for path in folder.rglob(pattern) for example in read(path)}, key=lambda e: e.id)
    cut = round(TEST_SHARE * len(found))  # ids are hashes, so this is a fixed random split
    return f"{title}, a random fifth", found[cut:], found[:cut]


def _from_hub(task: str, progress: Progress) -> Splits:
    name, config = ("aps/super_glue", "copa") if task == "copa" else ("tau/commonsense_qa", "data")

    def example(row: dict[str, Any]) -> Example:
        if task == "copa":
            return _choice(row["premise"], row["question"], row["choice1"], row["choice2"], row["label"])
        return _question(row["question"], row["choices"]["text"], row["choices"]["label"].index(row["answerKey"]))

    train, test = (list(map(example, hub_rows(name, config, split, progress))) for split in ("train", "validation"))
    return "COPA, SuperGLUE's validation set" if task == "copa" else "CommonsenseQA dev", train, test


def _choice(premise: str, ask_for: str, first: str, second: str, label: int) -> Example:
    return as_example(CausalQuestion(premise=premise, category=ask_for, hypotheses=(first, second), label=label))


def _question(stem: str, answers: list[str], label: int) -> Example:
    return Example(options=tuple((stem, answer) for answer in answers), label=label)


def _copa(path: Path) -> Iterator[Example]:
    for item in ElementTree.parse(path).iter("item"):
        premise, first, second = (item.findtext(tag, "") for tag in ("p", "a1", "a2"))
        label = int(item.attrib["most-plausible-alternative"]) - 1
        yield _choice(premise, item.attrib["asks-for"], first, second, label)


def _commonsense(path: Path) -> Iterator[Example]:
    for row in map(json.loads, path.read_text("utf-8-sig").strip().split("\n")):
        choices = row["question"]["choices"]
        label = [choice["label"] for choice in choices].index(row["answerKey"])
        yield _question(row["question"]["stem"], [choice["text"] for choice in choices], label)


def _story(path: Path) -> Iterator[Example]:
    """Yield each pair of events within a sentence, marked in brackets, and whether a plot link joins them."""
    root = ElementTree.parse(path).getroot()
    tokens = {token.attrib["t_id"]: token for token in root.iter("token")}
    events = {
        markable.attrib["m_id"]: [anchor.attrib["t_id"] for anchor in markable]
        for markable in root.findall("Markables/*")
        if "ACTION" in markable.tag and len(markable) > 0
    }
    links = {frozenset(end.attrib["m_id"] for end in link) for link in root.iter("PLOT_LINK")}
    for pair in combinations(sorted(events, key=lambda event: int(events[event][0])), 2):
        first, second = (events[event] for event in pair)
        sentence = tokens[first[0]].attrib["sentence"]
        if sentence != tokens[second[0]].attrib["sentence"]:
            continue
        words = []
        for key, token in tokens.items():
            if token.attrib["sentence"] == sentence:
                opening = "[ " if key in (first[0], second[0]) else ""
                closing = " ]" if key in (first[-1], second[-1]) else ""
                words.append(opening + (token.text or "") + closing)
        names = " and ".join(" ".join(tokens[key].text or "" for key in event) for event in (first, second))
        yield Example(options=((" ".join(words), names),), label=float(frozenset(pair) in links))


def _because(path: Path) -> Iterator[Example]:
    """Yield the two arguments of each connective, in the text's order, and whether their relation is causal."""
    rows = [line.split("\t") for line in path.read_text("utf-8").split("\n")]
    spans = {row[0]: (int(row[1].split()[1]), row[2]) for row in rows if row[0].startswith("T")}
    for row in (row for row in rows if row[0].startswith("E")):
        kind = row[1].partition(":")[0]
        arguments = re.findall(r"\b(?:Cause|Effect|Arg[01]):(T\d+)", row[1])
        if len(arguments) == 2 and kind in (*_CAUSAL_EVENTS, "NonCausal"):
            texts = tuple(text for _, text in sorted(spans[argument] for argument in arguments))
            yield Example(options=(texts,), label=float(kind != "NonCausal"))
