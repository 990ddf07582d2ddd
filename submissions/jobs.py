"""A job, its states, and the log of every change of state."""

import time
from dataclasses import dataclass, fields
from typing import Any, Literal

from sqlite_utils import Database

from evaluation.errors import InputError
from evaluation.records import option_remarks
from evaluation.spec import RunSpec
from leaderboard.store.database import reading

State = Literal["queued", "running", "finished", "failed", "cancelled", "withdrawn"]
ACTIVE = ("queued", "running")


@dataclass(frozen=True)
class Job:
    """The public fields of a job."""

    id: int
    model: str
    revision: str
    base: str | None  # the base model of an adapter or a debiaser
    base_revision: str | None
    suite: str
    spec: RunSpec
    self_debias: bool  # as in the spec
    saw_ecare: bool
    state: State
    place: int | None  # in the queue, from 1
    stage: str | None
    share: float | None
    error: str | None
    run_id: int | None
    attempts: int
    created: float

    @property
    def label(self) -> str:
        name = f"{self.model} + self-debias" if self.self_debias else self.model
        return f"{name} ({', '.join(option_remarks(self.spec.options))})" if self.spec.options else name

    def as_data(self) -> dict[str, Any]:
        return vars(self) | {"spec": self.spec.as_data()}

    @property
    def summary(self) -> str:
        if self.state == "queued":
            return f"Queued, place {self.place}." + (f" It will be tried again: {self.error}" if self.error else "")
        if self.state == "running":
            return f"Running: {self.stage or 'Starting'}" + (f", {self.share:.0%}" if self.share else "")
        if self.state == "failed":
            return f"Failed at “{self.stage or 'Starting'}”: {self.error}"
        return f"Finished as run {self.run_id}." if self.state == "finished" else f"{self.state.capitalize()}."


@dataclass(frozen=True)
class Event:
    at: float
    state: State
    actor: str
    detail: str | None


_SELECT = f"""
select {", ".join(field.name for field in fields(Job) if field.name != "self_debias")} from (
    select *, case when state = 'queued' then
        (select count(*) from jobs as earlier where earlier.state = 'queued' and earlier.id <= jobs.id)
    end as place from jobs
)
"""


def select_jobs(db: Database, clause: str, values: list[Any]) -> list[Job]:
    jobs = []
    for row in db.query(f"{_SELECT} {clause}", values):
        spec = RunSpec.model_validate_json(row["spec"])
        row.update(spec=spec, self_debias=spec.self_debias, saw_ecare=bool(row["saw_ecare"]))
        jobs.append(Job(**row))
    return jobs


def find_job(db: Database, job_id: int) -> Job:
    if not (jobs := select_jobs(db, "where id = ?", [job_id if 0 < job_id < 2**63 else 0])):
        raise InputError(f"There is no job {job_id}; `fairwhy jobs` lists them.")
    return jobs[0]


def get_job(job_id: int) -> Job:
    with reading() as db:
        return find_job(db, job_id)


def list_jobs(limit: int = 50, model: str | None = None) -> list[Job]:
    with reading() as db:
        return select_jobs(
            db, "where ? is null or model = ? collate nocase order by id desc limit ?", [model, model, limit]
        )


def count_active() -> dict[str, int]:
    with reading() as db:
        return {state: db.table("jobs").count_where("state = ?", [state]) for state in ACTIVE}


def job_events(job_id: int) -> list[Event]:
    with reading() as db:
        rows = db.execute("select at, state, actor, detail from job_events where job_id = ? order by id", [job_id])
        return [Event(*row) for row in rows]


def move(db: Database, job_id: int, state: State, actor: str, detail: str | None = None, **changes: Any) -> None:
    """Change a job's state and log it; nothing else may do so. Any lease ends, unless `changes` grants a new one."""
    db.table("jobs").update(job_id, {"state": state, "lease": None, "lease_until": None, **changes})
    db.table("job_events").insert(
        {"job_id": job_id, "at": time.time(), "state": state, "actor": actor, "detail": detail}
    )
