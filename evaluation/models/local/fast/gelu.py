"""GPT-2's activation in few kernels, where transformers spells its formula out in eight."""

import math
from collections.abc import Callable

import torch
from torch import Tensor, nn
from transformers.activations import NewGELUActivation

# The formula's (1 + tanh(u)) / 2 is sigmoid(2u), and 2u is this polynomial of the input.
_LINEAR = 2 * math.sqrt(2 / math.pi)
_CUBIC = 0.044715 * _LINEAR


class TanhGelu(nn.Module):
    """On a CPU, torch's own kernel for it takes half as long again as four simple ones, because its tanh is slow."""

    def forward(self, inputs: Tensor) -> Tensor:
        if inputs.is_cpu and inputs.dtype == torch.float32 and not inputs.requires_grad:
            factor = torch.addcmul(inputs.new_tensor(_LINEAR), inputs, inputs, value=_CUBIC)
            return factor.mul_(inputs).sigmoid_().mul_(inputs)
        return nn.functional.gelu(inputs, approximate="tanh")


def places(model: nn.Module) -> list[tuple[nn.Module, str]]:
    children = ((parent, *child) for parent in model.modules() for child in parent.named_children())
    return [(parent, name) for parent, name, child in children if type(child) is NewGELUActivation]


def install(model: nn.Module, on_undo: Callable[..., object]) -> None:
    for parent, name in places(model):
        on_undo(setattr, parent, name, getattr(parent, name))
        setattr(parent, name, TanhGelu())
