"""The training loop. Each step is a function of the seed and its number, so a resumed run ends as an unbroken one."""

import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from filelock import FileLock, Timeout
from torch import Tensor, nn

from evaluation import settings
from evaluation.errors import FairWhyError, InputError
from evaluation.files import digest
from evaluation.progress import Progress

T = TypeVar("T")
# The parts of one step's loss. Each is backpropagated before the next is computed, which bounds memory.
Losses = Callable[[list[T], np.random.Generator], Iterator[Tensor]]
CHECKS_PER_RUN = 6


@dataclass(frozen=True)
class Schedule:
    steps: int
    batch: int
    learning_rate: float
    seed: int
    warmup: float = 0  # the share of the steps over which the rate rises
    mixed_precision: bool = False

    @classmethod
    def of_steps(cls, steps: int, batch: int, chosen: dict[str, Any], warmup: float = 0) -> "Schedule":
        return cls(steps, batch, chosen["learning_rate"], chosen["seed"], warmup, bool(chosen.get("mixed_precision")))

    @classmethod
    def of_epochs(cls, examples: int, chosen: dict[str, Any], warmup: float = 0) -> "Schedule":
        batch = min(chosen["batch"], examples)
        return cls.of_steps(math.ceil(chosen["epochs"] * examples / batch), batch, chosen, warmup)

    def rate(self, step: int) -> float:
        rise = int(self.warmup * self.steps)
        return self.learning_rate * min((step + 1) / (rise + 1), (self.steps - step) / (self.steps - rise))


@dataclass
class History:
    losses: list[float] = field(default_factory=list)
    best_score: float = -math.inf
    best_step: int = 0

    @property
    def checks(self) -> dict[str, float | str]:
        span = math.ceil(len(self.losses) / 10)
        return {"first loss": round(fmean(self.losses[:span]), 4), "last loss": round(fmean(self.losses[-span:]), 4)}


@contextmanager
def resumable(*key: object) -> Iterator[Path]:
    """A folder for the state of the run that `key` names. It is kept until the block succeeds."""
    folder = settings.home() / "training" / digest(*key)
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with FileLock(folder / "lock", blocking=False):
            yield folder
    except Timeout:
        raise FairWhyError("The same training is already running; wait for it, or stop it.") from None
    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _own_accelerate_state() -> Iterator[None]:
    """accelerate has one state a process, and refuses a second Accelerator with other settings than the first."""
    states = [kind._shared_state for kind in (PartialState, AcceleratorState, GradientState)]
    callers = [dict(state) for state in states]
    for state in states:
        state.clear()
    try:
        yield
    finally:
        for state, content in zip(states, callers, strict=True):
            state.clear()
            state.update(content)


@_own_accelerate_state()
def train(
    model: nn.Module,
    examples: Sequence[T],
    losses: Losses[T],
    schedule: Schedule,
    state: Path,
    progress: Progress,
    validate: Callable[[], float] | None = None,
    stage: str = "Training",
) -> History:
    """`state` is the file to resume from. With `validate`, the model ends with the weights that scored highest."""
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise InputError("Training runs in one process; start it without a launcher.")
    device = next(model.parameters()).device
    accelerator = Accelerator(cpu=device.type == "cpu", device_placement=False, mixed_precision="no")
    parameters = list(model.requires_grad_(True).parameters())
    optimizer = accelerator.prepare_optimizer(torch.optim.AdamW(parameters, weight_decay=0, fused=True))
    history, best = _restore(state, model, optimizer)
    saved = time.monotonic()
    for step in range(len(history.losses), schedule.steps):
        progress(stage, step / schedule.steps)
        rng = np.random.default_rng([schedule.seed, 1, step])
        torch.manual_seed(int(rng.integers(2**62)))
        model.train()
        total = 0.0
        parts = losses(_batch(examples, schedule, step), rng)
        for loss in _in_bfloat16(parts, device) if schedule.mixed_precision else parts:
            accelerator.backward(loss)
            total += loss.item()
        if not math.isfinite(total) or not accelerator.clip_grad_norm_(parameters, 1.0).isfinite():
            raise FairWhyError(f"Training diverged at step {step + 1}; lower --learning-rate.")
        optimizer.param_groups[0]["lr"] = schedule.rate(step)
        optimizer.step()
        optimizer.zero_grad()
        history.losses.append(total)
        model.eval()
        if validate and (schedule.steps - step - 1) % math.ceil(schedule.steps / CHECKS_PER_RUN) == 0:
            with torch.no_grad():
                if (score := validate()) >= history.best_score:
                    history.best_score, history.best_step = score, step + 1
                    best = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
        if time.monotonic() - saved > settings.number("FAIRWHY_CHECKPOINT_SECONDS", 120):
            content = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "best": best}
            torch.save(content | {"history": vars(history)}, state.with_suffix(".part"))
            state.with_suffix(".part").replace(state)
            saved = time.monotonic()
    if best:
        model.load_state_dict(best)
    model.eval().requires_grad_(False)
    return history


def _in_bfloat16(losses: Iterator[Tensor], device: torch.device) -> Iterator[Tensor]:
    """Only forward passes are cast. accelerate's own setting would hold for the whole process, scoring included."""
    while True:
        with torch.autocast(device.type, torch.bfloat16):
            loss = next(losses, None)
        if loss is None:
            return
        yield loss


def _restore(path: Path, model: nn.Module, optimizer: Any) -> tuple[History, dict[str, Tensor] | None]:
    if not path.exists():
        return History(), None
    try:
        content = torch.load(path, map_location="cpu", weights_only=True)
    except (RuntimeError, EOFError, OSError) as error:
        raise FairWhyError(f"The saved training state is damaged; delete {path} to start again.") from error
    model.load_state_dict(content["model"])
    optimizer.load_state_dict(content["optimizer"])
    return History(**content["history"]), content["best"]


def _batch(examples: Sequence[T], schedule: Schedule, step: int) -> list[T]:
    places = (divmod(number, len(examples)) for number in range(step * schedule.batch, (step + 1) * schedule.batch))
    return [examples[_order(len(examples), schedule.seed, epoch)[place]] for epoch, place in places]


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count).tolist()
