"""Run a masked model's last feed-forward block at the masked position alone.

In BERT's family, everything from the last layer's first LayerNorm onwards treats each position by
itself. Elsewhere the output has the wrong shape or values, and the check at load turns this off.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass
class _Narrowing:
    columns: Tensor  # (lines,)
    calls: int = 0


# A context variable, because threads share the model and its hook.
_current: ContextVar[_Narrowing | None] = ContextVar("narrowing", default=None)


@contextmanager
def only_at(columns: Tensor) -> Iterator[None]:
    """Within this block the body returns (lines, 1, hidden)."""
    token = _current.set(_Narrowing(columns))
    try:
        yield
    finally:
        _current.reset(token)


@torch.inference_mode()
def install(body: nn.Module, sample: Tensor, on_undo: Callable[..., object]) -> None:
    order: list[nn.Module] = []
    norms = [module for module in body.modules() if isinstance(module, nn.LayerNorm)]
    tracers = [norm.register_forward_pre_hook(lambda module, _: order.append(module)) for norm in norms]
    try:
        body(input_ids=sample)
    finally:
        for tracer in tracers:
            tracer.remove()
    last_call = order.count(order[-2])  # ALBERT runs one layer many times

    def narrow(module: nn.Module, inputs: tuple[Tensor, ...]) -> tuple[Tensor] | None:
        if narrowing := _current.get():
            narrowing.calls += 1
            if narrowing.calls == last_call:
                return (inputs[0][torch.arange(len(inputs[0]), device=inputs[0].device), narrowing.columns][:, None],)
        return None

    on_undo(order[-2].register_forward_pre_hook(narrow).remove)
