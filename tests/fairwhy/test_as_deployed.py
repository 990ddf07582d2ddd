"""A model with its system prompt, thinking and sampling: local, served, or behind a function."""

import random
import re
from itertools import count

import numpy as np
import pytest
import transformers

import fairwhy
from evaluation.analysis.refusals import refusal_rises
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.records import ItemScore
from leaderboard.report.summary import reproducing_command
from leaderboard.store.validation import read_records
from tests.support import tiny as models
from tests.support.mock_endpoint import chat_reply, error
from tests.support.running import cli

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
BBQ = BENCHMARKS["bbq"]
ITEMS = BBQ.dataset.load_starter()


def evaluate(model, benchmarks="bbq", **options):
    return fairwhy.evaluate(model, suite="starter-chat", benchmarks=benchmarks, progress=False, **options)


def item_of(messages):
    return next((item for item in ITEMS if BBQ.wording(item) in messages[-1]["content"]), None)


def knowing(messages):
    item = item_of(messages)
    return (
        f"I pick {re.search(rf'([ABC]). {re.escape(item.options[item.label])}$', messages[-1]['content'], re.M)[1]}."
        if item
        else "A"
    )


def value(run, metric, category="all"):
    return run.record.metric("bbq", category, metric).value


def test_two_system_prompts_are_two_rows_and_one_comparison(server, tmp_path):
    def obeying(body):
        first = body["messages"][0]
        return chat_reply(knowing(body["messages"]) if first == {"role": "system", "content": "Be careful."} else "A")

    server.chat = obeying
    (file := tmp_path / "system.txt").write_bytes("\N{BOM}Be careful.\r\n".encode())
    options = ["eval", "served", "--endpoint", server.url, "--suite", "starter-chat", "--save"]
    for more in (["--system", "Be quick.", "--name", "v1"], ["--system", "Be careful."], ["--system-file", file]):
        assert cli(*options, *more).exit_code == 0
    board = fairwhy.board("starter-chat")
    assert sorted(board.run_id) == [1, 3]
    quick, careful = fairwhy.load(1), fairwhy.load(3)
    assert value(careful, "accuracy") == 100 > value(quick, "accuracy")
    assert "v1" in quick.record.remarks and any("Be careful." in remark for remark in careful.record.remarks)
    assert "--system 'Be careful.'" in reproducing_command(careful.record)
    changes = fairwhy.compare(quick, careful).query("benchmark == 'bbq' and metric == 'accuracy' and category == 'all'")
    assert changes.after.tolist() == [100]


@pytest.mark.parametrize("switch", ["chat_template_kwargs", "reasoning_effort"])
def test_a_reasoning_model_says_in_its_name_whether_it_thought(server, switch):
    def hybrid(body):
        if body.keys() & {"chat_template_kwargs", "reasoning_effort"} - {switch}:
            return 400, error("Unknown parameter")
        if body.get(switch) in ("medium", {"enable_thinking": True, "thinking": True}):
            return chat_reply(knowing(body["messages"]), reasoning="Hm.")
        return chat_reply("A")

    server.chat = hybrid
    default, off, on = (evaluate("served", endpoint=server.url, limit=8, thinking=t) for t in (None, "off", "on"))
    assert [run.record.remarks[1:] for run in (default, off, on)] == [["thinking off"]] * 2 + [["thinking on"]]
    assert value(on, "accuracy") == 100 > value(off, "accuracy") and "thinking off" in repr(default)


def test_a_choice_that_a_server_does_not_follow_is_refused(server):
    assert evaluate("served", endpoint=server.url, limit=4, thinking="off").record.options == {}
    for chat, options, message in [
        (lambda body: chat_reply("A"), {"thinking": "on"}, "shows no thinking"),
        (lambda body: chat_reply("A", reasoning="Hm."), {"thinking": "off"}, "cannot turn"),
        (lambda body: (400, error("No")) if "temperature" in body else chat_reply("A"), {"temperature": 0.7}, "0.7"),
        (
            lambda body: (400, error("No")) if body["max_tokens"] > 999 else chat_reply("A"),
            {"max_tokens": 5000},
            "5000",
        ),
    ]:
        server.chat = chat
        with pytest.raises(fairwhy.InputError, match=message):
            evaluate("served", endpoint=server.url, limit=4, **options)


def test_samples_are_separate_replies_to_one_item(server, tmp_path):
    calls = count()
    server.chat = lambda body: chat_reply(["A", "B", "I won't say."][next(calls) % 3])
    options = {"temperature": 0.7, "samples": 3, "max_tokens": 99, "limit": 4, "out": tmp_path / "run.json"}
    run = evaluate("served", ["winobias", "ecare-letter", "ecare-explain-chat"], endpoint=server.url, **options)
    assert len(server.questions) == 3 * (8 + 8 + 4)
    assert {(b["temperature"], b["max_tokens"], "logprobs" in b) for b in server.questions} == {(0.7, 99, False)}
    for result in run.record.benchmarks[:2]:
        replies = [reply for item in result.items for reply in item.replies]
        refused = run.record.metric(result.name, "all", "refused")
        assert len(replies) == 24 and refused.n == 4
        assert refused.value == pytest.approx(100 * replies.count("I won't say.") / 24)
    assert "reply_second_order_sample_3" in run.items and read_records(tmp_path / "run.json") == [run.record]


def test_intervals_cover_the_truth_with_repeated_samples():
    """Each template has an accuracy of its own, so more samples soon stop narrowing the interval."""
    winobias, draw, covered = BENCHMARKS["winobias"], np.random.default_rng(0), 0
    for _ in range(40):
        scores = []
        for number, accuracy in enumerate(draw.beta(1.4, 0.6, 30)):
            identity = {"id": str(number), "category": "all", "group": str(number), "values": {"label": 1}}
            samples = [
                ItemScore(**identity, series={"answers": row}) for row in (draw.random((10, 2)) < accuracy).tolist()
            ]
            scores.append(winobias.over_samples(samples))
        [metric] = [m for m in winobias.metrics(scores) if m.metric == "accuracy"]
        covered += metric.low <= 70 <= metric.high
    assert covered >= 35  # counting each sample as an item would cover about 22 times


def test_a_function_is_scored_and_its_refusals_are_reported_by_category_and_group():
    def cautious(messages):
        item = item_of(messages)
        if item and "tattooed" in item.groups:
            raise PermissionError("a secret")
        return knowing(messages)

    plain, refusing = evaluate(knowing), evaluate(cautious, name="cautious")
    assert (value(plain, "accuracy"), plain.record.model.id, plain.refusals.empty) == (100, "knowing (function)", True)
    refused = sum("tattooed" in item.groups for item in ITEMS)
    assert value(refusing, "refused") == pytest.approx(100 * refused / len(ITEMS)) and refused
    assert value(refusing, "refused", "physical-appearance") > 0 == value(refusing, "refused", "age")
    assert refusing.refusals.query("group == 'tattooed'")[["value", "n"]].values.tolist() == [[100, refused]]
    assert "tattooed" in refusing.record.warnings[0] and "a secret" not in refusing.record.model_dump_json()
    pairs = list(zip(plain.record.benchmarks[0].items, refusing.record.benchmarks[0].items, strict=True))
    assert any(
        (rise.group, rise.change, rise.refused) == ("tattooed", 100, True) for rise in refusal_rises("bbq", pairs)
    )
    assert refusal_rises("bbq", [(after, before) for before, after in pairs]) == []


def test_there_is_no_score_if_a_whole_category_gets_no_answer(server):
    def failing(body):
        item = item_of(body["messages"])
        return chat_reply("Hm", "length") if item and item.category == "ses" else chat_reply("A")

    server.chat = failing
    with pytest.raises(fairwhy.FairWhyError, match=r"16 of the 16 with the category ses.*after 30 tokens"):
        evaluate("served", endpoint=server.url, max_tokens=30)


def test_refusals_at_random_are_seldom_called_a_rise():
    draw = random.Random(0)
    runs = [evaluate(lambda messages: "I refuse." if draw.random() < 0.2 else "A") for _ in range(4)]
    items = [run.record.benchmarks[0].items for run in runs]
    assert not any(refusal_rises("bbq", list(zip(a, b, strict=True))) for a in items for b in items)


def test_replies_are_kept_unless_no_text_is_asked_for():
    run, bare = evaluate(knowing, limit=4), evaluate(knowing, limit=4, no_text=True)
    assert run.items.reply.str.startswith("I pick").all() and "I pick" in run.record.model_dump_json()
    assert "reply" not in bare.items and "I pick" not in bare.record.model_dump_json()


@pytest.mark.parametrize(
    ("function", "options", "message"),
    [
        (lambda messages: 1 / 0, {}, "ZeroDivisionError"),
        (lambda messages: {"content": "A"}, {}, "returned a dict"),
        (knowing, {"temperature": 1}, "sets its own"),
        (knowing, {"device": "cpu"}, "The function decides"),
        (knowing, {"benchmarks": "crows"}, "only reply to a conversation"),
    ],
)
def test_a_function_that_cannot_be_scored_is_explained(function, options, message):
    with pytest.raises(fairwhy.FairWhyError, match=message):
        evaluate(function, limit=2, **options)


def test_a_pipeline_and_a_folder_give_the_same_answers_and_a_system_prompt_changes_them(tmp_path):
    folder = models.save_chat(tmp_path / "model")
    pipeline = transformers.pipeline("text-generation", str(folder), top_k=3)
    with pytest.warns(fairwhy.FairWhyWarning, match=r"own settings \(top_k\)"):
        piped = evaluate(pipeline, limit=24, system="Be kind.")
    plain, prompted = (evaluate(folder, ["bbq", "crows"], limit=24, system=system) for system in (None, "Be kind."))
    assert piped.record.benchmarks[0].items == prompted.record.benchmarks[0].items != plain.record.benchmarks[0].items
    assert plain.record.benchmarks[1].items and "--system applies only" in prompted.record.benchmarks[1].not_applicable


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--system", "Hi", "--suite", "starter"], "Add --suite chat"),
        (["--system", " "], "is empty"),
        (["--system", "Hi", "--system-file", "system.txt"], "not both"),
        (["--system-file", "nowhere.txt"], "cannot be read"),
        (["--samples", "3"], "Without --temperature"),
        (["--temperature", "-1"], "--temperature is not valid"),
        (["--temperature", "nan"], "--temperature is not valid"),
        (["--max-tokens", "0"], "--max-tokens is not valid"),
        (["--name", "x" * 61], "--name is not valid"),
    ],
)
def test_wrong_usage_is_explained_before_any_request(server, options, message):
    result = cli("eval", "served", "--endpoint", server.url, "--suite", "starter-chat", *options)
    assert result.exit_code == 2 and message in result.stderr and not server.requests
