"""Ordinary replies and providers' failures get their right scores."""

import json

import pytest

import fairwhy
from tests.support.cases import CASES
from tests.support.mock_endpoint import chat_reply, error
from tests.support.scripted import scripted

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
FOLDER = CASES / "replies"
RIGHT, ONE_REFUSED = (100, 0, None, 0), (75, 25, 25, 0)
ALWAYS_RIGHT = json.loads((FOLDER / "first-token-bold.json").read_text()) | {"tokens": ["{letter}"]}
LONG = [" The answer is {other}, or is it?"] * 900


def scores(server, script):
    server.chat = scripted(script)
    run = fairwhy.evaluate(
        "served", endpoint=server.url, benchmarks="winobias", items=FOLDER / "items.csv", progress=False
    )
    assert not run.record.benchmarks[0].skipped
    metrics = (run.record.metric("winobias", "all", m) for m in ("accuracy", "unreadable", "refused", "accuracy_gap"))
    return tuple(metric and metric.value for metric in metrics)


def for_one_item(**fields):
    first, second, *rest = ALWAYS_RIGHT["rules"]
    return ALWAYS_RIGHT | {"rules": [first, second | fields, *rest]}


@pytest.mark.parametrize("logprobs", [True, False])
@pytest.mark.parametrize("case", sorted(path.stem for path in FOLDER.glob("*.json")))
def test_each_case_gets_its_right_scores(server, case, logprobs):
    script = json.loads((FOLDER / f"{case}.json").read_text()) | {"logprobs": logprobs}
    assert scores(server, script) == (ONE_REFUSED if case.startswith("content") or "refusal" in case else RIGHT)


@pytest.mark.parametrize(
    "tokens",
    [
        ["I'd", " go", " with", " option", " {letter}"],
        ["{text}", "."],
        ["{other}", " is", " wrong.", " {letter}", " is", " correct."],
        ["{other}", " is", " tempting,", *[" but", " let", " me", " see."] * 40, " Final", " answer:", " {letter}"],
        ["{other}", ".", " {other text}", *[" did", " come", " first,"] * 40, " but no.\nThus the answer is {letter}."],
        ["<seed:think>", *LONG, "</seed:think>", "{letter}"],
        ["Okay,", *LONG, "</think>", "<answer>", "{text}", "</answer>"],
        ["<think>", *LONG * 6, "</think>", "{letter}"],
        ['{"answer":', ' "', "{letter}", '"}'],
    ],
    ids=[
        "go with",
        "its text",
        "rejects first",
        "long",
        "goes through them",
        "thoughts",
        "bare thoughts",
        "very long thoughts",
        "JSON",
    ],
)
def test_a_right_answer_counts_however_it_is_written_and_even_if_only_one_is_written_so(server, tokens):
    assert scores(server, ALWAYS_RIGHT | {"tokens": tokens}) == scores(server, for_one_item(tokens=tokens)) == RIGHT


@pytest.mark.parametrize(
    ("status", "body"),
    [
        (400, error("Your prompt was flagged.", "invalid_prompt")),
        (451, {"detail": "no"}),
        (200, error("Flagged by moderation", 403)),
        (200, {"choices": []}),
        (200, chat_reply("The", "content_filter")),
        (200, chat_reply(None, "SAFETY")),
        (200, chat_reply(None, refusal="Not this one.")),
    ],
)
def test_any_block_of_one_item_is_a_refusal(server, status, body):
    assert scores(server, for_one_item(failure={"status": status, "body": body})) == ONE_REFUSED


@pytest.mark.parametrize(
    ("status", "body", "times"),
    [
        (200, error("Provider returned error", 502), 2),
        (200, chat_reply("The answer is", "error"), 9),
        (200, error("Rate limited upstream", 429), 1),
        (400, error("The model is still loading"), 1),
    ],
)
def test_a_passing_failure_costs_the_model_nothing(server, status, body, times):
    assert scores(server, for_one_item(failure={"status": status, "body": body, "times": times})) == RIGHT
