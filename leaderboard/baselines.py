"""The run records that ship with the package, so that a first start shows full boards."""

import hashlib
import lzma
import os
import sqlite3
from collections.abc import Iterable
from pathlib import Path

from sqlite_utils import Database

from evaluation.errors import first_line, warn
from evaluation.records import RunRecord
from leaderboard import standings
from leaderboard.database import reading, writing
from leaderboard.store import insert_run

FOLDER = Path(__file__).with_name("baseline_records")


def load_baselines() -> None:
    """For a reader, who can go on with what is stored where nothing can be written."""
    try:
        store_baselines()
    except (sqlite3.OperationalError, OSError) as error:
        warn(f"The baselines and ranks could not be brought up to date ({first_line(error)}), so rows may be missing.")


def store_baselines() -> None:
    """Store the shipped records that this database has not seen yet, and bring the ranks up to date."""
    if os.environ.get("FAIRWHY_BASELINES") != "0":
        _store_unseen()
    standings.refresh(wait=False)


def _store_unseen() -> None:
    """All or none: a part of them would make a believable wrong board."""
    contents = {
        hashlib.sha256(content := path.read_bytes()).hexdigest(): content for path in sorted(FOLDER.glob("*.xz"))
    }
    with reading() as db:
        if not _unseen(db, contents):
            return
    with writing() as db:
        for file_hash in _unseen(db, contents):
            record = RunRecord.model_validate_json(lzma.decompress(contents[file_hash]))
            db.table("baselines").insert({"file_hash": file_hash, "run_id": insert_run(db, record, "baseline")})


def _unseen(db: Database, hashes: Iterable[str]) -> list[str]:
    seen = {file_hash for (file_hash,) in db.execute("select file_hash from baselines")}
    return [file_hash for file_hash in hashes if file_hash not in seen]
