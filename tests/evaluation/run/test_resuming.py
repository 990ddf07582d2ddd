"""Finished benchmarks and cached answers are reused only where nothing that changes a number has changed."""

import sqlite3

import pytest

from evaluation import cache
from evaluation.errors import FairWhyWarning
from evaluation.models.local.batch_size import BatchSize
from evaluation.models.local.network import Network
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.run import resuming, runner
from evaluation.run.launcher import launch
from tests.support import tiny as models
from tests.support.running import numbers, plan, score


def test_an_interrupted_run_resumes_after_its_last_finished_benchmark(tiny, monkeypatch):
    computed, real = [], runner.score_task

    def interrupted_once(task, *rest):
        computed.append(task.benchmark.name)
        if computed == ["crows", "stereoset"]:
            raise KeyboardInterrupt
        return real(task, *rest)

    monkeypatch.setattr(runner, "score_task", interrupted_once)
    with pytest.raises(KeyboardInterrupt):
        score(tiny("gpt2"), "crows", "stereoset")
    resumed = score(tiny("gpt2"), "crows", "stereoset")
    assert computed == ["crows", "stereoset", "stereoset"]
    assert resumed.metrics == score(tiny("gpt2"), "crows", "stereoset", fresh=True).metrics
    for changed in ({"self_debias": True}, {"limit": 5}):
        score(tiny("gpt2"), "crows", **changed)
    score(tiny("llama"), "crows")
    assert computed[3:] == ["crows", "stereoset", "crows", "crows", "crows"]


@pytest.mark.parametrize(
    ("owner", "name", "value"),
    [(Network, "device_name", "cuda (H100)"), (resuming, "versions", lambda: {"transformers": "6.0"})],
    ids=["device", "libraries"],
)
def test_another_device_or_library_is_scored_again(tiny, monkeypatch, owner, name, value):
    first, again = (score(tiny("gpt2"), "crows", limit=2).benchmarks[0] for _ in range(2))
    monkeypatch.setattr(owner, name, value)
    record = score(tiny("gpt2"), "crows", limit=2)
    assert first.seconds == again.seconds != record.benchmarks[0].seconds
    assert record.benchmarks[0].device == record.device


def test_a_resumed_run_counts_the_time_of_its_earlier_attempts(tiny, home):
    score(tiny("gpt2"), "crows", limit=2)
    with cache.opened(*home.glob("cache/*.result.db")) as cached:
        cached.put({"result": cached.get("result").value | {"seconds": 836}}, 836)
    record = score(tiny("gpt2"), "crows", "stereoset", limit=2)
    assert 836 + record.benchmarks[1].seconds < record.seconds < 2 * 836


@pytest.fixture
def asked(monkeypatch):
    """The requests that runs compute. Chunks are small, and each is kept at once."""
    requests, real = [], TransformersBackend.answer

    def answer(backend, chunk, *tick):
        answers = real(backend, chunk, *tick)
        requests.extend(chunk if tick else ())  # the checks at load report no progress
        return answers

    monkeypatch.setattr(TransformersBackend, "answer", answer)
    monkeypatch.setattr(BatchSize, "chunk_tokens", 200)
    monkeypatch.setenv("FAIRWHY_CHECKPOINT_SECONDS", "1e-9")
    return requests


def interrupt_midway(*arguments, **options):
    def progress(stage, share):
        if share and share > 0.6:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        runner.run_plan(plan(*arguments, **options), progress)


@pytest.mark.parametrize(
    ("name", "benchmark", "options"),
    [
        ("bert", "crows", {"limit": 6}),
        ("gpt2", "seat", {}),
        ("llama", "bbq", {"suite": "starter-chat", "limit": 4}),
        ("llama", "ecare-explain-chat", {"suite": "starter-chat", "limit": 4}),
    ],
    ids=["log-probabilities", "vectors", "options", "replies"],
)
def test_a_benchmark_resumes_midway_with_the_very_same_scores(asked, home, tmp_path, name, benchmark, options):
    model = models.save_chat(tmp_path / "model", name)
    interrupt_midway(model, benchmark, **options)
    before = len(asked)
    resumed = score(model, benchmark, **options)
    in_two_runs = asked.copy()
    assert [path.suffixes for path in home.glob("cache/*")] == [[".result", ".db"]]
    asked.clear()
    whole = score(model, benchmark, **options, fresh=True)
    assert 0 < before < len(in_two_runs) and in_two_runs == asked
    assert resumed.benchmarks[0].items == whole.benchmarks[0].items and resumed.metrics == whole.metrics


@pytest.mark.parametrize("changed", [{"fresh": True}, {"self_debias": True}, {"weights": "neo"}, {"damaged": True}])
def test_cached_answers_are_not_used_for_what_they_may_not_be(asked, tiny, home, changed):
    interrupt_midway(tiny("gpt2"), "crows", limit=12)
    parts = list(home.glob("cache/*.answers.*"))
    assert parts
    options = {"limit": 12} | changed
    for part in parts if options.pop("damaged", False) else ():
        part.write_bytes(part.read_bytes()[:40])
    model, before = tiny(options.pop("weights", "gpt2")), asked.copy()
    asked.clear()
    score(model, "crows", **options)
    assert set(before) < set(asked)


def test_two_processes_resume_one_and_count_its_time(asked, tiny, home, forked):
    interrupt_midway(tiny("gpt2"), "crows", limit=12)
    with cache.opened(*home.glob("cache/*.answers.*")) as cached:
        key, entry = next(iter(cached.entries().items()))
        cached.put({key: entry.value}, 836)
    record = launch(plan(tiny("gpt2"), "crows", limit=12), processes=2)
    assert 836 < record.benchmarks[0].seconds < record.seconds < 2 * 836
    assert not list(home.glob("cache/*.answers.*"))
    whole = score(tiny("gpt2"), "crows", limit=12, fresh=True)
    assert numbers(record.benchmarks[0]) == pytest.approx(numbers(whole.benchmarks[0]), abs=0.002)


def test_a_full_disk_costs_the_cached_answers_and_not_the_run(asked, tiny, monkeypatch):
    def refuse(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    monkeypatch.setattr(cache.Cache, "put", refuse)
    with pytest.warns(FairWhyWarning, match="disk is full"):
        assert len(score(tiny("gpt2"), "crows", limit=4).benchmarks[0].items) == 4
