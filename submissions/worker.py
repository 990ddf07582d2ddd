"""Take jobs from the queue, score each in a child process, and store the result."""

import logging
import os
import re
import sqlite3
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

import psutil

from evaluation import settings
from evaluation.benchmarks.selection import Selection
from evaluation.errors import FairWhyError, TransientError, first_line
from evaluation.models.placement import Placement
from evaluation.progress import Progress, silent
from evaluation.records import RunRecord
from evaluation.run.greeting import MACHINE
from evaluation.run.launcher import Launcher, launch
from evaluation.run.plan import make_plan
from leaderboard.board import standings
from submissions.disk import make_room
from submissions.jobs import Job, get_job
from submissions.leases import Lease, LeaseLost, claim
from submissions.limits import Limits
from submissions.preflight import check_parameters, preflight

log = logging.getLogger(__name__)

POLL_SECONDS = 1
LOG_LINES = 40
NICENESS = 15  # a job yields the CPU to the server's visitors


class ShuttingDown(Exception):
    """The worker was asked to stop in the middle of a job."""


def log_path(job_id: int) -> Path:
    return settings.home() / "logs" / f"job-{job_id}.log"


def child_environment() -> dict[str, str]:
    """The child reads a stranger's files, so it inherits only what running torch needs."""
    inherited = {name: value for name, value in os.environ.items() if MACHINE.fullmatch(name)}
    return {**inherited, "HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_IMPLICIT_TOKEN": "1", "FAIRWHY_DEBUG": "1"}


def for_the_public(text: str) -> str:
    """Without Hub tokens, credentials in URLs, or this server's folders."""
    text = re.sub(r"\bhf_[A-Za-z0-9]{16,}|(?<=://)[^/\s@]+(?=@)", "***", text)
    return re.sub(r"(?<![\w:/.])(?:/[^/\s\"']+)+/", "…/", text)


def public_log(job_id: int) -> str:
    """The last lines that the job's children wrote."""
    if not log_path(job_id).exists():
        return ""
    with log_path(job_id).open(errors="replace") as lines:
        return for_the_public("".join(deque(lines, LOG_LINES)))[-200 * LOG_LINES :]


def _memory(pid: int) -> int:
    try:
        return psutil.Process(pid).memory_info().rss
    except psutil.NoSuchProcess:
        return 0


@dataclass
class _Attempt:
    """One try at a job: where it stands, and whether it may go on."""

    lease: Lease
    stop: threading.Event
    show: Progress
    stage: str = "Checking the model"
    share: float | None = None
    lost: bool = False
    started: float = field(default_factory=time.monotonic)

    def progress(self, stage: str, share: float | None) -> None:
        self.stage, self.share = stage, share
        self.show(f"Job {self.lease.job.id}: {stage}", share)
        self.watch()

    def watch(self, children: Sequence[int] = ()) -> None:
        limits = self.lease.limits
        if self.lost:
            raise LeaseLost
        if self.stop.is_set():
            raise ShuttingDown
        if time.monotonic() - self.started > limits.job_hours * 3600:
            raise FairWhyError(
                f"The job passed this server's limit of {limits.job_hours:g} hours; try the quick suite."
            )
        if sum(map(_memory, children)) > limits.job_memory_gb * 10**9:
            raise FairWhyError(
                f"The job passed this server's limit of {limits.job_memory_gb:g} GB of memory; try a smaller model."
            )

    @contextmanager
    def heartbeat(self) -> Iterator[None]:
        """Renews the lease from a thread, because a download or a load may report nothing for minutes."""
        ended = threading.Event()

        def beat() -> None:
            while not self.lost and not ended.wait(min(POLL_SECONDS, self.lease.limits.lease_seconds / 4)):
                try:
                    self.lease.renew(self.stage, self.share)
                except LeaseLost:
                    self.lost = True
                except sqlite3.Error as error:
                    log.warning("The lease could not be renewed: %s", error)

        thread = threading.Thread(target=beat, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()


@dataclass
class Worker:
    launcher: Launcher = field(default_factory=Launcher)
    placement: Placement = field(default_factory=Placement)
    progress: Progress = silent
    limits: Limits = field(default_factory=Limits.from_environment)
    stop: threading.Event = field(default_factory=threading.Event)

    def run_forever(self) -> None:
        while not self.stop.is_set():
            try:
                job = self.run_once()
                standings.refresh(wait=False)  # in case a writer died between its run and the ranks
            except (
                sqlite3.Error,
                OSError,
            ) as error:  # as on a full disk; the lease lapses, and the job returns
                log.error("The worker cannot write: %s", error)
                job = None
            if job is None:
                self.stop.wait(POLL_SECONDS)

    def run_once(self) -> Job | None:
        """The job as this attempt left it, or None if no job was ready."""
        if not (lease := claim(self.limits)):
            return None
        attempt = _Attempt(lease, self.stop, self.progress)
        with suppress(LeaseLost), attempt.heartbeat():
            try:
                record = self._score(lease.job, attempt)
            except ShuttingDown:
                lease.release()
            except LeaseLost:
                raise
            except Exception as error:
                if not isinstance(error, FairWhyError):
                    log.exception("Job %s failed", lease.job.id)
                message = str(error) if isinstance(error, FairWhyError) else f"The server failed ({first_line(error)})."
                lease.fail(attempt.stage, for_the_public(message), may_pass=isinstance(error, TransientError))
            else:
                lease.finish(record)
        return get_job(lease.job.id)

    def _score(self, job: Job, attempt: _Attempt) -> RunRecord:
        checkpoint = preflight(f"{job.model}@{job.revision}", job.base_revision)
        make_room(checkpoint, self.limits)
        plan = make_plan(
            checkpoint,
            Selection(job.suite),
            job.spec,
            saw_ecare=job.saw_ecare,
            placement=self.placement,
            progress=attempt.progress,
        )
        assert plan.checkpoint
        check_parameters(checkpoint, plan.checkpoint.count_weights(), self.limits)  # the Hub may know fewer
        log_path(job.id).parent.mkdir(exist_ok=True)
        with log_path(job.id).open("ab") as output:
            return launch(
                plan,
                self.launcher,
                attempt.progress,
                log=output,
                environment=child_environment(),
                watch=attempt.watch,
                niceness=NICENESS,
            )
