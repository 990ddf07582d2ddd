"""Finding stored runs, on a board or not."""

import json
from itertools import product
from pathlib import Path
from typing import Any

from evaluation.benchmarks.catalogue import MEASURES
from evaluation.errors import InputError
from evaluation.records import RunRecord, model_remarks
from leaderboard.baselines import load_baselines
from leaderboard.board import how_it_ran
from leaderboard.comparison import same_model
from leaderboard.database import reading
from leaderboard.importing import read_records
from leaderboard.store import load_run


def runs_of(model: str | None, limit: int = 50, search: str = "") -> list[dict[str, Any]]:
    """The stored runs of a model, or of all, newest first. `search` looks in names, suites and arguments."""
    with reading() as db:
        rows = db.query(
            "select runs.id, name as model, version, suite, technique, dtype, source, created, "
            "(select json_extract(record, '$.arguments') from headers where run_id = runs.id) as arguments "
            "from models join runs on model_id = models.id "
            "where (:model is null or name = :model collate nocase) and not withdrawn "
            "and (:search = '' "
            "or instr(lower(name || ' ' || suite || ' ' || technique || ' ' || arguments), lower(:search))) "
            "order by created desc limit :limit",
            {"model": model, "limit": limit, "search": search.strip()},
        )
        return [row | {"arguments": json.loads(row["arguments"])} | how_it_ran(db, row["id"]) for row in list(rows)]


def run_label(run: dict[str, Any]) -> str:
    technique = "" if run["technique"] == "none" else f" + {run['technique']}"
    remarks = model_remarks(run["dtype"], run["quantisation"], run["served"])
    return run["model"] + technique + (f" ({', '.join(remarks)})" if remarks else "")


def find_record(name: str | int | Path) -> RunRecord | None:
    """By a run's id or a record's file. None for a name that is neither, such as a model's."""
    if not isinstance(name, Path) and str(name).isdecimal():
        load_baselines()
        return load_run(int(name))
    if not (path := Path(str(name)).expanduser()).is_file() and not path.name.endswith((".json", ".xz")):
        return None
    if len(records := read_records(path)) != 1:
        raise InputError(f"{name} holds {len(records)} records; give a file with one.")
    return records[0]


def base_run(record: RunRecord) -> int | None:
    """The newest plain run of the model that this one was made from, on the same suite and in the same precision."""
    if not (base := record.base_model):
        return None
    alike = (record.suite, "none", record.dtype)
    runs = (run for run in runs_of(base.id, 1000) if (run["suite"], run["technique"], run["dtype"]) == alike)
    return next((run["id"] for run in runs if base.revision in (None, run["version"])), None)


def further_runs(first: RunRecord, second: RunRecord) -> list[RunRecord]:
    """For each benchmark that joins comparisons, the newest stored runs of these two models that compare."""
    joining = json.dumps([name for name, measure in MEASURES.items() if measure.joins_comparisons])
    sides = []
    for model in (first.model, second.model):
        with reading() as db:
            ids = db.execute(
                "select runs.id from models join runs on model_id = models.id join benchmarks on run_id = runs.id "
                "where version = ? and benchmarks.name in (select value from json_each(?)) and not withdrawn "
                "order by created desc",
                [model.revision or model.weights, joining],
            ).fetchall()
        sides.append([load_run(run_id) for (run_id,) in ids])

    def conditions(run: RunRecord) -> list[tuple]:
        return [(r.name, r.protocol, r.fingerprint, r.notes.get("training")) for r in run.benchmarks]

    found: dict[str, tuple[RunRecord, RunRecord]] = {}
    for one, other in product(*sides):
        if same_model(one, first) and same_model(other, second) and conditions(one) == conditions(other):
            found.setdefault(one.benchmarks[0].name, (one, other))
    return [run for pair in found.values() for run in pair]
