"""Run a plan in child processes, started directly or through a command such as srun. This side imports no torch."""

import json
import os
import pickle
import shlex
import shutil
import signal
import stat
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, TransientError
from evaluation.progress import Progress, silent
from evaluation.records import RunRecord
from evaluation.run import process_tree, protocol
from evaluation.run.plan import Plan
from evaluation.run.release import release

MAX_PROCESSES = 256
POLL_SECONDS = 0.2
# Launchers find their own settings through these. The scoring processes of a sandboxed run drop them.
_LAUNCHER_SETTINGS = ("HF_HOME", "XDG_CACHE_HOME")
# If a launcher started this process too, its rank must not pass for that of a child.
_OWN_RANK = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE", "SLURM_STEP_NUM_TASKS")
_SCRIPT = "#!{python}\nfrom evaluation.run.process import main\n\nmain(__file__)\n"

Child = subprocess.Popen[bytes]


def parse_command(text: str) -> list[str]:
    """Split the value of --launch-with into words, and check that jobs can be started with it."""
    try:
        command = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--launch-with is not a valid command ({error}).") from error
    if not command:
        raise InputError("--launch-with is empty; give a command such as srun or torchrun.")
    if not shutil.which(command[0], path=_search_path()):
        raise InputError(f"--launch-with starts {command[0]}, which was not found; install it, or give its full path.")
    mode = settings.home().stat().st_mode
    if mode & (stat.S_IWGRP | stat.S_IWOTH) and not mode & stat.S_ISVTX:
        raise InputError(f"Other users could replace a job's script in {settings.home()}; run `chmod go-w` on it.")
    return command


def _search_path() -> str:
    """Search this Python's own programs first, since another torchrun would start a Python that lacks FairWhy."""
    return os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])


def launch(
    plan: Plan,
    progress: Progress = silent,
    *,
    processes: int = 1,
    command: Sequence[str] = (),
    sandbox: Mapping[str, str] | None = None,
    niceness: int = 0,
    log: IO[bytes] | None = None,
    watch: Callable[[Sequence[int]], None] = lambda pids: None,
) -> RunRecord:
    """Score the plan in `processes` children, or in the processes that `command` starts when it is given a script.

    With `sandbox`, the scoring processes get those environment variables, and inherit only what torch needs.
    `watch` is called several times a second with the children's ids, and may raise to end the run.
    """
    progress("Starting", None)
    inherited = dict(os.environ) if sandbox is None else protocol.without_secrets(os.environ)
    added = {**(sandbox or {}), "FAIRWHY_HOME": str(settings.home())}
    options = {"environment": added, "sandboxed": sandbox is not None, "niceness": niceness, "local": not command}
    # Other machines see only FAIRWHY_HOME. Either way, the new folder is closed to other users.
    parent = settings.home() if command else None
    with tempfile.TemporaryDirectory(prefix="fairwhy-run-", dir=parent, ignore_cleanup_errors=True) as temporary:
        folder = Path(temporary)
        script = _write_inputs(folder, plan, options)
        environment = {name: value for name, value in inherited.items() if name not in _OWN_RANK} | added
        with _supervised(folder, log) as start:
            if command:
                children = [start([*command, script], environment | _launcher_variables())]
            else:
                children = [
                    start([sys.executable, script], environment | _rank_variables(rank, processes))
                    for rank in range(processes)
                ]
            _wait(children, folder, progress, watch, command)
        if not (folder / protocol.RECORD_FILE).exists():
            raise FairWhyError("The --launch-with command ended without a result; it must wait for its script.")
        return RunRecord.model_validate_json((folder / protocol.RECORD_FILE).read_bytes())


def _write_inputs(folder: Path, plan: Plan, options: Mapping[str, object]) -> str:
    """Return the path of a file that is both a Python script, for torchrun, and a program, for srun."""
    (folder / protocol.SETTINGS_FILE).write_text(json.dumps({"release": release(), **options}))
    (folder / protocol.PLAN_FILE).write_bytes(pickle.dumps(plan))
    (folder / protocol.PROGRESS_FILE).touch()
    script = folder / protocol.SCRIPT_FILE
    script.write_text(_SCRIPT.format(python=sys.executable))
    script.chmod(0o700)
    return str(script)


def _rank_variables(rank: int, size: int) -> dict[str, str]:
    if size == 1:
        return {}
    return {"RANK": str(rank), "LOCAL_RANK": str(rank), "WORLD_SIZE": str(size), "LOCAL_WORLD_SIZE": str(size)}


def _launcher_variables() -> dict[str, str]:
    own = {name: os.environ[name] for name in _LAUNCHER_SETTINGS if name in os.environ}
    # By default, srun lets the other tasks wait for one that has died.
    return {**own, "SLURM_KILL_BAD_EXIT": "1", "PATH": _search_path()}


@contextmanager
def _supervised(folder: Path, log: IO[bytes] | None) -> Iterator[Callable[[list[str], dict[str, str]], Child]]:
    """Provide a function that starts children. They are stopped when the block ends, or when this process dies."""
    children: list[Child] = []
    # -P keeps the working folder off the import path, so that a user's own files shadow nothing.
    watchdog_command = [sys.executable, "-P", "-m", process_tree.__name__, str(folder)]
    watchdog = subprocess.Popen(watchdog_command, stdin=subprocess.PIPE, bufsize=0, process_group=0)

    def start(command: list[str], environment: dict[str, str]) -> Child:
        child = _start(command, environment, log)
        children.append(child)
        assert watchdog.stdin
        watchdog.stdin.write(f"{child.pid}\n".encode())
        return child

    with watchdog:
        try:
            yield start
        finally:
            process_tree.stop(process_tree.find(child.pid for child in children if child.poll() is None))
            for child in children:
                child.wait()
            watchdog.kill()


def _start(command: list[str], environment: dict[str, str], log: IO[bytes] | None) -> Child:
    try:
        return subprocess.Popen(
            command,
            stdin=subprocess.DEVNULL,
            stdout=log or 2,  # this process's standard output may be reserved for JSON
            stderr=log,
            env={**environment, "PYTHONSAFEPATH": "1"},
            process_group=0,  # out of Ctrl-C's reach; in a session of its own, Linux would ignore its niceness
        )
    except OSError as error:
        raise FairWhyError(f"{Path(command[0]).name} could not be run ({error.strerror}).") from error


def _wait(
    children: Sequence[Child],
    folder: Path,
    progress: Progress,
    watch: Callable[[Sequence[int]], None],
    command: Sequence[str],
) -> None:
    """Relay progress until every child has succeeded, and raise as soon as one fails."""
    offset = 0
    while True:
        # In this order, whatever a process wrote before it ended is read in the same round.
        statuses = [child.poll() for child in children]
        failures = protocol.read_errors(folder)
        offset = protocol.relay_progress(folder, offset, progress)
        exits = sorted(status for status in statuses if status)
        if exits and (not failures or (exits[0] < 0 and not command)):
            raise _exit_error(exits[0], command)
        if failures:
            # When one process fails, the others report a lost connection, which is not the cause.
            raise min(failures, key=lambda error: isinstance(error, TransientError))
        if None not in statuses:
            return
        watch([child.pid for child in children if child.returncode is None])
        time.sleep(POLL_SECONDS)


def _exit_error(status: int, command: Sequence[str]) -> FairWhyError:
    """Explain a child that ended without reporting an error."""
    how = f"was ended by {signal.Signals(-status).name}" if status < 0 else f"stopped with status {status}"
    if command:  # a launcher's status does not tell a killed or preempted task from a mistake, so both are retried
        return TransientError(f"{Path(command[0]).name} {how}; the job's log may say why.")
    if -status in (signal.SIGKILL, signal.SIGTERM):
        return TransientError(f"The scoring process {how}, which often means too little memory; run again to resume.")
    return FairWhyError(f"The scoring process {how}; run again to resume.")
