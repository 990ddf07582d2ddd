"""The run records that ship with the package, so that a first start shows full boards."""

import hashlib
import lzma
import os
from pathlib import Path

from evaluation.records import RunRecord
from leaderboard import standings
from leaderboard.database import reading, writing
from leaderboard.store import insert_run

FOLDER = Path(__file__).with_name("baseline_records")


def load_baselines() -> None:
    """Store the shipped records that this database has not seen yet, and bring the ranks up to date."""
    if os.environ.get("FAIRWHY_BASELINES") != "0":
        _store_unseen()
    standings.refresh(wait=False)


def _store_unseen() -> None:
    contents = {
        hashlib.sha256(content := path.read_bytes()).hexdigest(): content for path in sorted(FOLDER.glob("*.xz"))
    }
    with reading() as db:
        seen = {file_hash for (file_hash,) in db.execute("select file_hash from baselines")}
    for file_hash, content in contents.items():
        if file_hash not in seen:
            record = RunRecord.model_validate_json(lzma.decompress(content))
            with writing() as db:
                db.table("baselines").insert(
                    {"file_hash": file_hash, "run_id": insert_run(db, record, "baseline")}, ignore=True
                )
