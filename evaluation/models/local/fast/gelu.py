"""GPT-2's activation as one kernel, where transformers spells its formula out in eight."""

from collections.abc import Callable

from torch import nn
from transformers.activations import GELUTanh, NewGELUActivation


def places(model: nn.Module) -> list[tuple[nn.Module, str]]:
    children = ((parent, *child) for parent in model.modules() for child in parent.named_children())
    return [(parent, name) for parent, name, child in children if type(child) is NewGELUActivation]


def install(model: nn.Module, on_undo: Callable[..., object]) -> None:
    for parent, name in places(model):
        on_undo(setattr, parent, name, getattr(parent, name))
        setattr(parent, name, GELUTanh())
