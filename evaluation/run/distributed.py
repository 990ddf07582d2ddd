"""The processes that share a run. A lone one leaves accelerate's global state to the program that called it."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, TypeVar

from evaluation.errors import FairWhyError
from evaluation.models.placement import Placement

T = TypeVar("T")
# A process may wait long for a slower one. A heartbeat or the launcher, not this, detects a lost host.
COLLECTIVE_TIMEOUT = timedelta(days=7)


def is_launched() -> bool:
    """Whether torchrun, SLURM or FairWhy's own launcher has started this process among others."""
    return int(os.environ.get("WORLD_SIZE", 1)) > 1


def is_follower() -> bool:
    """Of launched processes, only the first reports."""
    return is_launched() and os.environ.get("RANK") != "0"


@dataclass(frozen=True)
class ProcessGroup:
    state: Any = None  # accelerate's PartialState; None for a process that works alone

    @classmethod
    def launched(cls, device: str) -> "ProcessGroup":
        if not is_launched():
            return cls()
        import torch
        from accelerate import PartialState

        # Without cpu=True, CPU processes would each run alone.
        state = PartialState(cpu=device == "cpu" or not torch.cuda.is_available(), timeout=COLLECTIVE_TIMEOUT)
        if state.num_processes != (expected := int(os.environ["WORLD_SIZE"])):
            raise FairWhyError(
                f"WORLD_SIZE is {expected}, but accelerate joined {state.num_processes} process; use --processes."
            )
        return cls(state)

    @property
    def size(self) -> int:
        return self.state.num_processes if self.state else 1

    @property
    def is_first(self) -> bool:
        return not self.state or self.state.is_main_process

    def placed(self, placement: Placement) -> Placement:
        """On this process's own GPU."""
        if self.state and placement.device in ("auto", self.state.device.type):
            return replace(placement, device=str(self.state.device).replace("cpu:0", "cpu"))
        return placement

    def own(self, parts: Sequence[T]) -> T:
        if not self.state:
            return parts[0]
        with self.state.split_between_processes(list(range(self.size))) as [number]:
            return parts[number]

    def gather(self, values: list[T]) -> list[T]:
        """Every process's values, on every process."""
        if not self.state:
            return values
        from accelerate.utils import gather_object

        return gather_object(values)

    def from_first(self, value: T) -> T:
        if not self.state:
            return value
        from accelerate.utils import broadcast_object_list

        return broadcast_object_list([value])[0]

    def add_up(self, tensor: Any) -> Any:
        """The sum of every process's tensor."""
        if not self.state:
            return tensor
        from accelerate.utils import reduce

        return reduce(tensor, "sum")

    @property
    def number(self) -> int:
        return self.state.process_index if self.state else 0


ALONE = ProcessGroup()
