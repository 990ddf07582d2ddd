"""The torch device that a name stands for."""

import torch

from evaluation.errors import InputError


def choose_device(name: str) -> torch.device:
    counts = {"cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available()), "cpu": 1}
    device = torch.device(next(kind for kind, count in counts.items() if count) if name == "auto" else name)
    if (device.index or 0) >= counts[device.type]:
        raise InputError(f"The device {name} is not available here; use --device cpu.")
    return device
