"""A server's replies on disk, each written as it arrives, so that no request is paid for twice."""

import json
import sqlite3
import threading
from datetime import UTC, datetime
from typing import Any

from evaluation import settings


class KeptReplies:
    def __init__(self, name: str) -> None:
        (folder := settings.home() / "replies").mkdir(exist_ok=True)
        self._db = sqlite3.connect(folder / f"{name}.db", timeout=60, isolation_level=None, check_same_thread=False)
        self._db.execute("pragma journal_mode = wal")
        self._db.execute("pragma synchronous = normal")
        self._db.execute("create table if not exists replies (request text primary key, reply, day, seconds)")
        self._lock = threading.Lock()
        self._used: set[str] = set()
        self.days: set[str] = set()  # of the replies that this run has used
        self.earlier_seconds = 0.0

    def _row(self, request: str) -> tuple[str, str, float] | None:
        return self._db.execute("select reply, day, seconds from replies where request = ?", [request]).fetchone()

    def has(self, request: str) -> bool:
        with self._lock:
            return self._row(request) is not None

    def get(self, request: str) -> Any:
        with self._lock:
            if not (row := self._row(request)):
                return None
            if request not in self._used:
                self._used.add(request)
                self.days.add(row[1])
                self.earlier_seconds += row[2]
        return json.loads(row[0])

    def put(self, request: str, reply: Any, seconds: float) -> None:
        day = datetime.now(UTC).date().isoformat()
        with self._lock:
            self._db.execute(
                "insert or replace into replies values (?, ?, ?, ?)", [request, json.dumps(reply), day, seconds]
            )
            self._used.add(request)
            self.days.add(day)

    def forget(self) -> None:
        with self._lock:
            self._db.execute("delete from replies")

    def close(self) -> None:
        self._db.close()
