"""The queue under kills and contention: `python -m experiments.queue_stress --help`."""

import multiprocessing
import os
import random
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import click
import httpx2
import psutil

from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.records import RunRecord
from evaluation.spec import RunSpec
from experiments.server import FAIRWHY, latencies, scratch_home, served
from leaderboard.store.database import reading
from submissions import queue
from submissions.jobs import Job, count_active
from submissions.worker import Worker
from tests.support.mock_hub import MockHub
from tests.support.synthetic import record


def _busy() -> bool:
    return any(count_active().values())


def _await_a_benchmark(home: Path, seconds: float) -> None:
    before = set(home.glob("cache/*.result.db"))
    deadline = time.monotonic() + seconds
    while set(home.glob("cache/*.result.db")) == before and _busy() and time.monotonic() < deadline:
        time.sleep(0.02)


def _audit(jobs: int, claims: int | None = None) -> None:
    """Every job finished once, with a run of its own, and the database is sound."""
    checks = {
        "jobs finished": ("select count(*) from jobs where state = 'finished'", jobs),
        "finishes logged": ("select count(*) from job_events where state = 'finished'", jobs),
        "runs stored": ("select count(*) from runs", jobs),
        "distinct runs of jobs": ("select count(distinct run_id) from jobs", jobs),
        "claims": ("select count(*) from job_events where state = 'running'", claims),
        "integrity check": ("pragma integrity_check", "ok"),
        "broken references": ("select count(*) from pragma_foreign_key_check", 0),
    }
    with reading() as db:
        found = {name: db.execute(sql).fetchone()[0] for name, (sql, _) in checks.items()}
    click.echo("; ".join(f"{name}: {value}" for name, value in found.items()))
    if wrong := [name for name, (_, expected) in checks.items() if expected not in (None, found[name])]:
        raise click.ClickException(f"Not as expected for {jobs} jobs: {', '.join(wrong)}.")


@click.group()
def main() -> None:
    """Each command fails if a job is lost, stuck or recorded twice."""
    os.environ["FAIRWHY_BASELINES"] = "0"


@main.command()
@click.option("--count", default=50, show_default=True)
def kills(count: int) -> None:
    """SIGKILL a real worker or its child at random moments, as it scores tiny models from a mock Hub."""
    from tests.support.tiny import save

    hub, rng, jobs = MockHub(), random.Random(0), 0
    patience = {"FAIRWHY_LEASE_SECONDS": "2", "FAIRWHY_RETRY_SECONDS": "1e-9", "FAIRWHY_MAX_ATTEMPTS": "1000"}
    os.environ.update(patience, HF_ENDPOINT=hub.url)
    killed: Counter[str] = Counter()
    with scratch_home() as home:

        def add_job() -> int:
            hub.publish(name := f"me/model-{jobs}", save(home / "model", "bert", initializer_range=0.1 + jobs / 1000))
            return queue.submit(name, "starter").job.id

        def start_worker() -> psutil.Popen:
            return psutil.Popen([FAIRWHY, "worker"], stderr=subprocess.DEVNULL)

        jobs, worker, started = add_job(), start_worker(), time.monotonic()
        while _busy():
            time.sleep(0.1)
        unbroken = time.monotonic() - started
        while killed.total() < count:
            while sum(count_active().values()) < 2:
                jobs = add_job()
            # Most of a tiny job is imports, so every other kill waits until the scoring is under way.
            if aimed := killed.total() % 2:
                _await_a_benchmark(home, 10 * unbroken)
            time.sleep(rng.uniform(0, (0.1 if aimed else 1.2) * unbroken))
            victim = rng.choice([worker, *worker.children()])
            with suppress(psutil.NoSuchProcess):
                victim.kill()
                killed[f"{'worker' if victim is worker else 'child'}, {'aimed' if aimed else 'at any time'}"] += 1
            if victim is worker:
                worker.wait()
                worker = start_worker()
        deadline = time.monotonic() + 20 * unbroken
        while _busy() and time.monotonic() < deadline:
            time.sleep(0.1)
        worker.terminate()
        worker.wait()
        click.echo(f"An unbroken job takes {unbroken:.0f} s. Kills: {dict(sorted(killed.items()))}")
        _audit(jobs)


class InstantWorker(Worker):
    """Claims, renews and stores as a worker does, but invents the scores, to press harder on the database."""

    def _score(self, job: Job, attempt: object) -> RunRecord:
        return record(job.model, seed=job.id)


def _work() -> None:
    worker = InstantWorker()
    while worker.run_once():
        pass


@main.command()
@click.option("--workers", default=4, show_default=True)
@click.option("--jobs", default=500, show_default=True)
@click.option("--readers", default=20, show_default=True)
def contention(workers: int, jobs: int, readers: int) -> None:
    """Worker processes drain a long queue while readers ask a real server for boards and jobs."""
    with scratch_home(), served("--no-worker") as (url, _):
        for number in range(jobs):
            queue.enqueue(Checkpoint(f"me/model-{number}", "commit", "causal", ()), "starter", RunSpec(), None)
        processes = [multiprocessing.get_context("spawn").Process(target=_work) for _ in range(workers)]
        for process in processes:
            process.start()

        def read(reader: int) -> list[tuple[int, float]]:
            answers = []
            with httpx2.Client(base_url=url, timeout=120) as client:
                while any(process.exitcode is None for process in processes):
                    response = client.get(("/api/board?suite=starter&limit=50", "/api/jobs")[reader % 2])
                    answers.append((response.status_code, response.elapsed.total_seconds()))
            return answers

        with ThreadPoolExecutor(readers) as pool:
            statuses, seconds = zip(*(answer for own in pool.map(read, range(readers)) for answer in own), strict=True)
        click.echo(f"Readers' statuses: {dict(Counter(statuses))}; {latencies(seconds)}")
        _audit(jobs, claims=jobs)
        if set(statuses) != {200} or any(process.exitcode for process in processes):
            raise click.ClickException("An error reached a reader or ended a worker.")


if __name__ == "__main__":
    main()
