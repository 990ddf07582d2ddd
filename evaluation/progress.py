"""Progress callbacks, and a progress bar that shows them."""

import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

LOG_SECONDS = 15

# Called with the name of the stage and the share of it that is done (None when that is unknown).
Progress = Callable[[str, float | None], None]
Tick = Callable[[float], None]  # the same within one stage


class Notice(str):
    """A message that stays on the screen, unlike a stage's name, which the next stage replaces."""


def silent(stage: str, share: float | None) -> None:
    """Discard the progress."""


def no_tick(share: float) -> None:
    """Discard the progress."""


def printable(text: object) -> str:
    """Replace the control characters in untrusted text, so that it cannot control a terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", str(text))


@contextmanager
def progress_bar() -> Iterator[Progress]:
    """Show progress as a bar on a terminal, or as an occasional line in a log."""
    if not sys.stderr.isatty():
        yield _progress_lines()
        return
    from rich.console import Console
    from rich.progress import BarColumn, TaskProgressColumn, TextColumn, TimeElapsedColumn
    from rich.progress import Progress as Bars

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TaskProgressColumn(),
        TimeElapsedColumn(),
    )
    with Bars(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bars:

        def show(stage: str, share: float | None) -> None:
            if isinstance(stage, Notice):
                bars.console.print(printable(stage), markup=False, highlight=False)
                return
            if not bars.tasks or bars.tasks[0].description != printable(stage):
                for task in bars.task_ids:
                    bars.remove_task(task)
                bars.add_task(printable(stage), total=None if share is None else 1)
            bars.update(bars.task_ids[0], completed=share)

        yield show


def _progress_lines() -> Progress:
    last_stage, last_time = "", 0.0

    def show(stage: str, share: float | None) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or time.monotonic() - last_time > LOG_SECONDS:
            last_stage, last_time = stage, time.monotonic()
            print(printable(f"{stage}: {share:.0%}" if share else stage), file=sys.stderr, flush=True)

    return show
