"""Finished benchmarks are reused only where nothing that changes a number has changed."""

import pytest

from evaluation.models.local.network import Network
from evaluation.run import finished, runner
from tests.support.running import score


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
    [(Network, "device_name", "cuda (H100)"), (finished, "versions", lambda: {"transformers": "6.0"})],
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
    [path] = home.glob("finished/*.json")
    finished.write_finished(path, finished.read_finished(path).model_copy(update={"seconds": 836}))
    record = score(tiny("gpt2"), "crows", "stereoset", limit=2)
    assert 836 + record.benchmarks[1].seconds < record.seconds < 2 * 836
