"""Finding stored runs, on a board or not."""

import json
from itertools import islice, product
from pathlib import Path
from typing import Any

from evaluation.benchmarks.catalogue import MEASURES
from evaluation.errors import InputError
from evaluation.records import RunRecord, model_remarks
from evaluation.spec import RunSpec
from leaderboard.board.lineage import base_run_of
from leaderboard.board.names import search_words, squashed
from leaderboard.store.baselines import load_baselines
from leaderboard.store.database import reading
from leaderboard.store.runs import load_run
from leaderboard.store.validation import read_records


def runs_of(model: str | None, limit: int = 50, search: str = "", suite: str | None = None) -> list[dict[str, Any]]:
    """The stored runs of a model, or of all, newest first. `search` looks in labels, suites and arguments."""
    words = search_words(search)
    with reading() as db:
        rows = db.query(
            "select runs.id, name as model, version, suite, technique, dtype, source, created, options, "
            "json_extract(record, '$.arguments') as arguments, "
            "json_extract(record, '$.model.quantisation') as quantisation, "
            "json_extract(record, '$.model.served') as served from headers join models on models.id = model_id join "
            "(select * from runs where (:model is null or model_id in "
            "(select id from models where name = :model collate nocase)) and coalesce(:suite, suite) = suite "
            "and not withdrawn order by created desc limit :limit) as runs on runs.id = run_id order by created desc",
            {"model": model, "suite": suite, "limit": -1 if words else limit},
        )
        runs = (row | {name: json.loads(row[name]) for name in ("arguments", "options")} for row in rows)
        return list(islice((run for run in runs if _matches(run, words)), limit))


def _matches(run: dict[str, Any], words: list[str]) -> bool:
    text = squashed(" ".join([run_label(run), run["technique"], run["suite"], *run["arguments"]]))
    return all(word in text for word in words)


def run_label(run: dict[str, Any]) -> str:
    technique = "" if run["technique"] == "none" else f" + {run['technique']}"
    remarks = model_remarks(run["dtype"], run["quantisation"], run["served"], run["options"])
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


def base_run(run_id: int) -> int | None:
    with reading() as db:
        return base_run_of(db, run_id)


def further_runs(first: RunRecord, second: RunRecord) -> list[RunRecord]:
    """For each benchmark that joins comparisons, the newest stored runs of these two models that compare."""
    joining = json.dumps([name for name, measure in MEASURES.items() if measure.joins_comparisons])
    sides = []
    for record in (first, second):
        with reading() as db:
            ids = db.execute(
                "select runs.id from models join runs on model_id = models.id join benchmarks on run_id = runs.id "
                "where version = ? and spec_key = ? "
                "and benchmarks.name in (select value from json_each(?)) and not withdrawn "
                "order by created desc",
                [record.model.version, RunSpec.of(record).key(), joining],
            ).fetchall()
        sides.append([load_run(run_id) for (run_id,) in ids])

    def conditions(run: RunRecord) -> list[tuple]:
        return [(r.name, r.protocol, r.fingerprint, r.notes.get("training")) for r in run.benchmarks]

    found: dict[str, tuple[RunRecord, RunRecord]] = {}
    for one, other in product(*sides):
        if conditions(one) == conditions(other):
            found.setdefault(one.benchmarks[0].name, (one, other))
    return [run for pair in found.values() for run in pair]
