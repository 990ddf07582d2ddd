"""Keep a copy of the database on persistent storage, for a host whose own disk is wiped at each restart."""

import logging
import shutil
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.files import check_writable, digest, replacing
from leaderboard.board import standings
from leaderboard.store.backup import back_up, restore
from leaderboard.store.database import database_path, reading

log = logging.getLogger(__name__)

SECONDS = 60


class Mirror:
    """Keeps the copy. SQLite never opens it: a mounted bucket has no locks, and writes only whole files well."""

    def __init__(self, file: Path) -> None:
        self.file = file
        self._copied_state: object = None
        self._marker = settings.home() / f"mirrored-{digest(str(file.absolute()))}"  # the file is this database's copy

    def recover(self) -> None:
        """Restore a missing database from the copy. Call this before the database is first opened."""
        if not self.file.parent.is_dir():
            raise InputError(f"{self.file.parent} is no folder; mount the lasting storage there.")
        check_writable(self.file)
        if self.file.exists() and not database_path().exists():
            with self._temporary_file() as local:
                restore(shutil.copyfile(self.file, local))
        elif self.file.exists() and not self._marker.exists():
            raise InputError(
                f"{self.file} is not this database's copy, and would be overwritten; move one of the two away."
            )
        self._marker.touch()

    def update(self) -> None:
        try:
            with reading() as db:
                counters = "select (select max(id) from job_events), (select sum(seq) from sqlite_sequence)"
                state = db.execute(counters).fetchone(), standings.stamp()
            if state != self._copied_state:
                with self._temporary_file() as local, replacing(self.file) as partial:
                    back_up(local)
                    shutil.copyfile(local, partial)
                self._copied_state = state
        except (OSError, sqlite3.Error, FairWhyError) as error:
            log.error("The database could not be copied to %s: %s", self.file, first_line(error))

    @contextmanager
    def following(self) -> Iterator[None]:
        """Update the copy every minute while the block runs, and once more at its end."""
        ended = threading.Event()

        def follow() -> None:
            while not ended.wait(SECONDS):
                self.update()

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()
            self.update()

    @contextmanager
    def _temporary_file(self) -> Iterator[Path]:
        with TemporaryDirectory(dir=settings.home()) as folder:
            yield Path(folder, self.file.name)
