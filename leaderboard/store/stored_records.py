"""Put a run record together again from its rows in the database."""

import json
from collections.abc import Collection

from sqlite_utils import Database

from evaluation.errors import InputError
from evaluation.records import RunRecord


def stored_record(db: Database, run_id: int, items_of: Collection[tuple[str, int]] | None = None) -> RunRecord:
    """Load a record. `items_of` has the names and protocols of the benchmarks whose item scores are wanted."""
    header = db.execute(
        "select record from headers join runs on id = run_id where id = ? and not withdrawn",
        [run_id if 0 < run_id < 2**63 else 0],
    ).fetchone()
    if not header:
        raise InputError(f"There is no run {run_id}; `fairwhy runs` lists them.")
    content = json.loads(header[0])
    content["metrics"] = list(
        db.query(
            "select benchmark, category, metric, value, low, high, n, reason from metrics "
            "where run_id = ? order by position",
            [run_id],
        )
    )
    for result in content["benchmarks"]:
        if items_of is None or (result["name"], result["protocol"]) in items_of:
            scores = db.execute(
                "select score from item_scores where run_id = ? and benchmark = ? order by position",
                [run_id, result["name"]],
            )
            result["items"] = [json.loads(score) for (score,) in scores]
    return RunRecord.model_validate(content)
