"""In which dtype a model is loaded, and whether it must be spread over devices."""

import psutil
import torch

from evaluation.models.checkpoints import kinds
from evaluation.models.checkpoints.checkpoint import Checkpoint, size_in_bytes
from evaluation.models.devices import free_bytes
from evaluation.models.placement import Placement

FOR_WEIGHTS = 0.8  # the share of memory that weights may take; batches need the rest


def plan_memory(checkpoint: Checkpoint, placement: Placement, device: torch.device) -> tuple[str, bool]:
    """The dtype to load in, and whether a device map is needed."""
    if placement.max_memory:
        return placement.dtype, True
    spreads = device.type == "cuda" and placement.device == "auto"
    alone = _memory(device)
    together = sum(_memory(torch.device("cuda", n)) for n in range(torch.cuda.device_count())) if spreads else alone

    stored = size_in_bytes(checkpoint) if checkpoint.quantisation else checkpoint.count_values()

    def needed(dtype: str) -> float:
        return stored * (1 if checkpoint.quantisation else getattr(torch, dtype).itemsize) / FOR_WEIGHTS

    halves = placement.may_halve and needed("bfloat16") <= together < needed(placement.dtype)
    dtype = "bfloat16" if halves and _saved_dtype(checkpoint) == "bfloat16" else placement.dtype
    return dtype, spreads and needed(dtype) > alone


def _memory(device: torch.device) -> int:
    """The free memory. For a CPU it is the total, so that the dtype does not depend on what else is running."""
    if device.type == "cuda":
        return free_bytes(device)
    return torch.mps.recommended_max_memory() if device.type == "mps" else psutil.virtual_memory().total


def _saved_dtype(checkpoint: Checkpoint) -> object:
    assert checkpoint.folder
    config = kinds.parse_json(checkpoint.id, kinds.CONFIG, (checkpoint.folder / kinds.CONFIG).read_bytes())
    parts = [config, config.get("text_config") or {}]
    return next((part[key] for part in parts for key in ("dtype", "torch_dtype") if part.get(key)), None)
