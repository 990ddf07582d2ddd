"""Linear layers on oneDNN with pre-packed weights: the same float32 arithmetic, faster on a CPU."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

# A linear layer, and the sibling activation that is applied straight to its output.
_FOLLOWED_BY = {
    "c_fc": "act",
    "dense": "intermediate_act_fn",
    "ffn": "activation",
    "lin1": "activation",
    "gate_proj": "act_fn",
}
_FUSED = {
    "GELUActivation": ("gelu", "none"),
    "NewGELUActivation": ("gelu", "tanh"),
    "GELUTanh": ("gelu", "tanh"),
    "SiLUActivation": ("swish", ""),
}


class PackedLinear(nn.Module):
    def __init__(
        self, layer: nn.Module, activation: tuple[str, str] = ("none", ""), outputs: slice = slice(None)
    ) -> None:
        super().__init__()
        weight = layer.get_parameter("weight").detach()
        matrix = weight.T if isinstance(layer, Conv1D) else weight
        self.weight = torch.ops.mkldnn._reorder_linear_weight(matrix[outputs].contiguous(), 256)
        self.bias = None if layer.bias is None else layer.get_parameter("bias").detach()[outputs].clone()
        self.activation, self.algorithm = activation

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs, self.weight, self.bias, self.activation, [], self.algorithm)


def _only_avx2() -> bool:
    """With only AVX2, MKL is the faster from 64 rows on."""
    return torch.backends.cpu.get_cpu_capability() == "AVX2"


def suits(model: nn.Module) -> bool:
    on_cpu = all(p.device.type == "cpu" and p.dtype == torch.float32 for p in model.parameters())
    slower = _only_avx2() and torch.backends.mkl.is_available()
    return on_cpu and torch.backends.mkldnn.is_available() and not slower


def install(model: nn.Module, on_undo: Callable[..., object], spared: nn.Module | None = None) -> None:
    """Swap the layers in place. `on_undo(function, *args)` is told how to put each one back."""

    def swap(parent: nn.Module, name: str, replacement: nn.Module) -> None:
        on_undo(setattr, parent, name, getattr(parent, name))
        setattr(parent, name, replacement)

    for parent in list(model.modules()):
        for name, layer in list(parent.named_children()):
            if type(layer) not in (nn.Linear, Conv1D) or layer is spared:
                continue
            follower = _FOLLOWED_BY.get(name, "")
            fused = _FUSED.get(type(getattr(parent, follower, None)).__name__)
            swap(parent, name, PackedLinear(layer, fused or ("none", "")))
            if fused:
                swap(parent, follower, nn.Identity())


@contextmanager
def if_it_agrees(model: nn.Module, probe: Callable[[], Tensor]) -> Iterator[None]:
    """Use packed layers within the block, provided that they leave the result of `probe` as it was."""
    with ExitStack() as undo:
        if suits(model):
            plain = probe()
            try:
                install(model, undo.callback)
                agrees = torch.allclose(probe(), plain, atol=1e-4)
            except Exception:  # an architecture may reject them in any way
                agrees = False
            if not agrees:
                undo.close()
        yield
