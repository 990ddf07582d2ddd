"""What submitters and the operator can do to the queue."""

import hashlib
import json
import secrets
import time
from collections.abc import Iterable
from dataclasses import dataclass

from sqlite_utils import Database

from evaluation import settings
from evaluation.benchmarks.catalogue import SUITES, missing_datasets
from evaluation.benchmarks.selection import Selection
from evaluation.errors import FairWhyError, InputError
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.run.plan import check_spec
from evaluation.spec import AS_IT_IS, RunSpec, hub_weights
from leaderboard.board import standings
from leaderboard.store.database import reading, writing
from leaderboard.store.runs import withdraw_run
from submissions.jobs import ACTIVE, Job, find_job, move, select_jobs
from submissions.limits import Limits
from submissions.preflight import chat_suggestion, check_suite, preflight

# The states from which each action is possible.
ACTIONS = {"cancel": ACTIVE, "retry": ("failed", "cancelled"), "withdraw": ("finished",)}
DAY = 24 * 3600


@dataclass(frozen=True)
class Receipt:
    job: Job
    secret: str | None  # None when the same job was already waiting or running
    warning: str | None = None


def submit(
    model: str, suite: str = "standard", spec: RunSpec = AS_IT_IS, address: str | None = None, saw_ecare: bool = False
) -> Receipt:
    """Check a model and queue it. A visitor has an `address`, and is rate-limited; the operator has none."""
    selection = Selection(suite)
    checkpoint = preflight(model)
    check_spec(checkpoint, spec)
    check_suite(checkpoint, suite, spec)
    suggestion = None if SUITES[suite].for_chat else chat_suggestion(checkpoint)
    if settings.offline() and (missing := missing_datasets(suite)):
        raise FairWhyError(f"{missing[0].title} is missing and downloads are off; choose the starter suite.")
    job, secret = enqueue(checkpoint, suite, spec, address, saw_ecare)
    return Receipt(job, secret, " ".join(filter(None, [*selection.warnings(checkpoint.kind), suggestion])) or None)


def enqueue(
    checkpoint: Checkpoint, suite: str, spec: RunSpec, address: str | None, saw_ecare: bool = False
) -> tuple[Job, str | None]:
    spec = spec.model_copy(update={"weights": hub_weights(checkpoint.id, str(checkpoint.revision))})
    work = {
        "model": checkpoint.id,
        "revision": checkpoint.revision,
        "suite": suite,
        "spec": json.dumps(spec.as_data()),
        "spec_key": spec.key(),
        "saw_ecare": saw_ecare,
    }
    secret = secrets.token_urlsafe(18)
    with writing() as db:
        if duplicate := _active_duplicate(db, spec, suite, saw_ecare):
            return duplicate, None
        if address is not None:
            _check_limits(db, _hash(address))
        job = {**work, "state": "queued", "secret_hash": _hash(secret), "created": time.time()}
        if checkpoint.base:
            job |= {"base": checkpoint.base.id, "base_revision": checkpoint.base.revision}
        job_id = int(db.table("jobs").insert({**job, "submitter": address and _hash(address)}).last_rowid or 0)
        move(db, job_id, "queued", "operator" if address is None else "submitter")
        return find_job(db, job_id), secret


def owned(claims: Iterable[tuple[int, str]]) -> dict[int, str]:
    """Keep the (job id, secret) pairs whose secret is correct."""
    with reading() as db:
        matching = "select 1 from jobs where id = ? and secret_hash = ?"
        return {job_id: secret for job_id, secret in claims if db.execute(matching, [job_id, _hash(secret)]).fetchone()}


def act(job_id: int, action: str, secret: str | None = None) -> Job:
    """Cancel, retry or withdraw: as the submitter when a secret is given, else as the operator."""
    if secret is not None and not owned([(job_id, secret)]):
        raise InputError("Only the submitter's private link can change this job.")
    actor = "operator" if secret is None else "submitter"
    with writing() as db:
        job = find_job(db, job_id)
        if job.state not in ACTIONS[action]:
            raise InputError(f"Job {job.id} is {job.state}; {action} is for {' or '.join(ACTIONS[action])} jobs.")
        if action == "cancel":
            move(db, job.id, "cancelled", actor)
        elif action == "withdraw":
            assert job.run_id
            withdraw_run(db, job.run_id)
            move(db, job.id, "withdrawn", actor)
        else:
            if duplicate := _active_duplicate(db, job.spec, job.suite, job.saw_ecare):
                raise InputError(f"Job {duplicate.id} is already doing the same work; follow that one.")
            if secret is not None:
                _check_limits(db, db.table("jobs").get(job.id)["submitter"])
            move(db, job.id, "queued", actor, attempts=0, error=None, stage=None, share=None, not_before=0)
        job = find_job(db, job.id)
    if action == "withdraw":
        standings.refresh([job.suite])
    return job


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()


def _active_duplicate(db: Database, spec: RunSpec, suite: str, saw_ecare: bool) -> Job | None:
    clause = "where spec_key = ? and suite = ? and saw_ecare = ? and state in (?, ?)"
    return next(iter(select_jobs(db, clause, [spec.key(), suite, saw_ecare, *ACTIVE])), None)


def _check_limits(db: Database, submitter: str | None) -> None:
    limits = Limits.from_environment()
    if db.table("jobs").count_where("state = 'queued'") >= limits.max_queue:
        raise FairWhyError(f"The queue is full, at {limits.max_queue:g} jobs; try again later.")
    [recent] = db.execute(
        "select count(*) from job_events join jobs on jobs.id = job_id "
        "where submitter = ? and actor = 'submitter' and job_events.state = 'queued' and at > ?",
        [submitter, time.time() - DAY],
    ).fetchone()
    if recent >= limits.max_daily_submissions:
        raise FairWhyError(
            f"This address has used its {limits.max_daily_submissions:g} submissions a day; try tomorrow."
        )
