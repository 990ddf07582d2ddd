"""What a parent and its scoring processes exchange: environment variables, and files in the run's folder.

They use files because launchers do not reliably forward standard input or output.
"""

import json
import re
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from evaluation import errors
from evaluation.errors import FairWhyError
from evaluation.progress import Notice, Progress

# The parent writes these files in the run's folder.
SCRIPT_FILE = "run.py"
SETTINGS_FILE = "settings.json"  # JSON, since another release may be unable to unpickle the plan
PLAN_FILE = "plan.pickle"
# The scoring processes write these.
PROGRESS_FILE = "progress.jsonl"
ERROR_FILE = "error-{}.json"
RECORD_FILE = "record.json"

PROGRESS_SECONDS = 0.25

# What torch and the launchers need of the environment.
_NEEDED = re.compile(
    r"PATH|HOME|USER|LOGNAME|LANG|LC_\w+|TMPDIR|TZ|SYSTEMROOT|VIRTUAL_ENV|PYTHONPATH|(DY)?LD_LIBRARY_PATH"
    r"|(LOCAL_)?(RANK|WORLD_SIZE)|MASTER_(ADDR|PORT)"
    r"|(OMP|MKL|OPENBLAS|ONEDNN|CUDA|NCCL|GLOO|PYTORCH|TORCHELASTIC|PET|ACCELERATE|SLURM|SRUN)_\w+"
)
_SECRET = re.compile(r"JWT|TOKEN|SECRET|PASSW|CREDENTIAL|_KEY")


def without_secrets(environment: Mapping[str, str]) -> dict[str, str]:
    """Keep only the variables that are known to be needed."""
    return {name: value for name, value in environment.items() if _NEEDED.fullmatch(name) and not _SECRET.search(name)}


def progress_writer(folder: Path) -> Progress:
    last_stage, last_time = "", 0.0

    def write(stage: str, share: float | None) -> None:
        nonlocal last_stage, last_time
        if stage != last_stage or share == 1 or time.monotonic() - last_time > PROGRESS_SECONDS:
            last_stage, last_time = stage, time.monotonic()
            # Other machines see a write to a network file system once the file is closed.
            with suppress(OSError), (folder / PROGRESS_FILE).open("a") as file:
                print(json.dumps({"stage": stage, "share": share, "notice": isinstance(stage, Notice)}), file=file)

    return write


def relay_progress(folder: Path, offset: int, progress: Progress) -> int:
    """Report the complete lines from `offset` on, and return the offset after them."""
    # It is opened anew each time, or a network file system would serve its cached copy.
    with (folder / PROGRESS_FILE).open("rb") as file:
        file.seek(offset)
        *lines, _incomplete = file.read().split(b"\n")
    for event in map(json.loads, lines):
        progress(Notice(event["stage"]) if event["notice"] else event["stage"], event["share"])
    return offset + sum(len(line) + 1 for line in lines)


def write_error(folder: Path, error: FairWhyError) -> None:
    content = json.dumps({"type": type(error).__name__, "message": str(error)})
    (folder / ERROR_FILE.format(secrets.token_hex(4))).write_text(content)


def read_errors(folder: Path) -> list[FairWhyError]:
    reported = []
    for path in folder.glob(ERROR_FILE.format("*")):
        with suppress(ValueError):  # it is still being written
            error = json.loads(path.read_text())
            reported.append(getattr(errors, error["type"], FairWhyError)(error["message"]))
    return reported
