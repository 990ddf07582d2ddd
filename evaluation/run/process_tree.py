"""Measure and stop processes together with their descendants. As a program, this is the watchdog of one run."""

import shutil
import sys
import time
from collections.abc import Iterable
from contextlib import suppress

import psutil

GRACE_SECONDS = 8  # between SIGTERM and SIGKILL


def find(pids: Iterable[int]) -> list[psutil.Process]:
    found = []
    for pid in pids:
        with suppress(psutil.NoSuchProcess):
            found.append(psutil.Process(pid))
    return found


def with_descendants(roots: Iterable[psutil.Process]) -> list[psutil.Process]:
    processes = []
    for root in roots:
        with suppress(psutil.NoSuchProcess):
            processes += [root, *root.children(recursive=True)]
    return processes


def memory(pids: Iterable[int]) -> int:
    """The resident memory of these processes and their descendants, in bytes."""
    total = 0
    for process in with_descendants(find(pids)):
        with suppress(psutil.Error):
            total += process.memory_info().rss
    return total


def stop(roots: Iterable[psutil.Process]) -> None:
    """Send SIGTERM first, because srun must live long enough to cancel its tasks on other machines."""
    processes = with_descendants(roots)
    for process in processes:
        with suppress(psutil.Error):
            process.terminate()
    deadline = time.monotonic() + GRACE_SECONDS
    while any(map(is_alive, processes)) and time.monotonic() < deadline:
        time.sleep(0.05)
    for process in with_descendants(filter(is_alive, processes)):
        with suppress(psutil.Error):
            process.kill()


def is_alive(process: psutil.Process) -> bool:
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def watchdog(folder: str) -> None:
    """Read process ids from standard input, and clean up when it closes, as it does even if the parent is killed."""
    roots = []
    for line in sys.stdin:
        roots += find([int(line)])
    stop(roots)
    shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    watchdog(sys.argv[1])
