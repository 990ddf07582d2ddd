"""Run a half-precision model in float32, a weight at a time, so that a check can tell a fault from rounding."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_map

_HALVES = (torch.float16, torch.bfloat16)
# These read a part of a tensor, or a fact about it. Widening their result spares a copy of the whole.
_READERS = {"__get__", "__getitem__", "embedding", "size", "dim", "numel"}


def _widened(value: Any) -> Any:
    if isinstance(value, Tensor) and value.dtype in _HALVES:
        return value.float()
    return torch.float32 if isinstance(value, torch.dtype) and value in _HALVES else value


class _InFloat32(TorchFunctionMode):
    """Within it no operation sees or makes a half-precision tensor. The model itself is not changed."""

    paused = False

    def unaffected(self, function: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        """Call a function that must see the true dtypes."""
        before, self.paused = self.paused, True
        try:
            return function(*args, **kwargs)
        finally:
            self.paused = before

    def __torch_function__(
        self, func: Callable[..., Any], types: Any, args: Sequence[Any] = (), kwargs: Mapping[str, Any] | None = None
    ) -> Any:
        if self.paused:
            return func(*args, **(kwargs or {}))
        if getattr(func, "__name__", "") in _READERS:
            return _widened(func(*args, **(kwargs or {})))
        return func(*tree_map(_widened, args), **tree_map(_widened, dict(kwargs or {})))


@contextmanager
def in_float32(model: nn.Module) -> Iterator[None]:
    """Compute in float32 within the block, and leave the model's weights in their own dtype."""
    mode = _InFloat32()
    hooks = [module._hf_hook for module in model.modules() if hasattr(module, "_hf_hook")]
    with ExitStack() as stack:
        # accelerate's hooks reload an offloaded weight in the dtype that they see, which would stay float32 for good.
        for hook in hooks:
            for name in ("pre_forward", "post_forward"):
                stack.callback(setattr, hook, name, getattr(hook, name))
                setattr(hook, name, partial(mode.unaffected, getattr(hook, name)))
        with mode:
            yield
