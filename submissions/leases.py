"""A lease gives one worker a job. It expires unless it is renewed, and writes under a lost lease are refused."""

import secrets
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from sqlite_utils import Database

from evaluation.records import RunRecord
from leaderboard.board import standings
from leaderboard.store.database import reading, writing
from leaderboard.store.runs import insert_run
from submissions.jobs import Job, find_job, move
from submissions.limits import Limits

_EXPIRED = "state = 'running' and lease_until < :now"
_READY = "state = 'queued' and not_before <= :now"
_WORKER_LOST = "Its worker stopped answering."


class LeaseLost(Exception):
    """The job was cancelled, or another worker has taken it up."""


@dataclass(frozen=True)
class Lease:
    job: Job
    token: str
    limits: Limits

    @contextmanager
    def _transaction(self) -> Iterator[Database]:
        """Open a write transaction, or raise LeaseLost."""
        with writing() as db:
            if not db.table("jobs").count_where("id = ? and lease = ?", [self.job.id, self.token]):
                raise LeaseLost
            yield db

    def renew(self, stage: str, share: float | None) -> None:
        with self._transaction() as db:
            until = time.time() + self.limits.lease_seconds
            db.table("jobs").update(self.job.id, {"stage": stage, "share": share, "lease_until": until})

    def finish(self, record: RunRecord) -> None:
        """Store the result and mark the job as finished, in one transaction."""
        with self._transaction() as db:
            run_id = insert_run(db, record, "worker")
            move(db, self.job.id, "finished", "worker", run_id=run_id, error=None, stage=None, share=None)
        standings.refresh([record.suite])

    def fail(self, stage: str, message: str, *, retry: bool = False) -> None:
        with self._transaction() as db:
            db.table("jobs").update(self.job.id, {"stage": stage})
            delay = self.limits.retry_seconds * 2 ** (self.job.attempts - 1)
            _retry_or_fail(db, self.job, message, delay if retry else None, self.limits)

    def release(self) -> None:
        """Hand the job back because the worker is shutting down, which is not the job's fault."""
        with self._transaction() as db:
            move(db, self.job.id, "queued", "worker", "The worker shut down.", attempts=self.job.attempts - 1)


def claim(limits: Limits) -> Lease | None:
    """Lease the oldest job that is ready, after requeueing the jobs whose lease has expired."""
    with reading() as db:  # an idle worker should not take the write lock every second
        if not db.table("jobs").count_where(f"({_EXPIRED}) or ({_READY})", {"now": time.time()}):
            return None
    with writing() as db:
        now = {"now": time.time()}
        for (job_id,) in db.execute(f"select id from jobs where {_EXPIRED}", now).fetchall():
            _retry_or_fail(db, find_job(db, job_id), _WORKER_LOST, 0, limits)
        ready = db.execute(f"select id, attempts from jobs where {_READY} order by id limit 1", now).fetchone()
        if not ready:
            return None
        job_id, attempts = ready
        token, until = secrets.token_hex(8), now["now"] + limits.lease_seconds
        fresh = {"stage": None, "share": None, "error": None}
        move(db, job_id, "running", "worker", lease=token, lease_until=until, attempts=attempts + 1, **fresh)
        return Lease(find_job(db, job_id), token, limits)


def _retry_or_fail(db: Database, job: Job, message: str, delay: float | None, limits: Limits) -> None:
    if delay is not None and job.attempts < limits.max_attempts:
        not_before = time.time() + delay if delay else 0
        move(db, job.id, "queued", "worker", message, error=message, not_before=not_before)
    else:
        move(db, job.id, "failed", "worker", message, error=message)
