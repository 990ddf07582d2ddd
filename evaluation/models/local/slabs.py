"""An output head on a CPU, a slab of the vocabulary at a time. In one product, MKL runs it at half its speed."""

from collections.abc import Callable

import torch
from torch import Tensor, nn

SLAB = 1024  # its weights stay in the processor's cache


class SlabLinear(nn.Linear):
    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        outputs = rows.new_empty(len(rows), self.out_features)
        for weight, part in zip(self.weight.split(SLAB), outputs.split(SLAB, dim=1), strict=True):
            torch.mm(rows, weight.T, out=part)
        if self.bias is not None:
            outputs += self.bias
        return outputs.unflatten(0, inputs.shape[:-1])


def suits(head: nn.Module | None) -> bool:
    if type(head) is not nn.Linear or "forward" in vars(head):  # accelerate's wrapper would bypass ours
        return False
    return head.out_features > 8 * SLAB and head.weight.device.type == "cpu" and head.weight.dtype == torch.float32


def install(head: nn.Module, on_undo: Callable[..., object]) -> None:
    on_undo(setattr, head, "__class__", type(head))
    head.__class__ = SlabLinear
