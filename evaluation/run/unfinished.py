"""The answers of a benchmark that is under way, kept on disk so that an interrupted run resumes within it."""

import secrets
import shutil
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from pydantic import BaseModel, ValidationError

from evaluation import settings
from evaluation.errors import warn
from evaluation.files import digest, write_whole
from evaluation.models.backend import Backend
from evaluation.models.requests import Answer, Request, Unanswered
from evaluation.progress import Tick


class _Part(BaseModel):
    """By the digest of a request, its answer and its share of the seconds."""

    answers: dict[str, tuple[list[float] | str, float]]


class KeptAnswers:
    """The folder's name stands for all that changes a number. Each process writes files of its own."""

    def __init__(self, folder: Path, fresh: bool) -> None:
        self.earlier_seconds = 0.0  # of the kept answers that this run has used
        self._folder = folder
        self._earlier = {} if fresh else {key: kept for part in self._parts() for key, kept in part.answers.items()}
        self._unwritten: list[tuple[Request, Answer | Unanswered]] = []
        self._every, self._written = settings.checkpoint_seconds(), time.monotonic()

    def answer(self, backend: Backend, requests: Sequence[Request], tick: Tick) -> list[Answer | Unanswered]:
        answers = self._known(requests)
        if missing := [request for request in requests if request not in answers]:
            new = list(zip(missing, backend.answer(missing, tick), strict=True))
            answers.update(new)
            self._unwritten += new
            if time.monotonic() - self._written > self._every:
                self._write()
        return [answers[request] for request in requests]

    def _known(self, requests: Sequence[Request]) -> dict[Request, Answer | Unanswered]:
        known: dict[Request, Answer | Unanswered] = {}
        for request in requests if self._earlier else ():
            if kept := self._earlier.get(digest(repr(request))):
                answer, seconds = kept
                known[request] = answer if isinstance(answer, str) else np.array(answer, dtype=np.float32)
                self.earlier_seconds += seconds
        return known

    def _parts(self) -> list[_Part]:
        parts = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(FileNotFoundError, ValidationError):  # its requests are answered again
                parts.append(_Part.model_validate_json(path.read_bytes()))
        return parts

    def _write(self) -> None:
        seconds = (time.monotonic() - self._written) / len(self._unwritten)
        answers = {
            digest(repr(request)): (answer if isinstance(answer, str) else answer.tolist(), seconds)
            for request, answer in self._unwritten
            if not isinstance(answer, Unanswered)
        }
        try:
            write_whole(self._folder / f"{secrets.token_hex(8)}.json", _Part(answers=answers).model_dump_json())
        except OSError as error:  # the disk has filled meanwhile, which must not end the run
            warn(f"Answers could not be kept ({error.strerror}), so an interrupted run would compute them again.")
        self._unwritten, self._written = [], time.monotonic()

    def remove(self) -> None:
        shutil.rmtree(self._folder, ignore_errors=True)
