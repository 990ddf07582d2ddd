"""Run records in and out of the database. A stored record never changes."""

import hashlib
import json
from datetime import UTC
from itertools import product
from typing import Literal

from sqlite_utils import Database

from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.records import RunRecord
from leaderboard import ranking
from leaderboard.comparison import same_model
from leaderboard.database import reading, writing

Source = Literal["worker", "baseline", "import"]
_LATER_FIELDS = ("recipe", "declared_ecare", "warnings")


def save_run(record: RunRecord, source: Source) -> int:
    with writing() as db:
        return insert_run(db, record, source)


def insert_run(db: Database, record: RunRecord, source: Source) -> int:
    """The run's id. A record that is stored already keeps the one it has."""
    content = record.model_dump(mode="json")
    # Later fields count only when set, so that a record keeps its hash from release to release.
    hashed = {name: value for name, value in content.items() if value or name not in _LATER_FIELDS}
    content_hash = hashlib.sha256(json.dumps(hashed, sort_keys=True).encode()).hexdigest()
    if known := db.execute("select id from runs where hash = ?", [content_hash]).fetchone():
        return known[0]
    model = record.model
    version = model.revision or model.weights
    identity = [model.id if model.revision else None, version, content["debiaser"], content["base_model"]]
    run = {
        "hash": content_hash,
        "model_id": db.table("models").lookup({"name": model.id, "version": version}),
        "entry": digest(*identity, *["declared"] * record.declared_ecare),  # so that nobody can move another's row
        "base": record.base_model and record.base_model.id,
        "base_revision": record.base_model and record.base_model.revision,
        "local_recipe": bool(record.recipe),
        "declared_ecare": record.declared_ecare,
        "suite": record.suite,
        "kind": model.kind,
        "parameters": model.parameters,
        "technique": record.debiaser.method if record.debiaser else "none",
        "dtype": record.dtype,
        "source": source,
        "created": record.created.astimezone(UTC).isoformat(timespec="microseconds"),
    }
    run_id = int(db.table("runs").insert(run).last_rowid or 0)
    db.table("metrics").insert_all(
        {"run_id": run_id, "position": position, **metric} for position, metric in enumerate(content.pop("metrics"))
    )
    for result in content["benchmarks"]:
        items = result.pop("items")
        shared = {key: result[key] for key in ("name", "protocol", "fingerprint", "not_applicable")}
        db.table("benchmarks").insert(
            {"run_id": run_id, "scored": len(items), "skipped": len(result["skipped"]), **shared}
        )
        db.conn.executemany(
            "insert into item_scores values (?, ?, ?, ?, ?)",
            ((run_id, result["name"], n, item["id"], json.dumps(item)) for n, item in enumerate(items)),
        )
    db.table("headers").insert({"run_id": run_id, "record": json.dumps(content)})
    ranking.enter(db, run_id, record)
    return run_id


def withdraw_run(db: Database, run_id: int) -> None:
    """Take a run out of public view. An older run of the same model shows again."""
    [run] = db.query("update runs set withdrawn = 1 where id = ? returning suite", [run_id])
    ranking.invalidate(db, run["suite"])


def load_run(run_id: int, *, items: bool = True) -> RunRecord:
    with reading() as db:
        header = db.execute(
            "select record from headers join runs on id = run_id where id = ? and not withdrawn",
            [run_id if 0 < run_id < 2**63 else 0],
        ).fetchone()
        if not header:
            raise InputError(f"There is no run {run_id}; `fairwhy board` lists them.")
        content = json.loads(header[0])
        content["metrics"] = list(
            db.query(
                "select benchmark, category, metric, value, low, high, n, reason from metrics "
                "where run_id = ? order by position",
                [run_id],
            )
        )
        for result in content["benchmarks"] if items else ():
            scores = db.execute(
                "select score from item_scores where run_id = ? and benchmark = ? order by position",
                [run_id, result["name"]],
            )
            result["items"] = [json.loads(score) for (score,) in scores]
    return RunRecord.model_validate(content)


def glue_runs(first: RunRecord, second: RunRecord) -> list[RunRecord]:
    """For each GLUE task, the newest stored runs of these two models that were fine-tuned alike."""
    sides = []
    for model in (first.model, second.model):
        with reading() as db:
            ids = db.execute(
                "select runs.id from models join runs on model_id = models.id join benchmarks on run_id = runs.id "
                "where version = ? and benchmarks.name like 'glue-%' and not withdrawn order by created desc",
                [model.revision or model.weights],
            ).fetchall()
        sides.append([load_run(run_id) for (run_id,) in ids])

    def conditions(run: RunRecord) -> list[tuple]:
        return [(r.name, r.protocol, r.fingerprint, r.notes.get("training")) for r in run.benchmarks]

    found: dict[str, tuple[RunRecord, RunRecord]] = {}
    for one, other in product(*sides):
        if same_model(one, first) and same_model(other, second) and conditions(one) == conditions(other):
            found.setdefault(one.benchmarks[0].name, (one, other))
    return [run for pair in found.values() for run in pair]
