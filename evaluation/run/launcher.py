"""Run a plan in child processes, on this machine or several. This side imports no torch."""

import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import tomllib
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pydantic import Field, ValidationError

from evaluation import errors, settings
from evaluation.data.readers.text_files import read_text
from evaluation.errors import FairWhyError, InputError, TransientError
from evaluation.progress import Notice, Progress, silent
from evaluation.records import Frozen, RunRecord, first_problem
from evaluation.run.greeting import Greeting, carried
from evaluation.run.plan import Plan
from evaluation.run.release import release

MAX_PROCESSES = 256


class Host(Frozen):
    name: str = "this machine"
    command: tuple[str, ...] = ()  # what runs a program there, as ["ssh", "node2"]; empty for this machine
    python: str = sys.executable
    processes: int = Field(default=1, ge=1, le=MAX_PROCESSES)
    interface: str | None = None  # the network interface through which it reaches the others


class Launcher(Frozen):
    hosts: list[Host] = Field(default=[Host()], min_length=1)
    address: str | None = None  # of the first host, which is this machine
    port: int = Field(default=29500, ge=1, le=65535)
    timeout: float = Field(default=30, gt=0)  # seconds of silence after which a host counts as lost
    start_timeout: float = Field(default=180, gt=0)

    @classmethod
    def local(cls, processes: int = 1) -> "Launcher":
        return cls(hosts=[Host(processes=processes)])

    @classmethod
    def chosen(cls, processes: int | None, file: Path | None) -> "Launcher":
        if processes and file:
            raise InputError("Give --processes or --launcher, not both.")
        if processes is not None and not 1 <= processes <= MAX_PROCESSES:
            raise InputError(f"The processes must number from 1 to {MAX_PROCESSES}.")
        return cls.read(file) if file else cls.local(processes or 1)

    @classmethod
    def read(cls, path: Path) -> "Launcher":
        try:
            launcher = cls.model_validate(tomllib.loads(read_text(path)))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path.name} is not valid TOML ({error}).") from error
        except ValidationError as error:
            raise InputError(f"{path.name} is not a launcher file ({first_problem(error)}).") from error
        names = {host.name for host in launcher.hosts}
        if len(launcher.hosts) > 1 and (not launcher.address or len(names) < len(launcher.hosts)):
            raise InputError(f"{path.name} lists several hosts, so it needs an address, and a name for each.")
        return launcher

    @property
    def seats(self) -> list[tuple[Host, int]]:
        """Each process's host, and its number on that host."""
        return [(host, local) for host in self.hosts for local in range(host.processes)]


@dataclass(frozen=True)
class Order:
    """What a process reads from its standard input, after the greeting."""

    plan: Plan
    launcher: Launcher
    number: int
    folder: Path  # the first process writes the record here
    niceness: int


RECORD_FILE = "record.json"


def launch(
    plan: Plan,
    launcher: Launcher,
    progress: Progress = silent,
    *,
    log: IO[bytes] | None = None,
    environment: Mapping[str, str] | None = None,
    watch: Callable[[Sequence[int]], None] = lambda pids: None,
    niceness: int = 0,
) -> RunRecord:
    """`watch` is called at least once a second with the children's ids, and may raise to end the run.

    With `environment`, the processes on every host have its settings, and of their own only what their machine needs.
    """
    events: queue.Queue[tuple[int, dict[str, Any]]] = queue.Queue()
    progress("Starting", None)
    own = {**(os.environ if environment is None else environment), "FAIRWHY_HOME": str(settings.home())}
    greeting = Greeting(release(), None if environment is None else carried(own))
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(dir=settings.home(), prefix="run-")))
        children = []
        for number, (host, _) in enumerate(launcher.seats):
            child = _start(host, log, own)
            stack.callback(_stop, child)
            children.append(child)
            order = Order(plan, launcher, number, folder, niceness)
            threading.Thread(target=_converse, args=(child, greeting, order, events), daemon=True).start()
        running = len(children)
        while running:
            watch([child.pid for child in children])
            try:
                number, event = events.get(timeout=1)
            except queue.Empty:
                continue
            if "error" in event:
                raise getattr(errors, event["error"], FairWhyError)(event["message"])
            if event.get("exit"):
                raise _death(launcher.seats[number][0], event["exit"])
            if "exit" in event:
                running -= 1
            elif number == 0:
                progress(Notice(event["stage"]) if event["notice"] else event["stage"], event["share"])
        return RunRecord.model_validate_json((folder / RECORD_FILE).read_bytes())


def _start(host: Host, log: IO[bytes] | None, environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    # -P keeps the working folder off the import path, so a user's own app.py shadows nothing.
    command = [*host.command, host.python, "-P", "-m", "evaluation.run.process"]
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=log,
            env={**environment, "PYTHONSAFEPATH": "1"},
            process_group=0,  # out of Ctrl-C's reach; in a session of its own, Linux would ignore its niceness
        )
    except OSError as error:
        raise InputError(f"{command[0]} could not be run ({error.strerror}); check the launcher file.") from error


def _converse(child: subprocess.Popen[bytes], greeting: Greeting, order: Order, events: queue.Queue) -> None:
    assert child.stdin and child.stdout
    with suppress(OSError, ValueError):  # a child that died at once is reported by its exit status
        child.stdin.write(greeting.line())
        pickle.dump(order, child.stdin)
        child.stdin.flush()  # left open: the child ends when it closes, and so dies with this process
    with child.stdout:
        for line in child.stdout:
            if line.startswith(b'{"'):  # a login banner may come first
                with suppress(ValueError):
                    events.put((order.number, json.loads(line)))
    events.put((order.number, {"exit": child.wait()}))


def _stop(child: subprocess.Popen[bytes]) -> None:
    child.kill()
    child.wait()
    with suppress(OSError):
        if child.stdin:
            child.stdin.close()


def _death(host: Host, status: int) -> FairWhyError:
    if status < 0:
        how = f"was ended by {signal.Signals(-status).name}, which often means too little memory"
    else:
        how = f"stopped with status {status}" + (
            ", as it does where FairWhy is missing or older" if host.command else ""
        )
    kind = TransientError if -status in (signal.SIGKILL, signal.SIGTERM) else FairWhyError  # not of its own doing
    return kind(f"The scoring process on {host.name} {how}; run it again to resume.")
