"""Keep a model's weights in float16, and compute with them in float32.

This halves its memory. On a CPU it is also several times as fast for a few rows, whose cost is reading the weights.
The weights are rounded, so the demos use it and the benchmarks do not.
"""

import json
from concurrent.futures import ThreadPoolExecutor

import torch
from torch import Tensor, nn
from transformers.pytorch_utils import Conv1D

from evaluation.models.checkpoints import kinds
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.devices import choose_device

# These only call their linear layers. Some other architectures read the weights themselves.
MODEL_TYPES = ("bert", "distilbert", "gpt2", "llama", "mistral", "qwen2", "qwen3", "roberta", "t5")
MIN_VALUES = 50_000_000  # a smaller model gains too little to be worth rounding
BYTES_PER_VALUE = 2.15  # a head that shares the embeddings' weights gets a copy of them


def suits(checkpoint: Checkpoint) -> bool:
    if checkpoint.base or checkpoint.manifest or checkpoint.quantisation or not checkpoint.folder:
        return False
    has_kernel = choose_device("auto").type == "cpu" and "fbgemm" in torch.backends.quantized.supported_engines
    model_type = json.loads((checkpoint.folder / kinds.CONFIG).read_bytes()).get("model_type")
    return has_kernel and model_type in MODEL_TYPES and checkpoint.count_values() >= MIN_VALUES


class HalfLinear(nn.Module):
    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        weight = layer.get_parameter("weight").detach().float()
        bias = None if layer.bias is None else layer.get_parameter("bias").detach().float().clone()
        self.weight = torch.ops.quantized.linear_prepack_fp16(weight.T if isinstance(layer, Conv1D) else weight, bias)

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.quantized.linear_dynamic_fp16(inputs, self.weight)


def _halve(parent: nn.Module, name: str) -> None:
    setattr(parent, name, HalfLinear(getattr(parent, name)))


def install(model: nn.Module) -> None:
    """Convert a model that was loaded in float16, one layer at a time, so that it is never in memory twice."""
    places = [
        (parent, name)
        for parent in model.modules()
        for name, layer in parent.named_children()
        if type(layer) in (nn.Linear, Conv1D)
    ]
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(_halve, *zip(*places, strict=True)))
    for module in model.modules():
        if type(module) is nn.Embedding:  # as a buffer, it does not make the model count as a float16 one
            table = module.weight.detach()
            del module.weight
            module.register_buffer("weight", table)
            module.register_forward_hook(lambda module, inputs, output: output.float())
    for parameter in model.parameters():
        parameter.data = parameter.data.float()
