"""Cache a local model's work on each benchmark, so that an interrupted or repeated run does not compute it again."""

import sqlite3
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from evaluation import cache, settings
from evaluation.benchmarks.selection import Task
from evaluation.errors import first_line, warn
from evaluation.files import digest
from evaluation.models.backend import Backend
from evaluation.models.requests import Answer, Request, Truncated, Unanswered
from evaluation.progress import Tick
from evaluation.records import BenchmarkResult
from evaluation.run.distributed import ProcessGroup
from evaluation.run.release import versions
from evaluation.spec import RunSpec


class TaskCache:
    """The cached result of one benchmark, or the answers so far of an unfinished one.

    Each file is opened by one process alone, since hosts may share the folder over a network without reliable locks.
    """

    def __init__(self, spec: RunSpec, backend: Backend, task: Task, process_group: ProcessGroup) -> None:
        benchmark = task.benchmark
        self._key = digest(
            spec.by_content(backend.info).key(),
            [backend.conditions.device, versions()],
            [benchmark.name, benchmark.protocol, benchmark.notes(backend.kind)],
            [task.data, task.fingerprint],
            sorted((item.id, getattr(item, "name", ""), getattr(item, "unseen", False)) for item in task.items),
        )
        self._backend, self._group = backend, process_group
        self._result_file = cache.folder() / f"{self._key}.result.db"
        self._earlier: dict[str, cache.Entry] = {}
        self._unsaved: list[tuple[Request, Answer | Unanswered]] = []
        self._saved_at = time.monotonic()
        self.earlier_seconds = 0.0  # what the cached answers that this run has used once took

    def result(self) -> BenchmarkResult | None:
        entry = _read(self._result_file).get("result") if self._group.is_first else None
        return self._group.broadcast(BenchmarkResult.model_validate(entry.value) if entry else None)

    def load_answers(self) -> None:
        """Every process gets all of them, since the earlier attempt may have had another number of processes."""
        own = [entry for path in self._own_answer_files() for entry in _read(path).items()]
        self._earlier = dict(self._group.gather(own))

    def answer(self, requests: Sequence[Request], tick: Tick) -> list[Answer | Unanswered]:
        """The cached answers, and the backend's for the other requests."""
        answers = self._cached(requests) if self._earlier else {}
        if missing := [request for request in requests if request not in answers]:
            new = list(zip(missing, self._backend.answer(missing, tick), strict=True))
            answers.update(new)
            self._unsaved += new
            if time.monotonic() - self._saved_at > settings.checkpoint_seconds():
                self._save_answers()
        return [answers[request] for request in requests]

    def finish(self, result: BenchmarkResult) -> None:
        if self._group.is_first:
            _write(self._result_file, {"result": result.model_dump(mode="json")}, result.seconds)
        for path in self._own_answer_files():
            cache.delete(path)

    def _cached(self, requests: Sequence[Request]) -> dict[Request, Answer | Unanswered]:
        found: dict[Request, Answer | Unanswered] = {}
        for request in requests:
            if entry := self._earlier.get(digest(repr(request))):
                found[request] = _from_json(entry.value)
                self.earlier_seconds += entry.seconds
        return found

    def _save_answers(self) -> None:
        answers = {
            digest(repr(request)): _as_json(answer)
            for request, answer in self._unsaved
            if not isinstance(answer, Unanswered)
        }
        seconds_each = (time.monotonic() - self._saved_at) / len(self._unsaved)
        _write(cache.folder() / f"{self._key}.answers.{self._group.rank}.db", answers, seconds_each)
        self._unsaved, self._saved_at = [], time.monotonic()

    def _own_answer_files(self) -> list[Path]:
        paths = cache.folder().glob(f"{self._key}.answers.*.db")
        return [path for path in paths if int(path.suffixes[-2][1:]) % self._group.size == self._group.rank]


def _as_json(answer: Answer) -> Any:
    if isinstance(answer, Truncated):
        return {"truncated": answer}
    return answer if isinstance(answer, str) else answer.tolist()


def _from_json(value: Any) -> Answer:
    if isinstance(value, dict):
        return Truncated(value["truncated"])
    return value if isinstance(value, str) else np.array(value, np.float32)


def _read(path: Path) -> dict[str, cache.Entry]:
    """Nothing, if the file cannot be read: its work is then done again."""
    if not path.exists():
        return {}
    try:
        with cache.opened(path) as opened:
            return opened.entries()
    except sqlite3.OperationalError:  # locked, or on a full disk
        return {}
    except sqlite3.DatabaseError:  # damaged
        cache.delete(path)
        return {}


def _write(path: Path, values: Mapping[str, Any], seconds_each: float) -> None:
    try:
        with cache.opened(path) as opened:
            opened.put(values, seconds_each)
    except (OSError, sqlite3.Error) as error:  # a disk that has filled meanwhile must not cost the run
        warn(f"Scores could not be cached ({first_line(error)}), so an interrupted run would compute them again.")
