"""The worker with child processes and a mock Hub."""

import multiprocessing
import subprocess
import threading
from dataclasses import replace
from types import SimpleNamespace

import psutil
import pytest
import torch

from leaderboard.store.runs import load_run
from submissions import queue
from submissions.jobs import get_job
from submissions.limits import Limits
from submissions.worker import Worker, child_environment, for_the_public
from tests.support import tiny as models
from tests.support.running import FAIRWHY, wait_for

LIMITS = Limits(retry_seconds=0.001)
pytestmark = pytest.mark.usefixtures("forked")


@pytest.fixture
def job(hub, tiny):
    hub.publish("me/model", tiny("bert"))
    return queue.submit("me/model", "starter").job


def scoring_children():
    return [psutil.Process(child.pid) for child in multiprocessing.active_children()]


@pytest.fixture
def slow_children(monkeypatch):
    """They never get their order, so a test cannot lose a race with a job that finishes."""
    monkeypatch.setattr("evaluation.run.launcher.pickle", SimpleNamespace(dump=lambda order, file: None))


def test_the_pinned_commit_is_scored_and_a_readme_change_reuses_it(hub, tiny, job):
    hub.publish("me/model", tiny("gpt2"))
    first = load_run(Worker().run_once().run_id)
    assert (first.model.revision, first.model.kind) == (job.revision, "masked")
    commit = hub.publish("me/model", tiny("bert"), **{"README.md": b"New words."})
    queue.submit("me/model", "starter")
    second = load_run(Worker().run_once().run_id)
    assert second.model.revision == commit and second.benchmarks == first.benchmarks  # timings too


def test_a_killed_workers_child_dies_and_its_job_resumes(job, home, monkeypatch):
    monkeypatch.setenv("FAIRWHY_LEASE_SECONDS", "2")
    with subprocess.Popen([FAIRWHY, "worker"]) as worker:
        wait_for(lambda: list(home.glob("cache/*.result.db")))
        [child] = psutil.Process(worker.pid).children()
        worker.kill()
    wait_for(lambda: not child.is_running() or child.status() == psutil.STATUS_ZOMBIE, 10)
    kept = {path: path.stat().st_mtime_ns for path in home.glob("cache/*.result.db")}
    assert len(kept) < 6 and get_job(job.id).state == "running"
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


def test_the_child_is_offline_and_inherits_no_secret(monkeypatch):
    for name in ("HF_TOKEN", "AWS_SECRET_ACCESS_KEY", "FAIRWHY_SUBMISSION_KEY", "SLURM_JWT", "OMP_NUM_THREADS"):
        monkeypatch.setenv(name, "7")
    environment = child_environment()
    assert [name for name, value in environment.items() if value == "7"] == ["OMP_NUM_THREADS"]
    assert environment["HF_HUB_OFFLINE"] == "1"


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
