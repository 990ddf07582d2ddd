"""The run records that ship with the package, so that a first start shows full boards.

Each suite has one tar.xz file. Its records repeat the same item ids, so they are two fifths smaller together.
"""

import hashlib
import io
import os
import sqlite3
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import closing
from pathlib import Path

from sqlite_utils import Database

from evaluation.errors import first_line, warn
from evaluation.files import digest, replacing
from evaluation.records import RunRecord
from leaderboard.board import standings
from leaderboard.store.database import KNOWN_MIGRATIONS, database_path, reading, writing
from leaderboard.store.runs import insert_run


def load_baselines() -> None:
    """Store the baselines if possible. If nothing can be written, warn: a reader can still use what is stored."""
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
    """Store the new records in one transaction, since a part of them would make a plausible but wrong board."""
    by_hash = _archives_by_hash()
    with reading() as db:
        if not _unseen(db, by_hash):
            return
    with writing() as db:
        if (prepared := _prepared_path(by_hash)).exists() and not db.table("runs").count:
            _copy_tables(db, prepared)
        for file_hash, archive in _unseen(db, by_hash).items():
            for name, content in files_in(archive):
                run_id = insert_run(db, RunRecord.model_validate_json(content), "baseline")
                db.table("baselines").insert({"file_hash": f"{file_hash}/{name}", "run_id": run_id})


def _archives_by_hash() -> dict[str, Path]:
    return {hashlib.sha256(archive.read_bytes()).hexdigest(): archive for archive in archives()}


def _prepared_path(archive_hashes: Iterable[str]) -> Path:
    """One that was made from other records or for other tables has another name, and so is never read."""
    return PREPARED_FOLDER / f"prepared-{digest(sorted(archive_hashes), sorted(KNOWN_MIGRATIONS))}.db"


def prepare() -> None:
    """Store and rank the baselines once, when the package is built, in a database that each first start then copies.

    It changes the environment, so it is for a process of its own: `python -m leaderboard.store.baselines`.
    """
    for earlier in PREPARED_FOLDER.glob("prepared-*.db"):
        earlier.unlink()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(FAIRWHY_HOME=home, FAIRWHY_BASELINES="1")
        store_baselines()
        with closing(sqlite3.connect(database_path())) as db, replacing(_prepared_path(_archives_by_hash())) as partial:
            db.execute("vacuum into ?", [str(partial)])


def _copy_tables(db: Database, prepared: Path) -> None:
    db.execute("attach ? as prepared", [f"{prepared.as_uri()}?immutable=1"])
    db.execute("pragma defer_foreign_keys = on")
    for (table,) in db.execute("select name from prepared.sqlite_master where type = 'table'").fetchall():
        if not table.startswith(("_", "sqlite_")):  # such as the list of migrations
            db.execute(f'insert or replace into main."{table}" select * from prepared."{table}"')


def _unseen(db: Database, by_hash: dict[str, Path]) -> dict[str, Path]:
    seen = {key.partition("/")[0] for (key,) in db.execute("select file_hash from baselines")}
    return {file_hash: archive for file_hash, archive in by_hash.items() if file_hash not in seen}


FOLDER = Path(__file__).with_name("baseline_records")
PREPARED_FOLDER = Path(__file__).parent
_SUFFIX = ".tar.xz"


def archives() -> list[Path]:
    return sorted(FOLDER.glob(f"*{_SUFFIX}"))


def archive_of(suite: str) -> Path:
    return FOLDER / f"{suite}{_SUFFIX}"


def files_in(archive: Path) -> Iterator[tuple[str, bytes]]:
    with tarfile.open(archive) as tar:
        for member in tar:
            if file := tar.extractfile(member):
                yield member.name, file.read()


def add_files(archive: Path, files: Mapping[str, bytes]) -> None:
    """Add or replace files in an archive. New ones go last, so that git stores little more than the addition."""
    existing = dict(files_in(archive)) if archive.exists() else {}
    with replacing(archive) as partial, tarfile.open(partial, "w:xz") as tar:
        for name, content in {**existing, **files}.items():
            member = tarfile.TarInfo(name)
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))


if __name__ == "__main__":
    prepare()
