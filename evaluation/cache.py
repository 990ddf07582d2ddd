"""The cache on disk. It holds a server's replies, a local model's answers, and the results of finished benchmarks."""

import json
import sqlite3
import threading
from collections.abc import Mapping
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, NamedTuple

from evaluation import settings


class Entry(NamedTuple):
    value: Any
    day: str
    seconds: float  # how long it took to compute


class Cache:
    """JSON values by key, in one SQLite file that threads may share. A value is on disk once `put` has returned."""

    def __init__(self, path: Path) -> None:
        path.parent.mkdir(exist_ok=True)
        self._db = sqlite3.connect(path, timeout=60, check_same_thread=False)
        self._lock = threading.Lock()
        try:
            self._db.execute("pragma journal_mode = wal")
            self._db.execute("pragma synchronous = normal")
            # Users have files of paid replies with these names, so they stay.
            self._db.execute("create table if not exists replies (request text primary key, reply, day, seconds)")
        except sqlite3.Error:
            self._db.close()
            raise

    def get(self, key: str) -> Entry | None:
        rows = self._execute("select reply, day, seconds from replies where request = ?", key)
        return _entry(*rows[0]) if rows else None

    def last(self, prefix: str) -> Entry | None:
        """The entry whose key comes last of those that start with `prefix`."""
        where = "request between ? and ? order by request desc limit 1"
        rows = self._execute(f"select reply, day, seconds from replies where {where}", prefix, f"{prefix}~")
        return _entry(*rows[0]) if rows else None

    def entries(self) -> dict[str, Entry]:
        return {key: _entry(*row) for key, *row in self._execute("select request, reply, day, seconds from replies")}

    def put(self, values: Mapping[str, Any], seconds_each: float) -> None:
        day = today()
        rows = [(key, json.dumps(value), day, seconds_each) for key, value in values.items()]
        with self._lock, self._db:
            self._db.executemany("insert or replace into replies values (?, ?, ?, ?)", rows)

    def close(self) -> None:
        self._db.close()

    def _execute(self, statement: str, *values: str) -> list[Any]:
        with self._lock, self._db:
            return self._db.execute(statement, values).fetchall()


def _entry(value: str, day: str, seconds: float) -> Entry:
    return Entry(json.loads(value), day, seconds)


def folder() -> Path:
    """Where local models' work is cached. Servers' replies lie apart, since deleting those costs money."""
    return settings.home() / "cache"


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def opened(path: Path) -> closing[Cache]:
    return closing(Cache(path))


def delete(path: Path) -> None:
    for ending in ("", "-wal", "-shm"):
        Path(f"{path}{ending}").unlink(missing_ok=True)
