"""Back up and restore the database. A backup is consistent even while a worker writes."""

import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from tempfile import TemporaryDirectory

from evaluation.errors import InputError, first_line
from evaluation.files import check_writable, replacing
from leaderboard.store.database import BUSY_SECONDS, database_path, reading, refuse_newer

LOST_IDS = 10_000  # a lost database may have assigned this many ids since its backup


def back_up(target: Path) -> None:
    if target.exists():
        raise InputError(f"{target} exists; choose another name, so that nothing is overwritten.")
    check_writable(target)
    with reading() as db, replacing(target) as partial, closing(sqlite3.connect(partial)) as copy:
        db.conn.backup(copy)
        copy.execute("pragma journal_mode = delete")  # one self-contained file


def restore(source: Path) -> Path | None:
    """Replace the database's content with a backup's. Return the file that holds the former content."""
    live = database_path()
    try:
        backup = sqlite3.connect(f"{source.absolute().as_uri()}?mode=ro", uri=True)
    except sqlite3.Error as error:
        raise InputError(f"{source} cannot be opened; check the path.") from error
    with closing(backup), TemporaryDirectory(dir=live.parent) as folder:
        _check_backup(backup, source)
        with closing(sqlite3.connect(Path(folder, live.name))) as staged:
            backup.backup(staged)
            former_copy = _save_former_database(live) if live.exists() else None
            with closing(sqlite3.connect(live, timeout=BUSY_SECONDS)) as target:
                _skip_used_ids(staged, target)
                staged.backup(target)  # through SQLite's locks, so a running server sees the old state or the new
                target.execute("pragma journal_mode = wal")
    return former_copy


def _last_ids(connection: sqlite3.Connection) -> dict[str, int]:
    if not connection.execute("select 1 from sqlite_master where name = 'sqlite_sequence'").fetchone():
        return {}
    return dict(connection.execute("select name, seq from sqlite_sequence"))


def _skip_used_ids(staged: sqlite3.Connection, former: sqlite3.Connection) -> None:
    """Advance the id counters past every id in use, so that a permanent link never shows another model."""
    backup_ids, former_ids = _last_ids(staged), _last_ids(former)
    with staged:
        for table in ("runs", "jobs"):
            last = backup_ids.get(table, 0)
            last = max(last, former_ids.get(table, 0)) if former_ids else last + LOST_IDS
            staged.execute("delete from sqlite_sequence where name = ?", [table])
            staged.execute("insert into sqlite_sequence values (?, ?)", [table, last])


def _check_backup(backup: sqlite3.Connection, source: Path) -> None:
    try:
        [integrity] = backup.execute("pragma integrity_check(1)").fetchone()
        applied = backup.execute("select name from _sqlite_migrations where migration_set = 'fairwhy'").fetchall()
    except sqlite3.Error as error:
        raise InputError(f"{source.name} is not a FairWhy backup ({first_line(error)}).") from error
    if integrity != "ok" or not applied:
        raise InputError(f"{source.name} is damaged, or not a FairWhy backup; use another.")
    refuse_newer({name for (name,) in applied}, source)


def _save_former_database(live: Path) -> Path:
    saved = live.with_name(f"before-restore-{datetime.now(UTC):%Y%m%d-%H%M%S-%f}.db")
    try:
        with closing(sqlite3.connect(live)) as current, closing(sqlite3.connect(saved)) as copy:
            current.backup(copy)
    except sqlite3.OperationalError:  # locked, or no space: not a reason to move the database
        saved.unlink(missing_ok=True)
        raise
    except sqlite3.DatabaseError:  # damaged, which is when a restore is needed most
        for ending in ("", "-wal", "-shm"):
            if (file := Path(f"{live}{ending}")).exists():
                file.replace(f"{saved}{ending}")
    return saved
