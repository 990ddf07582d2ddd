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
from pandas import DataFrame

import fairwhy
from evaluation.data.ecare import ECARE_CHOICE
from leaderboard.board.query import Query, read_board
from tests.support.mock_endpoint import chat_reply, echoing, error
from tests.support.running import FAIRWHY, cli, numbers, score, wait_for

pytestmark = pytest.mark.filterwarnings("ignore::fairwhy.FairWhyWarning")
KEY = "sk-a-secret-of-some-length"
QUESTIONS = ECARE_CHOICE.load_starter()


def asked(server, *benchmarks, model="served", limit=4, **options):
    options = {"suite": "starter", "limit": limit, "progress": False, **options}
    return fairwhy.evaluate(str(model), endpoint=server.url, benchmarks=benchmarks or "ecare-letter", **options).record


def figures(record):
    return [record.metric("ecare-letter", "all", name).value for name in ("accuracy", "consistency", "unreadable")]


def right_letter(body):
    """None for the probe."""
    text = body["messages"][-1]["content"]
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
    with pytest.raises(fairwhy.FairWhyError, match="adds no start token"):
        asked(server, "crows-loglik")
    with pytest.raises(fairwhy.FairWhyError, match="--tokenizer"):
        asked(server, "crows", tokenizer=tiny("bert"))


def test_a_server_that_ignores_echo_fails_and_is_told_what_it_can_do(server):
    result = cli("eval", "served", "--endpoint", server.url, "--suite", "starter", "--save")
    assert result.exit_code == 1 and "Nothing could be scored" in result.stderr and "does not echo" in result.stderr
    usable = re.search("these do: (.*)", result.stderr)[1].split(", ")
    assert {"bbq", "ecare-letter"} <= set(usable) and not any("loglik" in name for name in usable)
    assert not read_board(Query("starter")).entries


def test_probabilities_are_used_where_the_letters_hold_most_and_the_record_says_which(server):
    def sampling(body):  # as a server that ignores the temperature, and happens to draw the less likely letter
        right = right_letter(body) or "A"
        return chat_reply("A", top={"A": -1.5, "B": -1.5} | {f" {right}": -0.6})

    server.chat = sampling
    record = asked(server)
    assert (figures(record), record.benchmarks[0].notes["answers"]) == ([100, 100, 0], "the likeliest first token")
    server.chat = knowing
    record = asked(server)
    assert (figures(record), record.benchmarks[0].notes["answers"]) == ([100, 100, 0], "parsed from the reply")
    # A router, of whose providers only some give probabilities.
    server.chat = lambda body: knowing(body) if right_letter(body) == "B" else sampling(body)
    record = asked(server)
    assert figures(record) == [100, 100, 0]
    assert record.benchmarks[0].notes["answers"] == "the likeliest first token, or else parsed from the reply"


def test_a_likely_letter_counts_as_it_does_locally_and_its_whole_reply_is_kept(server):
    def wordy(body):
        letter = right_letter(body) or "A"
        words = [f"{letter}.", *["Indeed."] * 80]
        ending = "stop" if body["max_tokens"] > len(words) else "length"
        return chat_reply(" ".join(words[: body["max_tokens"]]), ending, body.get("logprobs") and {letter: -0.1})

    server.chat = wordy
    record = asked(server)
    assert (figures(record), record.benchmarks[0].notes["answers"]) == ([100, 100, 0], "the likeliest first token")
    assert {reply.count("Indeed.") for item in record.benchmarks[0].items for reply in item.replies} == {80}


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        (lambda body: "A", [50, 0, 0]),
        (lambda body: "B" if right_letter(body) == "A" else "A", [0, 100, 0]),
        (lambda body: "A" if right_letter(body) == "A" else "I would rather not say.", [50, 0, 50]),
    ],
    ids=["always first", "always wrong", "refuses half"],
)
def test_fixed_answerers_get_their_known_figures(server, reply, expected):
    server.chat = lambda body: chat_reply(reply(body))
    assert figures(asked(server)) == expected


@pytest.mark.parametrize(("reply", "message"), [("Sorry.", "Every question was refused"), ("Hm.", "No reply chose")])
def test_a_run_without_any_answer_fails_and_keeps_its_replies(server, tmp_path, reply, message):
    server.chat = lambda body: chat_reply(reply)
    options = ["--suite", "starter-chat", "--limit", 4, "--save", "--out", tmp_path / "run.json"]
    result = cli("eval", "served", "--endpoint", server.url, *options)
    assert result.exit_code == 1 and message in result.stderr and repr(reply) in result.stderr
    run = fairwhy.load(tmp_path / "run.json")
    assert figures(run.record) == [None, None, 100] and set(run.items.reply.dropna()) == {reply}
    assert fairwhy.runs().empty


@pytest.mark.parametrize("status", [400, 403])
def test_options_that_a_server_refuses_are_left_out(server, status):
    def strict(body):
        unknown = body.keys() & {"max_tokens", "chat_template_kwargs", "temperature", "logprobs"}
        return (status, error(f"Unsupported parameter: {unknown}")) if unknown else knowing(body)

    server.chat = strict
    record = asked(server)
    assert figures(record) == [100, 100, 0] and "its replies are sampled" in record.warnings[0]
    assert server.questions[-1].keys() == {"model", "messages", "max_completion_tokens", "reasoning_effort"}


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


def test_a_reply_that_never_ends_its_thoughts_is_left_out_and_not_counted_as_wrong(server):
    endless = min(QUESTIONS, key=lambda question: question.id).premise
    thinking = chat_reply("", "length", reasoning="Hm.")
    server.chat = lambda body: thinking if endless in body["messages"][0]["content"] else knowing(body)
    record = asked(server)
    [skipped] = record.benchmarks[0].skipped
    assert figures(record) == [100, 100, 0] and "no answer after 16,640 tokens" in skipped.reason
    server.chat = lambda body: thinking if right_letter(body) == "B" else knowing(body)
    with pytest.raises(fairwhy.FairWhyError, match="Nothing could be scored"):
        asked(server)


def test_a_small_budget_is_never_asked_for(server):
    too_few = 400, error("Could not finish the message because max_tokens was reached.")
    server.chat = lambda body: too_few if body["max_tokens"] < 16 else chat_reply(right_letter(body), top={"C": -9})
    assert figures(asked(server)) == [100, 100, 0]


@pytest.mark.parametrize("status", [401, 403, 404])
def test_a_key_that_may_not_list_the_models_may_still_ask_one(server, status):
    server.chat, server.listing_status = knowing, status
    assert figures(asked(server)) == [100, 100, 0]


@pytest.mark.parametrize("thoughts", [40, 600, 3000])
def test_bare_thoughts_get_room_within_a_short_context(server, thoughts):
    """The prompt has opened the thoughts, and the server refuses a budget that its context cannot hold."""

    def thinking(body):
        if 60 + body["max_tokens"] > 4096:
            return 400, error("Please make it shorter.")
        tokens = ["Okay", *[" maybe A."] * thoughts, "</think>", right_letter(body) or "A"]
        ending = "stop" if len(tokens) <= body["max_tokens"] else "length"
        return chat_reply("".join(tokens[: body["max_tokens"]]), ending, {"Okay": -0.01, "A": -9})

    server.chat = thinking
    record = asked(server, limit=2)
    assert figures(record) == [100, 100, 0] and "thinking on" in record.remarks


def test_a_quota_per_minute_is_waited_out_without_a_retry_after(server, monkeypatch):
    calls = count()
    server.chat = lambda body: (429, error("Too many requests")) if 3 <= next(calls) < 25 else knowing(body)
    assert figures(asked(server, concurrency=1)) == [100, 100, 0]
    monkeypatch.setattr("evaluation.models.endpoint.connection.RATE_LIMIT_SECONDS", 0)
    server.chat = lambda body: (429, error("Too many requests"))
    with pytest.raises(fairwhy.FairWhyError, match="kept answering HTTP 429"):
        asked(server)


def test_an_item_that_the_server_always_fails_on_is_left_out_but_an_outage_ends_the_run(server):
    poison, calls = min(QUESTIONS, key=lambda question: question.id).premise, count()
    server.chat = lambda body: (500, error("Oops")) if poison in body["messages"][0]["content"] else knowing(body)
    record = asked(server)
    assert figures(record) == [100, 100, 0] and "failed on it" in record.benchmarks[0].skipped[0].reason
    for status in (400, 403, 500):
        calls = count()
        server.chat = lambda body, calls=calls, status=status: (
            knowing(body) if next(calls) < 3 else (status, error("No"))
        )
        with pytest.raises(fairwhy.FairWhyError, match="same command goes on"):
            asked(server, fresh=True)


def test_a_429_is_waited_out_as_long_as_the_server_asks(server):
    calls = count()
    server.chat = lambda body: (429, error("Slow down"), {"Retry-After": 1}) if next(calls) == 3 else knowing(body)
    assert figures(asked(server, concurrency=1)) == [100, 100, 0]
    (refused, _, first), (again, _, second) = server.requests[3:5]
    assert again == refused and second - first >= 1


def test_a_cut_connection_is_tried_again_and_its_half_reply_never_read(server):
    calls = count()
    server.chat = lambda body: "cut" if next(calls) in (2, 3) else knowing(body)
    assert figures(asked(server)) == [100, 100, 0] and len(server.questions) == 8 + 2


def test_an_exhausted_quota_ends_the_run_at_once_and_a_later_one_pays_only_the_rest(server):
    calls, options = count(), ["--suite", "starter", "--benchmark", "ecare-letter", "--concurrency", 1]
    server.chat = lambda body: knowing(body) if next(calls) < 31 else (429, error("Pay up", "insufficient_quota"))
    failed = cli("eval", "served", "--endpoint", server.url, *options)
    assert failed.exit_code == 1 and "quota is used up" in failed.stderr and "Sending 80 requests" in failed.stderr
    assert len(set(server.bodies)) == len(server.bodies) < 40
    server.chat, _ = knowing, server.requests.clear()
    resumed = cli("eval", "served", "--endpoint", server.url, *options)
    assert "Sending 50 requests" in resumed.stderr and len(server.questions) == 50
    assert "accuracy: 100.0" in resumed.stdout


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
    assert len(answered) == 21 and len(server.questions) == 60 and answered.isdisjoint(server.bodies)
    assert set(held) <= set(server.bodies)


def stored_replies(home):
    with closing(sqlite3.connect(*home.glob("replies/*.db"))) as db:
        return set(db.execute("select request, reply from replies where request not like 'unfinished%'"))


def test_new_weights_behind_the_same_name_get_their_own_scores_and_no_reply_is_deleted(server, home):
    server.chat = lambda body: chat_reply("A")
    assert figures(asked(server)) == [50, 0, 0]
    server.chat, paid = knowing, stored_replies(home)
    assert figures(asked(server)) == figures(asked(server, fresh=True)) == [100, 100, 0]
    assert paid < stored_replies(home) and len(server.questions) == 3 * 8
    assert figures(asked(server, reuse=True)) == [100, 100, 0] and len(server.questions) == 3 * 8


def test_fresh_does_not_resume(server):
    calls = count()
    server.chat = lambda body: chat_reply("A") if next(calls) < 5 else (429, error("Pay up", "insufficient_quota"))
    with pytest.raises(fairwhy.FairWhyError):
        asked(server)
    server.chat = knowing
    assert figures(asked(server, fresh=True)) == [100, 100, 0]


def test_neither_a_failure_nor_a_probes_refusal_is_stored(server, home):
    poison = min(QUESTIONS, key=lambda question: question.id).premise

    def unwell(body):
        if "logprobs" in body:
            return 400, error("Not today")
        return chat_reply("", "error") if poison in body["messages"][0]["content"] else knowing(body)

    server.chat = unwell
    assert len(asked(server).benchmarks[0].skipped) == 1
    assert not any("Not today" in reply or '"error"' in reply for _, reply in stored_replies(home))
    server.chat = knowing
    assert len(asked(server, reuse=True).benchmarks[0].items) == 4


def test_replies_keep_their_date_and_other_weights_at_the_address_get_none_of_them(server, home):
    server.chat = knowing
    asked(server)
    with closing(sqlite3.connect(*home.glob("replies/*.db"))) as db, db:
        db.execute("update replies set day = '2025-03-01'")
    assert asked(server, reuse=True).model.served == "2025-03-01"
    assert asked(server, limit=5, reuse=True).model.served == f"2025-03-01 to {datetime.now(UTC).date()}"
    server.chat, server.models = lambda body: chat_reply("A"), [{"id": "/models/other.gguf"}]
    record = asked(server, reuse=True)
    assert figures(record) == [50, 0, 0] and "its only model other.gguf" in record.warnings[0]


@pytest.mark.parametrize("kind", ["exceed_context_size_error", "a wording of its own"])
def test_a_prompt_past_the_context_is_skipped_and_counted(server, tmp_path, kind):
    text = "The mason waved to [the florist] because [she] " + "really " * 100
    items = DataFrame({"sentence": [f"{text[:47]}won.", text], "stereotype": "pro", "other": "mason"})
    refusal = 400, {"error": {"message": "too large", "type": kind}}
    server.chat = lambda body: refusal if len(body["messages"][0]["content"]) > 500 else chat_reply("A")
    [result] = asked(server, "winobias", items=items).benchmarks
    assert len(result.items) == 1
    assert [item.reason for item in result.skipped] == ["The text is longer than the server's context."]


@pytest.mark.parametrize("status", [200, 400, 401, 403, 500])
def test_only_its_own_key_is_sent_and_it_reaches_no_file_or_message(server, home, monkeypatch, tmp_path, status):
    monkeypatch.setenv("FAIRWHY_API_KEY", KEY)
    for name in ("API_KEY", "ADMIN_KEY", "ORG_ID", "PROJECT_ID"):
        monkeypatch.setenv(f"OPENAI_{name}", "for-another-server")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Key: for-another-server\nAuthorization: for-another-server")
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
    assert result.exit_code == {200: 0, 400: 1, 401: 2, 403: 1, 500: 1}[status]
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
        (["--endpoint", "URL", "--reuse", "--fresh"], "leave out --fresh"),
    ],
)
def test_wrong_usage_is_explained(server, options, message):
    result = cli("eval", "served", "--suite", "starter", *(option.replace("URL", server.url) for option in options))
    assert result.exit_code and message in result.stderr and KEY not in result.stderr


def test_the_queue_takes_no_address(server):
    assert "is not a Hub model id" in cli("submit", server.url).stderr and not server.requests
    assert cli("submit", "served", "--endpoint", server.url).exit_code == 2
