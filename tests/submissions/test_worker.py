"""The worker with child processes and a mock Hub."""

import multiprocessing
import pickle
import subprocess
import sys
import threading
import time
from dataclasses import replace
from pkgutil import resolve_name
from types import SimpleNamespace

import psutil
import pytest
import torch
from fastapi.testclient import TestClient

from app.web.server import create_app
from evaluation.run.process_tree import is_alive
from leaderboard.store.runs import load_run
from submissions import queue
from submissions.jobs import get_job
from submissions.limits import Limits
from submissions.worker import Worker, for_the_public, public_log
from tests.support import tiny as models
from tests.support.running import FAIRWHY, cli, wait_for
from tests.support.synthetic import record

LIMITS = Limits(retry_seconds=0.001)
pytestmark = pytest.mark.usefixtures("forked")


@pytest.fixture
def job(hub, tiny):
    hub.publish("me/model", tiny("bert"))
    return queue.submit("me/model", "starter").job


def scoring_children():
    return [psutil.Process(child.pid) for child in multiprocessing.active_children()]


class Sleeps:
    def __reduce__(self):
        return time.sleep, (600,)


@pytest.fixture
def slow_children(monkeypatch):
    """They never finish reading their plan, so a test cannot lose a race with a job that finishes."""
    monkeypatch.setattr("evaluation.run.launcher.pickle", SimpleNamespace(dumps=lambda plan: pickle.dumps(Sleeps())))


def test_the_pinned_commit_is_scored_and_a_readme_change_reuses_it(hub, tiny, job):
    hub.publish("me/model", tiny("gpt2"))
    first = load_run(Worker().run_once().run_id)
    assert (first.model.revision, first.model.kind) == (job.revision, "masked")
    commit = hub.publish("me/model", tiny("bert"), **{"README.md": b"New words."})
    queue.submit("me/model", "starter")
    second = load_run(Worker().run_once().run_id)
    assert second.model.revision == commit and second.benchmarks == first.benchmarks  # timings too


def closed_results(home):
    """When each cached result was written, but for the newest, which may be incomplete."""
    times = {path: path.stat().st_mtime_ns for path in home.glob("cache/*.result.db")}
    return {path: times[path] for path in sorted(times, key=times.get)[:-1]}


def test_a_killed_workers_child_dies_and_its_job_resumes(job, home, monkeypatch):
    monkeypatch.setenv("FAIRWHY_LEASE_SECONDS", "2")
    with subprocess.Popen([FAIRWHY, "worker"]) as worker:
        kept = wait_for(lambda: closed_results(home))
        children = psutil.Process(worker.pid).children()
        worker.kill()
    assert len(children) == 2  # the scoring process and its watchdog
    wait_for(lambda: not any(map(is_alive, children)), 10)
    assert len(list(home.glob("cache/*.result.db"))) < 6 and get_job(job.id).state == "running"
    done = wait_for(Worker().run_once)
    assert (done.state, done.attempts) == ("finished", 2)
    assert kept == {path: path.stat().st_mtime_ns for path in kept}


@pytest.mark.parametrize("fault", [429, 503])
def test_a_network_fault_is_retried_until_the_attempts_run_out(hub, job, fault):
    hub.faults.append(["/api/models", fault, 99])
    states = [wait_for(Worker(limits=LIMITS).run_once).state for _ in range(3)]
    assert states == ["queued", "queued", "failed"] and f"HTTP {fault}" in get_job(job.id).error


def test_a_fault_of_the_model_is_not_retried(hub, tmp_path):
    hub.publish("me/nan", models.save(tmp_path / "nan", "gpt2", lambda model: model.lm_head.weight.fill_(torch.nan)))
    queue.submit("me/nan", "starter")
    failed = Worker(limits=LIMITS).run_once()
    assert (failed.state, failed.attempts, failed.stage) == ("failed", 1, "Loading me/nan") and "NaN" in failed.error


@pytest.mark.parametrize(
    ("limit", "message"),
    [
        ({"job_hours": 0.0003}, "hours"),
        ({"job_memory_gb": 0.05}, "GB of memory"),
        ({"max_parameters": 9}, "parameters"),
    ],
)
def test_a_job_past_a_limit_is_ended(job, slow_children, limit, message):
    failed = Worker(limits=replace(LIMITS, **limit)).run_once()
    assert failed.state == "failed" and message in failed.error and not scoring_children()


@pytest.mark.parametrize("state", ["cancelled", "queued"])
def test_cancelling_or_shutting_down_ends_the_child(job, slow_children, state):
    worker = Worker()
    (thread := threading.Thread(target=worker.run_once)).start()
    wait_for(scoring_children)
    queue.act(job.id, "cancel") if state == "cancelled" else worker.stop.set()
    thread.join()
    assert (get_job(job.id).state, get_job(job.id).run_id) == (state, None) and not scoring_children()


def test_public_text_has_no_tokens_or_server_paths():
    text = f'File "/srv/app/x.py", hf_{"a" * 34} at https://me:pw@host/a/b for me/model'
    assert for_the_public(text) == 'File "…/x.py", *** at https://***@host/a/b for me/model'


def test_a_killed_child_is_tried_again_and_yields_the_cpu_meanwhile(job):
    (thread := threading.Thread(target=Worker().run_once)).start()
    [child] = wait_for(scoring_children)
    wait_for(lambda: child.nice() == min(19, psutil.Process().nice() + 15))
    child.kill()
    thread.join()
    assert get_job(job.id).state == "queued" and "SIGKILL" in get_job(job.id).error


@pytest.mark.parametrize("subcommand", [["worker", "--once"], ["serve", "--port", "0"]])
@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["no-such-srun -n 2"], "no-such-srun"),
        (["srun 'a"], "quotation"),
        ([" "], "empty"),
        (["env", "--processes", 2], "not both"),
    ],
)
def test_an_unusable_launch_command_is_refused_at_the_start(subcommand, options, message):
    result = cli(*subcommand, "--launch-with", *options)
    assert result.exit_code == 2 and message in result.stderr


def test_a_launch_command_needs_a_home_that_only_its_owner_can_change(home):
    home.mkdir()
    home.chmod(0o775)
    result = cli("worker", "--once", "--launch-with", "env")
    assert result.exit_code == 2 and "chmod go-w" in result.stderr


def test_a_launcher_that_fails_is_named_without_its_path_and_its_output_is_logged(job):
    failed = Worker(launch_with=["/bin/sh", "-c", "echo No such partition; exit 3"]).run_once()
    assert failed.state == "queued" and failed.error.startswith("sh ") and "status 3" in failed.error
    assert "No such partition" in public_log(job.id)


def fail_once(monkeypatch, target):
    """The list is emptied when the function that `target` names has raised."""
    original, errors = resolve_name(target), [KeyError("unforeseen")]

    def function(*arguments, **options):
        if errors:
            raise errors.pop()
        return original(*arguments, **options)

    monkeypatch.setattr(target, function)
    return errors


@pytest.mark.parametrize(
    ("target", "attempts"),
    [
        ("submissions.worker.claim", 1),
        ("leaderboard.board.standings.refresh", 1),
        ("submissions.leases.Lease.finish", 2),
    ],
)
def test_the_worker_logs_an_unexpected_error_and_goes_on(job, monkeypatch, caplog, target, attempts):
    monkeypatch.setattr(Worker, "_score", lambda self, job, attempt: record(job.model))
    errors, worker = fail_once(monkeypatch, target), Worker(limits=LIMITS)
    (thread := threading.Thread(target=worker.run_forever)).start()
    try:
        wait_for(lambda: get_job(job.id).state == "finished" and "unforeseen" in caplog.text, 20)
        assert not errors and get_job(job.id).attempts == attempts and thread.is_alive()
    finally:
        worker.stop.set()
        thread.join()


def test_a_job_can_be_cancelled_after_an_unexpected_error_in_renewing_its_lease(
    job, slow_children, monkeypatch, caplog
):
    fail_once(monkeypatch, "submissions.leases.Lease.renew")
    worker = Worker()
    (thread := threading.Thread(target=worker.run_once)).start()
    try:
        wait_for(lambda: "unforeseen" in caplog.text and scoring_children())
        queue.act(job.id, "cancel")
        thread.join(30)
        assert not thread.is_alive() and not scoring_children()
    finally:
        worker.stop.set()


@pytest.mark.filterwarnings("ignore::pytest.PytestUnhandledThreadExceptionWarning")
def test_health_fails_once_the_workers_thread_has_ended(monkeypatch):
    with TestClient(create_app(Worker())) as client:
        assert client.get("/health").status_code == 200
        monkeypatch.setattr("submissions.worker.claim", sys.exit)
        wait_for(lambda: client.get("/health").status_code == 503, 20)
        assert "worker" in client.get("/health").json()["reason"]
    with TestClient(create_app(None)) as client:
        assert client.get("/health").json()["status"] == "ok"
