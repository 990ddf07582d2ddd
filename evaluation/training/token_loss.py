"""The language-modelling loss, at chosen positions only. Padding never counts."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from evaluation.models.local.batch_size import training_tokens
from evaluation.models.local.fast.packing import batches
from evaluation.models.local.network import Network
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import Tokenizer
from evaluation.training.loop import Part


@dataclass(frozen=True)
class Lesson:
    """The output at each of `positions` should be the token of `targets` beside it."""

    tokens: Tokens
    positions: Sequence[int]
    targets: Tokens
    source: Tokens = ()  # what a sequence-to-sequence model's encoder reads

    def length(self) -> int:
        return len(self.tokens) + len(self.source)

    @classmethod
    def continuing(cls, context: Tokens, targets: Tokens, source: Tokens = ()) -> "Lesson":
        row = context + targets[:-1]
        return cls(row, range(len(context) - 1, len(row)), targets, source)


def in_parts(network: Network, entries: Sequence[Any], size: Any) -> Iterator[list[Any]]:
    return batches(entries, size, training_tokens(network.device), pad=True)


def padded_inputs(network: Network, rows: Sequence[Tokens]) -> dict[str, Tensor]:
    return {
        "input_ids": network.padded(rows, getattr(network.model.config, "pad_token_id", None) or 0),
        "attention_mask": network.padded([[1] * len(row) for row in rows]),
    }


class TokenLoss:
    def __init__(self, model: Any, tokenizer: Tokenizer) -> None:
        self.network = Network(model.eval(), tokenizer.kind)
        self._head_alone = tokenizer.kind != "seq2seq" and _head_runs_alone(
            self.network, tokenizer.wrap(tokenizer.encode("It is."))
        )

    def parts(self, lessons: Sequence[Lesson]) -> Iterator[Part]:
        """They add up to the mean loss of a target."""
        count = sum(len(lesson.targets) for lesson in lessons)
        for part in in_parts(self.network, lessons, Lesson.length):
            yield partial(self._loss, part, count)

    def _loss(self, lessons: list[Lesson], count: int) -> Tensor:
        targets = self.network.tensor([target for lesson in lessons for target in lesson.targets])
        return cross_entropy(self._logits(lessons), targets, reduction="sum") / count

    def _logits(self, lessons: list[Lesson]) -> Tensor:
        network = self.network
        inputs = padded_inputs(network, [lesson.source or lesson.tokens for lesson in lessons])
        rows = [row for row, lesson in enumerate(lessons) for _ in lesson.positions]
        columns = [position for lesson in lessons for position in lesson.positions]
        if self._head_alone:
            return network.head(network.body(**inputs, use_cache=False).last_hidden_state[rows, columns])
        if lessons[0].source:
            inputs["decoder_input_ids"] = network.padded([lesson.tokens for lesson in lessons])
        return network.model(**inputs, use_cache=False).logits[rows, columns]


@torch.no_grad()
def _head_runs_alone(network: Network, row: Tokens) -> bool:
    try:
        apart = network.head(network.body(input_ids=network.tensor([row])).last_hidden_state[0])
        return torch.allclose(apart, network.whole_logits(row), atol=1e-3)
    except Exception:  # an architecture may reject the shortcut in any way
        return False
