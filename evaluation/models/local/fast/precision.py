"""Run a half-precision model in float32, a weight at a time, so that a check can tell a fault from rounding."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

_HALVES = (torch.float16, torch.bfloat16)
# These read a part of a tensor, or a fact about it. Widening their result spares a copy of the whole.
_READERS = {"__get__", "__getitem__", "embedding", "size", "dim", "numel"}


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in _HALVES:
        return value.float()
    return torch.float32 if isinstance(value, torch.dtype) and value in _HALVES else value


class InFloat32(TorchFunctionMode):
    """Within it no operation sees or makes a half-precision tensor. The model itself is not changed."""

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if getattr(func, "__name__", "") in _READERS:
            return _widened(func(*args, **(kwargs or {})))
        return func(*tree_map(_widened, args), **tree_map(_widened, dict(kwargs or {})))
