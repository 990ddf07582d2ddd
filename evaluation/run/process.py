"""One scoring process. It reads an order from standard input and reports events on standard output."""

import gc
import json
import os
import pickle
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import NoReturn

from evaluation.errors import FairWhyError, first_line
from evaluation.files import write_whole
from evaluation.progress import Notice
from evaluation.run.greeting import Greeting

PROGRESS_SECONDS = 0.25


class Reporter:
    def __init__(self) -> None:
        self._events = os.dup(1)
        os.dup2(2, 1)  # whatever a library prints goes to the log
        self._stage, self._sent = "", 0.0

    def _send(self, **event: object) -> None:
        with suppress(BrokenPipeError):
            os.write(self._events, json.dumps(event).encode() + b"\n")

    def progress(self, stage: str, share: float | None) -> None:
        if stage != self._stage or share == 1 or time.monotonic() - self._sent > PROGRESS_SECONDS:
            self._stage, self._sent = stage, time.monotonic()
            self._send(stage=stage, share=share, notice=isinstance(stage, Notice))

    def fail(self, error: FairWhyError) -> NoReturn:
        self._send(error=type(error).__name__, message=str(error))
        os._exit(1)  # other threads may be blocked in a collective


def _die_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _work(reporter: Reporter) -> None:
    Greeting.accept(sys.stdin.buffer.readline())
    order = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_die_with_parent, daemon=True).start()
    os.nice(order.niceness)
    from evaluation.run.distributed import ProcessGroup
    from evaluation.run.launcher import RECORD_FILE
    from evaluation.run.rendezvous import joined
    from evaluation.run.runner import run_plan

    with joined(order, reporter.fail):
        process_group = ProcessGroup.launched(order.plan.placement.device)
        record = run_plan(order.plan, reporter.progress, process_group)
        if process_group.is_first:
            write_whole(order.folder / RECORD_FILE, record.model_dump_json())


def main() -> None:
    gc.set_threshold(50_000)  # as the command does
    reporter = Reporter()
    try:
        _work(reporter)
    except FairWhyError as error:
        reporter.fail(error)
    except Exception as error:
        if os.environ.get("FAIRWHY_DEBUG"):
            traceback.print_exc()
        reporter.fail(FairWhyError(f"Scoring failed ({type(error).__name__}: {first_line(error)})."))
    os._exit(0)  # the record is on disk, and unloading torch takes seconds


if __name__ == "__main__":
    main()
