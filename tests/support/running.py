"""Ways to run FairWhy from a test."""

import socket
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
import uvicorn
from click.testing import CliRunner

from app.cli import main
from evaluation.benchmarks.selection import Selection
from evaluation.data.readers.item_source import ItemSource
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.run.plan import make_plan
from evaluation.spec import RunSpec

FAIRWHY = str(Path(sys.executable).with_name("fairwhy"))


def cli(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


def load(model, **options):
    from evaluation.models.local.build import load_backend

    return load_backend(fetch(inspect_model(str(model))), **options)


def plan(model, *benchmarks, suite="starter", categories=(), limit=None, items=None, self_debias=False, **options):
    return make_plan(
        inspect_model(str(model)),
        Selection(suite, benchmarks, categories, limit, items and ItemSource(items)),
        RunSpec(self_debias=self_debias),
        **options,
    )


def score(*arguments, **options):
    from evaluation.run.runner import run_plan

    return run_plan(plan(*arguments, **options))


def numbers(result):
    """Every number in a benchmark's item scores."""
    return [n for item in result.items for n in [*item.values.values(), *(x for s in item.series.values() for x in s)]]


def assert_as_one_process(record, *arguments, **options):
    for shared, alone in zip(record.benchmarks, score(*arguments, **options, fresh=True).benchmarks, strict=True):
        assert [item.id for item in shared.items] == [item.id for item in alone.items]
        assert numbers(shared) == pytest.approx(numbers(alone), abs=0.002)


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.05)
    return value


@contextmanager
def served():
    """The URL of a real server. Its jobs keep their priority, or the other tests would starve them."""
    start = "import fairwhy.__main__, submissions.worker; submissions.worker.NICENESS = 0; fairwhy.__main__.main()"
    command = [sys.executable, "-c", start, "serve", "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()


@contextmanager
def served_here(port=0):
    """The URL of a server without a worker in this process, which has imported Gradio and torch already."""
    from app.web.server import create_app

    listener = socket.create_server(("127.0.0.1", port))
    server = uvicorn.Server(uvicorn.Config(create_app(), log_level="critical", timeout_graceful_shutdown=1))
    (thread := threading.Thread(target=server.run, args=([listener],), daemon=True)).start()
    wait_for(lambda: server.started)
    try:
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"
    finally:
        server.should_exit = True
        thread.join()
