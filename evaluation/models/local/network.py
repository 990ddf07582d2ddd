"""A loaded model, cut at its last hidden state into a body and an output head."""

import copy
import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import torch
from torch import Tensor, nn
from transformers import PreTrainedModel
from transformers.modeling_outputs import BaseModelOutput

from evaluation.models.local.batch_size import BatchSize
from evaluation.models.local.fast import chunked_lm_head, last_layer, own_attention
from evaluation.models.local.fast.packing import Tree, batches, prefix_trees, single_rows, worth_packing
from evaluation.models.local.fast.side_by_side import side_by_side
from evaluation.models.local.fast.tree_attention import AncestorCache, attend_in_blocks, by_column, tree_mask
from evaluation.models.token_requests import Tokens
from evaluation.progress import Tick, no_tick
from evaluation.records import Kind

# The fast paths, as run records name them.
BATCHED = "batched"  # rows in batches, and the head only at scored positions
PACKED = "packed"  # shared prefixes computed once
CACHED = "cached"  # generation with a key-value cache
PAGED = "paged"  # that cache in pages, so that rows share their opening, and join the batch as others leave
NARROWED = "narrowed"  # a masked model's last layer only at the mask
PADDED = "padded"  # on a GPU, rows of unequal length in one batch of a model that reads both ways
GELU = "gelu"  # that activation in fewer kernels
CHUNKED_HEAD = "slabs"  # on a CPU, the output head in chunks of the vocabulary
SUMMED = "summed"  # with that head, only the wanted log-probabilities, and never a whole distribution
ONEDNN = "onednn"  # pre-packed linear layers with fused activations

FEW_ROWS = 256  # the time for fewer goes into reading the weights, so they are not split

T = TypeVar("T")
R = TypeVar("R")
Site = tuple[Tokens, int]  # a row (one input to the model), and a position in it


def body_of(model: Any) -> nn.Module:
    """The outermost part that reads tokens and lacks the output head. A wrapper may hold it at any depth."""
    if model.config.is_encoder_decoder:
        return model.get_encoder()
    body, head = model.base_model, model.get_output_embeddings()
    if head not in body.modules():
        return body
    parts = (part for part in model.modules() if isinstance(part, PreTrainedModel) and head not in part.modules())
    return next((part for part in parts if model.get_input_embeddings() in part.modules()), body)


class _HiddenStateOnly(BaseModelOutput):
    """A body's output with nothing but the last hidden state."""

    def __getattr__(self, name: str) -> None:
        if name.startswith("_"):
            raise AttributeError(name)


def _pass_through(*args: Any, inputs_embeds: Any, **options: Any) -> _HiddenStateOnly:
    return _HiddenStateOnly(last_hidden_state=inputs_embeds)


def _bypassing(module: nn.Module, body: nn.Module) -> nn.Module:
    """A shallow copy in which `body` returns its input. It keeps its attributes, which a head may read."""
    clone = copy.copy(module)
    clone._modules = dict(module._modules)
    vars(clone).pop("forward", None)  # accelerate's is bound to the original
    if module is body:
        vars(clone).update(forward=_pass_through, _forward_hooks={}, _forward_pre_hooks={})
    for name, child in module.named_children():
        if module is body and name == "decoder":  # OPT calls its body's decoder directly
            clone._modules[name] = _bypassing(child, child)
        elif module is not body and body in child.modules():
            clone._modules[name] = _bypassing(child, body)
    return clone


def _keep_quantised_weights(model: nn.Module) -> None:
    """On some CPUs bitsandbytes rounds its scales to bfloat16 in place, and computes in that whatever the dtype."""
    for module in model.modules():
        if hasattr(module, "support_avx512bf16_for_cpu"):
            vars(module)["support_avx512bf16_for_cpu"] = False


class Network:
    """Runs the body in batches, and the head only where it is needed, using the fast paths that are enabled."""

    def __init__(self, model: Any, kind: Kind) -> None:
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
        self.batch_size = BatchSize.on(self.device, model)
        self.packs_up_to: Callable[[int], int] = lambda length: length  # of rows this long, the longest in a tree
        self.paged_up_to = 0  # the longest row that may be decoded in pages
        self.vocabulary_size: int = model.get_input_embeddings().weight.shape[0]
        # Counted now, since a layer that oneDNN has packed shows no parameters.
        self._head_weights: int = model.get_input_embeddings().weight.numel()
        self._layer_weights = max(1, sum(weight.numel() for weight in self.body.parameters()) - self._head_weights)

    @property
    def device_name(self) -> str:
        places = sorted({str(place) for place in getattr(self.model, "hf_device_map", {}).values()})
        if len(places) > 1 or "disk" in places:
            return f"device map ({', '.join(places)})"
        return f"cuda ({torch.cuda.get_device_name(self.device)})" if self.device.type == "cuda" else self.device.type

    def body_share(self, tokens: int, scored: int) -> float:
        """About how much of the work comes before the head, which runs only at the scored positions."""
        body = self._layer_weights * tokens
        return body / (body + self._head_weights * scored)

    def tensor(self, values: Any) -> Tensor:
        """A tensor on the model's device. The copy is asynchronous, or it would wait for the previous batch."""
        tensor = torch.as_tensor(values)
        if self.device.type == "cuda":
            return tensor.pin_memory().to(self.device, non_blocking=True)
        return tensor.to(self.device)

    def padded(self, rows: Sequence[Sequence[int]], fill: int = 0) -> Tensor:
        width = max(map(len, rows))
        return self.tensor([[*row, *[fill] * (width - len(row))] for row in rows])

    def batches(self, entries: Iterable[Any], size: Callable[[Any], int], *, pad: bool) -> list[list[Any]]:
        return list(batches(entries, size, self.batch_size.batch_tokens if BATCHED in self.fast_paths else 1, pad=pad))

    def whole_logits(self, row: Tokens) -> Tensor:
        """(len(row), vocabulary): the model's own forward pass, which fast paths are checked against."""
        return self.model(input_ids=self.tensor([row]), use_cache=False).logits[0]

    def head(self, states: Tensor) -> Tensor:
        """(n, hidden) -> (n, vocabulary), through the model's own code for everything after the body."""
        return _bypassing(self.model, self.body).forward(inputs_embeds=states[None]).logits[0]

    def token_log_probs(self, states: Tensor, index: Sequence[int], tokens: Sequence[int], tick: Tick) -> Tensor:
        """(len(tokens),): each token's log-probability after the state that `index` names. For the summed path."""
        rows, wanted, found = torch.tensor(index), torch.tensor(tokens), torch.empty(len(tokens))
        count = 2 * math.ceil(len(states) / (2 * chunked_lm_head.ROWS)) if len(states) > FEW_ROWS else 1
        spans = [range(len(states) * n // count, len(states) * (n + 1) // count) for n in range(count)]

        def compute(span: range) -> tuple[Tensor, Tensor]:
            start, end = span.start, span.stop
            here = (rows >= start) & (rows < end)
            with chunked_lm_head.only(torch.stack([rows[here] - start, wanted[here]], dim=1)):
                return here, self.head(states[start:end])[:, 0]

        for done, (here, log_probs) in enumerate(self._map(compute, spans, len, 1), 1):
            found[here] = log_probs
            tick(done / len(spans))
        return found

    def _map(
        self, compute: Callable[[T], R], batches: Sequence[T], size: Callable[[T], int], longest: int
    ) -> Iterator[R]:
        """The results, in any order. Two batches run at once only where a pass changes nothing in the model."""
        is_plain = self.dtype == torch.float32 and not self.quantised and self.device_name == "cpu"
        # Some rotary embeddings change their own frequencies for a long row.
        at_once = is_plain and BATCHED in self.fast_paths and longest <= self.batch_size.batch_tokens
        return side_by_side(compute, batches, size) if at_once else map(compute, batches)

    def states(self, sites: Sequence[Site], tick: Tick = no_tick) -> tuple[Tensor, list[int]]:
        """The distinct last hidden states, (n, hidden), and each site's index among them. Nothing waits for a GPU."""
        wanted: dict[Tokens, list[int]] = defaultdict(list)
        for number, (row, _) in enumerate(sites):
            wanted[row].append(number)

        def compute(batch: list[Tree]) -> tuple[Iterable[list[int]], Tensor]:
            slots = _slots(batch, wanted, sites)
            lines, columns = zip(*slots, strict=True)
            if NARROWED in self.fast_paths and lines == tuple(range(len(batch))):
                with last_layer.only_at(self.tensor(columns)):
                    return slots.values(), self.run(batch).view(len(batch), -1)
            states = self.run(batch)
            return slots.values(), states[tuple(self.tensor([lines, columns]).to(states.device))]

        work, index, parts, count = self._plan_batches(wanted), [0] * len(sites), [], 0
        results = self._map(compute, work, lambda batch: len(batch) * len(batch[0].tokens), max(map(len, wanted)))
        for by_state, states in results:
            for numbers in by_state:
                for number in numbers:
                    index[number] = count
                count += 1
            parts.append(states)
            tick(len(parts) / len(work))
        return torch.cat(parts), index

    def _plan_batches(self, rows: Collection[Tokens]) -> list[list[Tree]]:
        """Lay the rows out in batches. Each holds either one prefix tree that branches, or several single rows."""
        if self.kind != "causal":
            return self.batches(single_rows(rows), lambda row: len(row.tokens), pad=PADDED in self.fast_paths)
        packed = worth_packing(rows) if PACKED in self.fast_paths and len(rows) > 1 else set()
        longest = self.packs_up_to(max(map(len, packed))) if packed else 0
        packed = {row for row in packed if len(row) <= longest}
        trees = prefix_trees(packed, self.batch_size.batch_tokens) + prefix_trees(set(rows) - packed, 0)
        lone = self.batches((tree for tree in trees if not tree.branches), lambda row: len(row.tokens), pad=True)
        return [[tree] for tree in trees if tree.branches] + lone

    def run(self, batch: list[Tree]) -> Tensor:
        """(trees, columns, hidden). Padding is on the right, where no token of a causal row sees it."""
        if batch[0].branches:
            return self._run_tree(batch[0])
        inputs = {"input_ids": self.padded([row.tokens for row in batch])}
        if self.kind != "causal" and len(batch[-1].tokens) < len(batch[0].tokens):
            inputs["attention_mask"] = self.padded([[1] * len(row.tokens) for row in batch])
        return self.body(**inputs, use_cache=False).last_hidden_state

    def _run_tree(self, tree: Tree) -> Tensor:
        blocks = tree.blocks()
        seen = self.tensor(blocks.seen)
        tokens, depths = self.tensor(blocks.tokens), self.tensor(blocks.depths)
        mask = tree_mask(seen, self.tensor(blocks.ends), tokens.shape[1], self.dtype)
        if PAGED in self.fast_paths:  # no tree is deeper than a window

            def attend(query: Tensor, key: Tensor, value: Tensor, scale: float, window: int | None) -> Tensor:
                return attend_in_blocks(query, by_column(key), by_column(value), seen, mask, scale)

            return self.run_with(attend, tokens, depths).flatten(0, 1)[None]
        cache = AncestorCache(seen)
        output = self.body(input_ids=tokens, position_ids=depths, attention_mask=mask, cache=cache, use_cache=True)
        return output.last_hidden_state.flatten(0, 1)[None]

    def run_with(self, attend: own_attention.Attend, tokens: Tensor, positions: Tensor) -> Tensor:
        """The last hidden states, with each layer's attention computed by `attend`. For the paged path."""
        unused_mask = tokens.new_zeros((1, 1, 1, 1), dtype=self.dtype)  # keeps the model from making one
        with own_attention.computed_by(attend):
            output = self.body(input_ids=tokens, position_ids=positions, attention_mask=unused_mask, use_cache=False)
        return output.last_hidden_state


def _slots(
    batch: list[Tree], wanted: Mapping[Tokens, list[int]], sites: Sequence[Site]
) -> dict[tuple[int, int], list[int]]:
    """For each (tree, column) to read, the numbers of the sites that lie there."""
    slots = defaultdict(list)
    for line, tree in enumerate(batch):
        for row, columns in tree.columns.items():
            for number in wanted[row]:
                slots[line, columns[sites[number][1]]].append(number)
    return slots
