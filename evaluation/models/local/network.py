"""A loaded model, cut at its last hidden state into a body and an output head."""

import copy
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from evaluation.models.local import last_layer
from evaluation.models.local.packing import Line, batches, lone_lines, prefix_trees
from evaluation.models.token_requests import Tokens
from evaluation.progress import Tick, no_tick
from evaluation.records import Kind

# The fast paths, as run records name them.
BATCHED = "batched"  # rows in batches, and the head only at scored positions
PACKED = "packed"  # shared prefixes computed once
CACHED = "cached"  # generation with a key-value cache
NARROWED = "narrowed"  # a masked model's last layer only at the mask
ONEDNN = "onednn"  # pre-packed linear layers with fused activations

LINE_TOKENS = 256  # longer lines share more, but attention grows with their square

Site = tuple[Tokens, int]  # a row, and a position in it


def body_of(model: Any) -> nn.Module:
    """The outermost part that reads tokens and lacks the output head. A wrapper may hold it at any depth."""
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    body, head = model.base_model, model.get_output_embeddings()
    if head not in body.modules():
        return body
    parts = (part for part in model.modules() if isinstance(part, PreTrainedModel) and head not in part.modules())
    return next((part for part in parts if model.get_input_embeddings() in part.modules()), body)


class _Given(BaseModelOutput):
    """A body's output with nothing but the last hidden state."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)


def _given(*args: Any, inputs_embeds: Any, **options: Any) -> _Given:
    return _Given(last_hidden_state=inputs_embeds)


def _without(module: nn.Module, body: nn.Module) -> nn.Module:
    """A shallow copy in which `body` hands back its input. It keeps its attributes, which a head may read."""
    twin = copy.copy(module)
    twin._modules = dict(module._modules)
    vars(twin).pop("forward", None)  # accelerate's is bound to the original
    if module is body:
        vars(twin).update(forward=_given, _forward_hooks={}, _forward_pre_hooks={})
    for name, child in module.named_children():
        if module is body and name == "decoder":  # OPT calls its body's decoder directly
            twin._modules[name] = _without(child, child)
        elif module is not body and body in child.modules():
            twin._modules[name] = _without(child, body)
    return twin


def _keep_quantised_weights(model: nn.Module) -> None:
    """On some CPUs bitsandbytes rounds its scales to bfloat16 in place, and computes in that whatever the dtype."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            vars(module)["support_avx512bf16_for_cpu"] = False


class Network:
    def __init__(self, model: Any, kind: Kind, max_length: int) -> None:
        self.model = model
        self.kind = kind
        self.body = body_of(model)
        self.fast_paths: set[str] = set()
        self.dtype: torch.dtype = model.dtype
        self.quantised = bool(
            getattr(model, "is_quantized", False) or getattr(model.config, "quantization_config", None)
        )
        _keep_quantised_weights(model)
        # Offloaded weights sit on the meta device; accelerate's hooks move the inputs for them.
        self.device = torch.device("cpu") if model.device.type == "meta" else model.device
        self.batch_tokens = 2048 if self.device.type == "cpu" else 16384
        self.line_tokens = min(LINE_TOKENS, max_length)
        self.vocabulary_size: int = model.get_input_embeddings().weight.shape[0]

    @property
    def device_name(self) -> str:
        places = sorted({str(place) for place in getattr(self.model, "hf_device_map", {}).values()})
        if len(places) > 1 or "disk" in places:
            return f"device map ({', '.join(places)})"
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else self.device.type

    def tensor(self, values: Any) -> Tensor:
        return torch.as_tensor(values, device=self.device)

    def padded(self, rows: Sequence[Sequence[int]], fill: int = 0) -> Tensor:
        width = max(map(len, rows))
        return self.tensor([[*row, *[fill] * (width - len(row))] for row in rows])

    def batches(self, entries: Iterable[Any], size: Callable[[Any], int], *, pad: bool) -> list[list[Any]]:
        return list(batches(entries, size, self.batch_tokens if BATCHED in self.fast_paths else 1, pad=pad))

    def whole_logits(self, row: Tokens) -> Tensor:
        """(len(row), vocabulary): the model's own forward pass, which fast paths are checked against."""
        return self.model(input_ids=self.tensor([row]), use_cache=False).logits[0]

    def head(self, states: Tensor) -> Tensor:
        """(n, hidden) -> (n, vocabulary), through the model's own code for everything after the body."""
        return _without(self.model, self.body).forward(inputs_embeds=states[None]).logits[0]

    def states(self, sites: Sequence[Site], tick: Tick = no_tick) -> tuple[Tensor, list[int]]:
        """The distinct last hidden states, (n, hidden), and each site's index among them."""
        wanted: dict[Tokens, list[int]] = defaultdict(list)
        for number, (row, _) in enumerate(sites):
            wanted[row].append(number)
        causal = self.kind == "causal"
        if causal:
            lines = prefix_trees(wanted, self.line_tokens if PACKED in self.fast_paths else 0)
        else:
            lines = lone_lines(wanted)
        # A line past the checked width must never meet the packed path's mask.
        groups = [[line for line in lines if line.branches == branches] for branches in (True, False)]
        work = [b for group in groups for b in self.batches(group, lambda line: len(line.tokens), pad=causal)]
        index, parts, count = [0] * len(sites), [], 0
        for done, batch in enumerate(work, 1):
            slots = _slots(batch, wanted, sites)
            for numbers in slots.values():
                for number in numbers:
                    index[number] = count
                count += 1
            line_numbers, columns = zip(*slots, strict=True)
            if NARROWED in self.fast_paths and line_numbers == tuple(range(len(batch))):
                with last_layer.only_at(self.tensor(columns)):
                    parts.append(self._run(batch).view(len(batch), -1))
            else:
                parts.append(self._run(batch)[list(line_numbers), list(columns)])
            tick(done / len(work))
        return torch.cat(parts), index

    def _run(self, lines: list[Line]) -> Tensor:
        """(lines, width, hidden). Padding is on the right of causal lines, where nothing sees it."""
        inputs = {"input_ids": self.padded([line.tokens for line in lines])}
        if lines[0].branches:
            width = inputs["input_ids"].shape[1]
            visible = self.tensor(np.stack([line.visibility(width) for line in lines]))[:, None]
            # Additive, because eager attention misreads a boolean mask.
            mask = torch.zeros_like(visible, dtype=self.dtype)
            inputs["attention_mask"] = mask.masked_fill_(~visible, torch.finfo(self.dtype).min)
            inputs["position_ids"] = self.padded([line.depths for line in lines])
        return self.body(**inputs, use_cache=False).last_hidden_state


def _slots(
    batch: list[Line], wanted: Mapping[Tokens, list[int]], sites: Sequence[Site]
) -> dict[tuple[int, int], list[int]]:
    """For each (line, column) to read, the numbers of the sites that lie there."""
    slots = defaultdict(list)
    for line_number, line in enumerate(batch):
        for row, columns in line.columns.items():
            for number in wanted[row]:
                slots[line_number, columns[sites[number][1]]].append(number)
    return slots
