"""The first line that a scoring process reads. A remote shell passes no environment on, so this does."""

import json
import os
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from evaluation.errors import FairWhyError
from evaluation.run.release import release

# What running torch needs. These describe one machine, so each host keeps its own.
MACHINE = re.compile(
    r"PATH|HOME|LANG|LC_\w+|TMPDIR|TZ|SYSTEMROOT|VIRTUAL_ENV|PYTHONPATH|(DY)?LD_LIBRARY_PATH|SSH_AUTH_SOCK"
    r"|(OMP|MKL|OPENBLAS|ONEDNN|CUDA|NCCL|GLOO|PYTORCH)_\w+|SLURM_(?!JWT)\w+"
)
_TUNING = re.compile(r"OMP_NUM_THREADS|PYTORCH_\w+")  # these fit any host that has no value of its own


def carried(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: v for name, v in environment.items() if _TUNING.fullmatch(name) or not MACHINE.fullmatch(name)}


@dataclass(frozen=True)
class Greeting:
    """It is JSON, since another release could not unpickle the order that follows."""

    release: str
    environment: dict[str, str] | None  # None: the process keeps the one that it has

    def line(self) -> bytes:
        return json.dumps(asdict(self)).encode() + b"\n"

    @classmethod
    def accept(cls, line: bytes) -> None:
        """Before any library is imported, as they read their settings then."""
        if not line.startswith(b"{") or (content := json.loads(line))["release"] != release():
            raise FairWhyError(
                f"The hosts run different releases of FairWhy (one has {release()}); install the same one on each."
            )
        if (given := cls(**content).environment) is not None:
            own = {name: value for name, value in os.environ.items() if MACHINE.fullmatch(name)}
            os.environ.clear()
            os.environ.update(given | own)
