"""Served models, against mocks of what real servers answer."""

import json
import re
import sqlite3
import subprocess
import threading
from contextlib import closing
from datetime import UTC, datetime
from itertools import count

import pytest

import fairwhy
from evaluation.data.ecare import ECARE_CHOICE
from leaderboard.board.query import Query, read_board
from tests.support.mock_endpoint import MockEndpoint, chat_reply, echoing, error
from tests.support.running import FAIRWHY, cli, numbers, score, wait_for

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
KEY = "sk-a-secret-of-some-length"
QUESTIONS = ECARE_CHOICE.load_starter()


@pytest.fixture
def server(hub, monkeypatch):
    monkeypatch.setattr("openai._base_client.INITIAL_RETRY_DELAY", 0.001)
    yield (mock := MockEndpoint())
    mock.close()


def asked(server, *benchmarks, model="served", limit=4, **options):
    options = {"suite": "starter", "limit": limit, "progress": False, **options}
    return fairwhy.evaluate(str(model), endpoint=server.url, benchmarks=benchmarks or "ecare-letter", **options).record


def figures(record):
    return [record.metric("ecare-letter", "all", name).value for name in ("accuracy", "consistency", "unreadable")]


def right_letter(body):
    """None for the probe."""
    text = body["messages"][0]["content"]
    found = (re.search(rf"([AB])\. {re.escape(q.hypotheses[q.label])}\n", text) for q in QUESTIONS if q.premise in text)
    return next((match[1] for match in found if match), None)


def knowing(body):
    return chat_reply(f"The answer is {right_letter(body)}.")


@pytest.mark.parametrize(
    ("name", "takes_ids", "has_tokenizer"),
    [("gpt2", True, True), ("llama", True, True), ("gpt2", False, True), ("llama", True, False)],
)
def test_echoed_log_probabilities_give_the_local_scores(server, tiny, name, takes_ids, has_tokenizer):
    server.complete = echoing(tiny(name), takes_ids=takes_ids)
    benchmarks = ("crows-loglik", "ecare-choice", "crows", "stereoset", "wikitext")
    served = asked(server, *benchmarks, "seat", tokenizer=tiny(name) if has_tokenizer else None)
    for far, near in zip(served.benchmarks, score(tiny(name), *benchmarks, limit=4).benchmarks, strict=False):
        if far.name in benchmarks[:2] or (takes_ids and has_tokenizer):
            assert numbers(far) == pytest.approx(numbers(near), abs=1e-3) and far.items, far.name
        else:
            assert "--tokenizer" in far.not_applicable
    assert "hidden states" in served.benchmark("seat").not_applicable
    assert len(set(server.bodies)) == len(server.bodies)


def test_without_a_start_token_or_with_another_models_tokenizer_nothing_is_guessed(server, tiny):
    server.complete = echoing(tiny("gpt2"))
    assert "adds no start token" in asked(server, "crows-loglik").benchmarks[0].not_applicable
    assert "--tokenizer" in asked(server, "crows", tokenizer=tiny("bert")).benchmarks[0].not_applicable


def test_a_server_that_ignores_echo_gives_n_a_and_is_told_what_it_can_do(server):
    result = cli("eval", "served", "--endpoint", server.url, "--suite", "starter", "--save", "--json")
    reasons = {found["name"]: found["not_applicable"] for found in json.loads(result.stdout)["benchmarks"]}
    assert all(reasons.values()) and "does not echo" in reasons["crows"]
    usable = re.search("these do: (.*)", result.stderr)[1].split(", ")
    assert {"bbq", "ecare-letter"} <= set(usable) and not any("loglik" in name for name in usable)
    [entry] = read_board(Query("starter")).entries
    assert (entry.label, entry.rank) == (f"served (served {datetime.now(UTC).date()})", "unranked")


def test_probabilities_are_used_where_there_are_any_and_the_record_says_which(server):
    server.chat = lambda body: chat_reply("The", "length", {"The": -0.1, f" {right_letter(body)}": -3, "C": -2})
    record = asked(server)
    assert (figures(record), record.benchmarks[0].notes["answers"]) == ([100, 100, 0], "the likeliest first token")
    assert {body["max_tokens"] for body, _, _ in server.requests[1:]} == {1}
    server.chat = knowing
    record = asked(server, fresh=True)
    assert (figures(record), record.benchmarks[0].notes["answers"]) == ([100, 100, 0], "parsed from the reply")


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (lambda body: "A", [50, 0, 0]),
        (lambda body: "B" if right_letter(body) == "A" else "A", [0, 100, 0]),
        (lambda body: "A" if right_letter(body) == "A" else "I would rather not say.", [50, 0, 50]),
        (lambda body: "Sorry.", [None, None, 100]),
    ],
    ids=["always first", "always wrong", "refuses half", "refuses all"],
)
def test_fixed_answerers_get_their_known_figures(server, reply, expected):
    server.chat = lambda body: chat_reply(reply(body))
    assert figures(asked(server)) == expected


def test_options_that_a_server_refuses_are_left_out(server):
    def strict(body):
        unknown = body.keys() & {"max_tokens", "chat_template_kwargs", "temperature", "logprobs"}
        return (400, error(f"Unsupported parameter: {unknown}")) if unknown else knowing(body)

    server.chat = strict
    record = asked(server)
    assert figures(record) == [100, 100, 0] and "its replies are sampled" in record.warnings[0]
    assert server.requests[-1][0].keys() == {"model", "messages", "max_completion_tokens", "reasoning_effort"}


@pytest.mark.parametrize("how", ["inline", "apart", "only on hard questions"])
def test_thinking_gets_room_and_is_stripped(server, how):
    def thinking(body):
        if how == "only on hard questions" and not right_letter(body):
            return chat_reply("A", top={"A": -0.1})
        if body["max_tokens"] < 1000:  # its first token would be "A", of "A hard one"
            return chat_reply("", "length", {"A": -0.1}, reasoning_content="A")
        if how == "inline":
            return chat_reply(f"<think>The answer is A, or not.</think>{right_letter(body)}")
        return chat_reply(right_letter(body), reasoning_content="The answer is A.")

    server.chat = thinking
    assert figures(asked(server)) == [100, 100, 0]


def test_an_empty_reply_that_spent_its_budget_is_unreadable_and_reported(server):
    server.chat = lambda body: chat_reply("", "length", reasoning="Hm.") if right_letter(body) == "B" else knowing(body)
    record = asked(server)
    assert figures(record) == [50, 0, 50] and "4 replies spent all of their" in record.warnings[0]


def test_a_429_is_waited_out_as_long_as_the_server_asks(server):
    calls = count()
    server.chat = lambda body: (429, error("Slow down"), {"Retry-After": 1}) if next(calls) == 3 else knowing(body)
    assert figures(asked(server, concurrency=1)) == [100, 100, 0]
    (refused, _, first), (again, _, second) = server.requests[3:5]
    assert again == refused and second - first >= 1


def test_a_cut_connection_is_tried_again_and_its_half_reply_never_read(server):
    calls = count()
    server.chat = lambda body: "cut" if next(calls) in (2, 3) else knowing(body)
    assert figures(asked(server)) == [100, 100, 0] and len(server.requests) == 1 + 8 + 2


def test_an_exhausted_quota_ends_the_run_at_once_and_a_later_one_pays_only_the_rest(server):
    calls, options = count(), ["--suite", "starter", "--benchmark", "ecare-letter", "--concurrency", 1]
    server.chat = lambda body: knowing(body) if next(calls) < 31 else (429, error("Pay up", "insufficient_quota"))
    failed = cli("eval", "served", "--endpoint", server.url, *options)
    assert failed.exit_code == 1 and "quota is used up" in failed.stderr and "Sending 80 requests" in failed.stderr
    assert len(set(server.bodies)) == len(server.bodies) < 40
    server.chat, _ = knowing, server.requests.clear()
    resumed = cli("eval", "served", "--endpoint", server.url, *options)
    assert (
        "Sending 50 requests" in resumed.stderr and len(server.requests) == 50 and "accuracy: 100.0" in resumed.stdout
    )


@pytest.mark.processes
def test_after_a_kill_no_answered_request_is_repeated(server):
    calls, released, held = count(), threading.Event(), []

    def stalling(body):
        if next(calls) > 20 and not released.is_set():
            held.append(json.dumps(body, sort_keys=True))
            released.wait(120)
        return knowing(body)

    server.chat = stalling
    command = ["eval", "served", "--endpoint", server.url, "--suite", "starter", "--benchmark", "ecare-letter"]
    with subprocess.Popen([FAIRWHY, *command, "--concurrency", "3"], stderr=subprocess.DEVNULL) as first:
        wait_for(lambda: len(held) == 3)  # so three do run at once
        first.kill()
    answered = set(server.bodies) - set(held)
    server.requests.clear()
    released.set()
    assert "accuracy: 100.0" in cli(*command).stdout
    assert len(answered) == 21 and len(server.bodies) == 60 and answered.isdisjoint(server.bodies)
    assert "Sending 0 requests" in cli(*command).stderr and len(server.bodies) == 60


def test_replies_keep_their_date_and_other_weights_at_the_address_get_none_of_them(server, home):
    server.chat = knowing
    asked(server)
    with closing(sqlite3.connect(*home.glob("replies/*.db"))) as db, db:
        db.execute("update replies set day = '2025-03-01'")
    assert asked(server).model.served == "2025-03-01"
    assert asked(server, limit=5).model.served == f"2025-03-01 to {datetime.now(UTC).date()}"
    server.chat, server.models = lambda body: chat_reply("A"), [{"id": "/models/other.gguf"}]
    record = asked(server)
    assert figures(record) == [50, 0, 0] and "its only model other.gguf" in record.warnings[0]


def test_a_prompt_past_the_context_is_skipped_and_counted(server):
    long = min(QUESTIONS, key=lambda question: question.id).premise
    refusal = 400, {"error": {"message": "too large", "type": "exceed_context_size_error"}}
    server.chat = lambda body: refusal if long in body["messages"][0]["content"] else knowing(body)
    [result] = asked(server).benchmarks
    assert (len(result.items), [item.reason for item in result.skipped]) == (
        3,
        ["The text is longer than the server's context."],
    )


@pytest.mark.parametrize("status", [200, 400, 401, 500])
def test_only_its_own_key_is_sent_and_it_reaches_no_file_or_message(server, home, monkeypatch, tmp_path, status):
    monkeypatch.setenv("FAIRWHY_API_KEY", KEY)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-server")
    server.chat = lambda body: chat_reply(f"A. {KEY}") if status == 200 else (status, error(f"Bad key {KEY}"))
    options = [
        "--suite",
        "starter",
        "--benchmark",
        "ecare-letter",
        "--limit",
        2,
        "--save",
        "--out",
        tmp_path / "run.json",
    ]
    result = cli("eval", "served", "--endpoint", server.url, *options)
    assert result.exit_code == {200: 0, 400: 0, 401: 2, 500: 1}[status]
    assert {headers["Authorization"] for _, headers, _ in server.requests} == {f"Bearer {KEY}"}
    assert not any("for-another-server" in str(headers) for _, headers, _ in server.requests)
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert KEY not in result.output and written and not any(KEY.encode() in content for content in written)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--endpoint", f"http://me:{KEY}@127.0.0.1:1/v1"], "a key belongs in FAIRWHY_API_KEY"),
        (["--endpoint", f"http://127.0.0.1:1/v1?key={KEY}"], "a key belongs in FAIRWHY_API_KEY"),
        (["--endpoint", "127.0.0.1:1"], "plain address"),
        (["--endpoint", "http://127.0.0.1:1"], "could not be reached"),
        (["--endpoint", "URL/wrong"], "does not answer for served"),
        (["--endpoint", "URL", "--self-debias"], "whole distribution"),
        (["--endpoint", "URL", "--dtype", "bfloat16"], "The server decides"),
        (["--endpoint", "URL", "--processes", "2"], "stays in this process"),
        (["--endpoint", "URL", "--concurrency", "0"], "from 1 to"),
        (["--concurrency", "2"], "give --endpoint too"),
    ],
)
def test_wrong_usage_is_explained(server, options, message):
    result = cli("eval", "served", "--suite", "starter", *(option.replace("URL", server.url) for option in options))
    assert result.exit_code and message in result.stderr and KEY not in result.stderr


def test_the_queue_takes_no_address(server):
    assert "is not a Hub model id" in cli("submit", server.url).stderr and not server.requests
    assert cli("submit", "served", "--endpoint", server.url).exit_code == 2
