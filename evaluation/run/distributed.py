"""The processes that share a run, as torchrun, `accelerate launch`, srun or --processes started them."""

import os
import re
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import timedelta
from pathlib import Path
from typing import Any, TypeVar

from evaluation.errors import FairWhyError, NetworkError, first_line
from evaluation.models.placement import Placement
from evaluation.run.release import check_release, release

T = TypeVar("T")
# A process may wait long for a slower one. Noticing a lost machine is the launcher's job.
COLLECTIVE_TIMEOUT = timedelta(days=7)
# By default, srun does not stop the other tasks when one fails before it has joined them.
JOIN_TIMEOUT = timedelta(minutes=15)


def _srun_variables() -> dict[str, str]:
    """Translate the variables of one of srun's tasks into those of torch.distributed. Explicit settings win."""
    slurm = os.environ
    # A batch script has SLURM_NTASKS too, and so does a shell from `srun --pty`, yet each is a single process.
    size = int(slurm.get("SLURM_STEP_NUM_TASKS", 1))
    if size == 1 or "SLURM_PTY_PORT" in slurm or "WORLD_SIZE" in slurm:
        return {}
    first_host = re.sub(r"\[(\d+)[^]]*]", r"\1", slurm["SLURM_STEP_NODELIST"]).split(",")[0]  # gpu[03-07] is gpu03
    step = int(slurm["SLURM_JOB_ID"]) * 16 + int(slurm["SLURM_STEP_ID"])  # steps on one node need different ports
    return {
        "WORLD_SIZE": str(size),
        "RANK": slurm["SLURM_PROCID"],
        "LOCAL_RANK": slurm["SLURM_LOCALID"],
        "LOCAL_WORLD_SIZE": re.split(r"\D", slurm["SLURM_STEP_TASKS_PER_NODE"])[0],  # written as 4(x2),3
        "MASTER_ADDR": slurm.get("MASTER_ADDR", first_host),
        "MASTER_PORT": slurm.get("MASTER_PORT", str(20_000 + step % 9_000)),
    }


def _variable(name: str, default: int) -> int:
    return int(_srun_variables().get(name) or os.environ.get(name) or default)


def is_launched() -> bool:
    """Whether a launcher has started this process as one of several."""
    return _variable("WORLD_SIZE", 1) > 1


def is_follower() -> bool:
    """Whether this is one of several processes, and not the first, which alone prints results."""
    return is_launched() and _variable("RANK", 0) != 0


def join_with_gloo(store: Path | None) -> None:
    """Connect scoring processes. They exchange only small Python objects, so gloo serves on GPUs as well.

    With the file `store`, they are all on this machine, find each other through that file, and use loopback only.
    """
    if not is_launched():
        return
    import torch

    options = _join_srun_tasks() if _srun_variables() else {}
    rank, size = _variable("RANK", 0), _variable("WORLD_SIZE", 1)
    if store:
        os.environ["GLOO_SOCKET_IFNAME"] = "lo0" if sys.platform == "darwin" else "lo"
        threads = os.environ.setdefault("OMP_NUM_THREADS", str(max(1, torch.get_num_threads() // size)))
        torch.set_num_threads(int(threads))
        options = {"init_method": f"file://{store}", "rank": rank, "world_size": size}
    with _communicating():
        torch.distributed.init_process_group("gloo", timeout=COLLECTIVE_TIMEOUT, **options)


def _join_srun_tasks() -> dict[str, Any]:
    """Wait for srun's other tasks, and return the arguments that `init_process_group` needs."""
    import torch

    os.environ.update(_srun_variables())
    if torch.distributed.is_initialized():
        return {}
    with _communicating():
        store, rank, size = next(torch.distributed.rendezvous("env://", timeout=JOIN_TIMEOUT))
    store.set_timeout(COLLECTIVE_TIMEOUT)
    return {"store": store, "rank": rank, "world_size": size}


@contextmanager
def _communicating() -> Iterator[None]:
    """Report a broken connection as a failure that is worth retrying: usually, another process was killed."""
    try:
        yield
    except RuntimeError as error:
        raise NetworkError(f"The processes could not reach each other ({first_line(error)}); run again.") from error


@dataclass(frozen=True)
class ProcessGroup:
    """A process that works alone has no `state`, and leaves accelerate's global state to the calling program."""

    state: Any = None  # accelerate's PartialState

    @classmethod
    def launched(cls, device: str) -> "ProcessGroup":
        """Join the other processes that the launcher started, if there are any."""
        if not is_launched():
            return cls()
        import torch
        from accelerate import PartialState

        options = _join_srun_tasks() if _srun_variables() else {}
        # Without cpu=True, CPU processes would each run alone.
        cpu = device == "cpu" or not torch.cuda.is_available()
        state = PartialState(cpu=cpu, timeout=COLLECTIVE_TIMEOUT, **options)
        if state.num_processes != (expected := int(os.environ["WORLD_SIZE"])):
            raise FairWhyError(
                f"WORLD_SIZE is {expected}, but accelerate joined {state.num_processes} process; use --processes."
            )
        group = cls(state)
        check_release(group.gather([release()]))
        return group

    @property
    def size(self) -> int:
        return self.state.num_processes if self.state else 1

    @property
    def is_first(self) -> bool:
        return not self.state or self.state.is_main_process

    def placed(self, placement: Placement) -> Placement:
        """Move the placement to this process's own GPU."""
        if self.state and placement.device in ("auto", self.state.device.type):
            return replace(placement, device=str(self.state.device).replace("cpu:0", "cpu"))
        return placement

    def own(self, parts: Sequence[T]) -> T:
        """Pick this process's part, given one for each process."""
        if not self.state:
            return parts[0]
        with self.state.split_between_processes(list(range(self.size))) as [rank]:
            return parts[rank]

    def gather(self, values: list[T]) -> list[T]:
        """Concatenate the values of all processes. Each process gets the result."""
        if not self.state:
            return values
        from accelerate.utils import gather_object

        with _communicating():
            return gather_object(values)

    def agree(self, value: object) -> bool:
        """Whether all processes hold an equal value."""
        return all(other == value for other in self.gather([value]))

    def broadcast(self, value: T) -> T:
        """Give every process the value of the first."""
        if not self.state:
            return value
        from accelerate.utils import broadcast_object_list

        with _communicating():
            return broadcast_object_list([value])[0]

    def all_reduce(self, tensor: Any) -> Any:
        """Sum the tensors of all processes."""
        if not self.state:
            return tensor
        from accelerate.utils import reduce

        return reduce(tensor, "sum")

    @property
    def rank(self) -> int:
        return self.state.process_index if self.state else 0


ALONE = ProcessGroup()
