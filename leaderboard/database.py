"""Connections and transactions. A connection lives for one call, on one thread."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from filelock import FileLock
from sqlite_utils import Database

from evaluation import settings
from evaluation.errors import FairWhyError
from leaderboard.schema import migrations

BUSY_SECONDS = 60


def database_path() -> Path:
    return settings.home() / "fairwhy.db"


@contextmanager
def reading() -> Iterator[Database]:
    """Sees one consistent state of the database, whatever is written meanwhile."""
    with _connected(database_path()) as db, db.atomic():
        yield db


@contextmanager
def writing() -> Iterator[Database]:
    """All or nothing. The write lock is taken first: a deferred transaction cannot wait for it."""
    with _connected(database_path()) as db:
        db.execute("begin immediate")
        yield db
        db.commit()


@contextmanager
def _connected(path: Path) -> Iterator[Database]:
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS)
    with closing(Database(connection, execute_plugins=False)) as db:
        db.execute("pragma foreign_keys = on")
        if _needs_migration(db, path):
            with FileLock(f"{path}.lock"):  # simultaneous first starts would race
                db.enable_wal()
                migrations.apply(db)
        yield db


def _needs_migration(db: Database, path: Path) -> bool:
    applied = {migration.name for migration in migrations.applied(db)}
    refuse_newer(applied, path)
    return applied != KNOWN_MIGRATIONS


def refuse_newer(applied: set[str], path: Path) -> None:
    if applied - KNOWN_MIGRATIONS:
        raise FairWhyError(f"{path.name} was written by a newer FairWhy; upgrade to open it.")


with closing(Database(memory=True, execute_plugins=False)) as _empty:
    KNOWN_MIGRATIONS = frozenset(migration.name for migration in migrations.pending(_empty))
