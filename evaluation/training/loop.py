"""The training loop. Each step is a function of the seed and its number, so a resumed run ends as an unbroken one."""

import math
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from functools import lru_cache, partial
from itertools import islice
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.state import AcceleratorState, GradientState, PartialState
from filelock import FileLock, Timeout
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from evaluation import settings
from evaluation.errors import FairWhyError, InputError
from evaluation.files import digest
from evaluation.progress import Progress, Tick
from evaluation.run.distributed import ALONE, ProcessGroup, is_launched

T = TypeVar("T")
# A part of one step's loss. Each is backpropagated before the next is computed, which bounds memory, and processes
# take turns at them.
Part = Callable[[], Tensor]
Losses = Callable[[list[T], np.random.Generator], Iterable[Part]]
CHECKS_PER_RUN = 6
STEPS_SORTED_TOGETHER = 16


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
def resumable(*key: object, process_group: ProcessGroup = ALONE) -> Iterator[Path]:
    """A folder for the state of the run that `key` names. It is kept until the block succeeds."""
    folder = settings.home() / "training" / digest(*key)
    if not process_group.is_first:  # it neither reads nor writes there
        yield folder
        return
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


def train(
    model: nn.Module,
    examples: Sequence[T],
    losses: Losses[T],
    schedule: Schedule,
    state: Path,
    progress: Progress,
    validate: Callable[[], float] | None = None,
    stage: str = "Training",
    process_group: ProcessGroup = ALONE,
    length: Callable[[T], int] | None = None,
) -> History:
    """`state` is the file to resume from. With `validate`, the model ends with the weights that scored highest.

    With `length`, a step's examples are about equally long, so that little of it is padding.
    """
    if is_launched() and process_group.size == 1:
        raise InputError("This training runs in one process; start it without a launcher, or give distributed=True.")
    with _own_accelerate_state() if process_group.size == 1 else nullcontext():
        batch = (
            partial(_even_batch, examples, list(map(length, examples)), schedule)
            if length
            else partial(_batch, examples, schedule)
        )
        return _train(model, batch, losses, schedule, state, partial(progress, stage), validate, process_group)


def _train(
    model: nn.Module,
    batch: Callable[[int], list[T]],
    losses: Losses[T],
    schedule: Schedule,
    state: Path,
    tick: Tick,
    validate: Callable[[], float] | None,
    process_group: ProcessGroup,
) -> History:
    device = next(model.parameters()).device
    accelerator = Accelerator(cpu=device.type == "cpu", device_placement=False, mixed_precision="no")
    parameters = list(model.requires_grad_(True).parameters())
    optimizer = accelerator.prepare_optimizer(torch.optim.AdamW(parameters, weight_decay=0, fused=True))
    history, best = _restore(state, model, optimizer, process_group)
    saved = time.monotonic()
    for step in range(len(history.losses), schedule.steps):
        tick(step / schedule.steps)
        rng = np.random.default_rng([schedule.seed, 1, step])
        seed, own = int(rng.integers(2**62)), torch.zeros((), device=device)
        model.train()
        parts = enumerate(losses(batch(step), rng))
        for number, part in islice(parts, process_group.number, None, process_group.size):
            torch.manual_seed(seed + number)  # so that dropout does not depend on which process has the part
            # Only forward passes are cast. accelerate's own setting would hold for the whole process, scoring included.
            with _in_bfloat16(device) if schedule.mixed_precision else nullcontext():
                loss = part()
            accelerator.backward(loss)
            own += loss.detach()
        for parameter in parameters if process_group.size > 1 else ():
            parameter.grad = process_group.add_up(
                torch.zeros_like(parameter) if parameter.grad is None else parameter.grad
            )
        total = float(process_group.add_up(own))
        if not math.isfinite(total) or not accelerator.clip_grad_norm_(parameters, 1.0).isfinite():
            raise FairWhyError(f"Training diverged at step {step + 1}; lower --learning-rate.")
        optimizer.param_groups[0]["lr"] = schedule.rate(step)
        optimizer.step()
        optimizer.zero_grad()
        history.losses.append(total)
        model.eval()
        if not process_group.is_first:
            continue
        if validate and (schedule.steps - step - 1) % math.ceil(schedule.steps / CHECKS_PER_RUN) == 0:
            with torch.no_grad():
                if (score := validate()) >= history.best_score:
                    history.best_score, history.best_step = score, step + 1
                    best = {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
        if time.monotonic() - saved > settings.checkpoint_seconds():
            content = {"model": model.state_dict(), "optimizer": optimizer.state_dict(), "best": best}
            torch.save(content | {"history": vars(history)}, state.with_suffix(".part"))
            state.with_suffix(".part").replace(state)
            saved = time.monotonic()
    if best:
        model.load_state_dict(best)
    model.eval().requires_grad_(False)
    return history


@contextmanager
def _in_bfloat16(device: torch.device) -> Iterator[None]:
    """A CPU's fused attention is slow to differentiate in bfloat16, so there the plain one is used."""
    attention = sdpa_kernel(SDPBackend.MATH) if device.type == "cpu" else nullcontext()
    with torch.autocast(device.type, torch.bfloat16), attention:
        yield


def _restore(
    path: Path, model: nn.Module, optimizer: Any, process_group: ProcessGroup
) -> tuple[History, dict[str, Tensor] | None]:
    try:
        content = (
            torch.load(path, map_location="cpu", weights_only=True)
            if process_group.is_first and path.exists()
            else None
        )
    except (RuntimeError, EOFError, OSError) as error:
        raise FairWhyError(f"The saved training state is damaged; delete {path} to start again.") from error
    if not (content := process_group.from_first(content)):
        return History(), None
    model.load_state_dict(content["model"])
    optimizer.load_state_dict(content["optimizer"])
    return History(**content["history"]), content["best"]


def _batch(examples: Sequence[T], schedule: Schedule, step: int) -> list[T]:
    places = (divmod(number, len(examples)) for number in range(step * schedule.batch, (step + 1) * schedule.batch))
    return [examples[_order(len(examples), schedule.seed, epoch)[place]] for epoch, place in places]


def _even_batch(examples: Sequence[T], lengths: Sequence[int], schedule: Schedule, step: int) -> list[T]:
    """Some consecutive steps pool their examples, sort them by length, and take the slices in a random order."""
    first = step - step % STEPS_SORTED_TOGETHER
    steps = range(first, min(first + STEPS_SORTED_TOGETHER, schedule.steps))
    drawn = (number for each in steps for number in _batch(range(len(examples)), schedule, each))
    pooled = sorted(drawn, key=lengths.__getitem__)
    start = np.random.default_rng([schedule.seed, 2, first]).permutation(len(steps))[step - first] * schedule.batch
    return [examples[number] for number in pooled[start : start + schedule.batch]]


@lru_cache(2)
def _order(count: int, seed: int, epoch: int) -> list[int]:
    return np.random.default_rng([seed, 0, epoch]).permutation(count).tolist()
