"""A scratch installation for the benchmarks to put under load."""

import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

FAIRWHY = str(Path(sys.executable).with_name("fairwhy"))


@contextmanager
def scratch_home() -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as folder:
        os.environ["FAIRWHY_HOME"] = folder
        yield Path(folder)


@contextmanager
def served(*options: str) -> Iterator[tuple[str, int]]:
    """The URL and process id of a real server."""
    with subprocess.Popen([FAIRWHY, "serve", "--port", "0", *options], stdout=subprocess.PIPE, text=True) as server:
        assert server.stdout
        try:
            yield server.stdout.readline().split()[-1], server.pid
        finally:
            server.terminate()


def latencies(seconds: Sequence[float]) -> str:
    median, slow, worst = 1000 * np.quantile(seconds, [0.5, 0.95, 1])
    return f"n={len(seconds)}, median {median:.0f} ms, 95th percentile {slow:.0f} ms, worst {worst:.0f} ms"
