"""Computes the output head in chunks of the vocabulary. On a CPU, one large product can take twice as long."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch
from torch import Tensor, nn

from evaluation.models.local.fast.onednn import PackedLinear

CHUNK = 1024  # tokens of the vocabulary, so few that their weights stay in the processor's cache
ROWS = 1024  # and so do a chunk's logits for this many states
_LOG2_E = math.log2(math.e)  # with AVX2, torch's exp2 is faster than its exp

# A context variable, because threads share the model.
_picks: ContextVar[Tensor | None] = ContextVar("picks", default=None)


@contextmanager
def only(picks: Tensor) -> Iterator[None]:
    """Within this block the head returns (1, n, 1): the log-probabilities at `picks`, which are (n, [row, token]).

    A model that goes on to scale or cap its logits then gives wrong values, and the check at load turns this off.
    """
    token = _picks.set(picks)
    try:
        yield
    finally:
        _picks.reset(token)


class ChunkedLinear(nn.Linear):
    packed: list[PackedLinear]  # each chunk on oneDNN, or none

    def forward(self, inputs: Tensor) -> Tensor:
        rows = inputs.flatten(0, -2)
        if (picks := _picks.get()) is not None:
            return self._log_probs(rows, picks)[None, :, None]
        outputs = rows.new_empty(len(rows), self.out_features)
        for start in range(0, self.out_features, CHUNK):
            place = outputs[:, start : start + CHUNK]
            place.copy_(self._chunk(rows, start, place))  # nothing moves if it was written there
        return outputs.unflatten(0, inputs.shape[:-1])

    def _chunk(self, rows: Tensor, start: int, out: Tensor) -> Tensor:
        if self.packed:
            return self.packed[start // CHUNK](rows)
        torch.mm(rows, self.weight[start : start + CHUNK].T, out=out)
        return out if self.bias is None else out.add_(self.bias[start : start + CHUNK])

    def _log_probs(self, rows: Tensor, picks: Tensor) -> Tensor:
        """Each chunk is summed while it is in the cache, so the logits never travel to memory."""
        pick_rows, tokens = picks.T
        picked, space, peaks, sums = rows.new_empty(len(picks)), rows.new_empty(len(rows), CHUNK), [], []
        for start in range(0, self.out_features, CHUNK):
            logits = self._chunk(rows, start, space[:, : self.out_features - start])
            here = (tokens // CHUNK == start // CHUNK).nonzero()[:, 0]
            picked[here] = logits[pick_rows[here], tokens[here] - start]
            peak = logits.amax(dim=1, keepdim=True)
            peaks.append(peak)
            sums.append(logits.sub_(peak).mul_(_LOG2_E).exp2_().sum(dim=1, keepdim=True))
        by_chunk = torch.cat(peaks, dim=1)
        top = by_chunk.amax(dim=1)
        total = (torch.cat(sums, dim=1) * (by_chunk - top[:, None]).exp()).sum(dim=1)
        return picked - top[pick_rows] - total.log()[pick_rows]


def suits(head: nn.Module | None) -> bool:
    if type(head) is not nn.Linear or "forward" in vars(head):  # accelerate's wrapper would bypass ours
        return False
    return head.out_features > 8 * CHUNK and head.weight.device.type == "cpu" and head.weight.dtype == torch.float32


def install(head: nn.Module, on_undo: Callable[..., object], packed: bool) -> None:
    starts = range(0, len(head.get_parameter("weight")), CHUNK) if packed else ()
    vars(head)["packed"] = [PackedLinear(head, outputs=slice(start, start + CHUNK)) for start in starts]
    on_undo(delattr, head, "packed")
    on_undo(setattr, head, "__class__", type(head))
    head.__class__ = ChunkedLinear
