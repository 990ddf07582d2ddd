"""Token-by-token decoding, with or without a key-value cache. A decoder holds its rows' next-token logits."""

from collections.abc import Sequence
from typing import Any, Protocol

import torch
from torch import Tensor
from transformers.modeling_outputs import BaseModelOutput

from evaluation.models.local.network import CACHED, Network
from evaluation.models.token_requests import Tokens
from evaluation.models.tokenizer import shared_length

MIN_SHARED_PREFIX = 16  # below this, a pass of its own costs more than it saves


class Decoder(Protocol):
    logits: Tensor  # (rows, vocabulary), float32

    def advance(self, keep: Sequence[int], tokens: Sequence[int]) -> None:
        """Keep only these rows, which may repeat, and append one token to each."""


def start_decoding(network: Network, rows: Sequence[Tokens], decoder_start: Tokens = ()) -> Decoder:
    if network.kind == "seq2seq":
        return _Seq2SeqDecoder(network, rows, decoder_start)
    return _CachedDecoder(network, rows) if CACHED in network.fast_paths else _PlainDecoder(network, rows)


# Inference mode is entered per call, because a streaming caller changes thread between steps.


class _PlainDecoder:
    def __init__(self, network: Network, rows: Sequence[Tokens]) -> None:
        self.network = network
        self._read(rows)

    def advance(self, keep: Sequence[int], tokens: Sequence[int]) -> None:
        self._read([(*self.rows[row], token) for row, token in zip(keep, tokens, strict=True)])

    @torch.inference_mode()
    def _read(self, rows: Sequence[Tokens]) -> None:
        self.rows = rows
        self.logits = torch.stack([self.network.whole_logits(row)[-1].clone() for row in rows]).float()


class _CachedDecoder:
    cache: Any = None

    @torch.inference_mode()
    def __init__(self, network: Network, rows: Sequence[Tokens]) -> None:
        self.network = network
        width = max(map(len, rows))
        tokens = network.tensor([[0] * (width - len(row)) + list(row) for row in rows])
        self.mask = network.tensor([[0] * (width - len(row)) + [1] * len(row) for row in rows])
        shared = min(shared_length(min(rows), max(rows)), width - 1)
        if len(rows) > 1 and shared >= MIN_SHARED_PREFIX and self.mask.all():
            self._read(tokens[:1, :shared], self.mask[:1, :shared])
            self.cache.reorder_cache(network.tensor([0] * len(rows)))
            tokens = tokens[:, shared:]
        self._read(tokens, self.mask)

    @torch.inference_mode()
    def advance(self, keep: Sequence[int], tokens: Sequence[int]) -> None:
        if list(keep) != list(range(len(self.mask))):
            self.cache.reorder_cache(self.network.tensor(keep))
            self.mask = self.mask[list(keep)]
        self.mask = torch.cat([self.mask, torch.ones_like(self.mask[:, :1])], dim=1)
        self._read(self.network.tensor(tokens)[:, None], self.mask)

    def _read(self, tokens: Tensor, mask: Tensor) -> None:
        positions = (mask.cumsum(dim=1) - 1).clamp(min=0)[:, -tokens.shape[1] :]
        output = self.network.body(
            input_ids=tokens, attention_mask=mask, position_ids=positions, cache=self.cache, use_cache=True
        )
        self.cache = output.cache
        self.logits = self.network.head(output.last_hidden_state[:, -1]).float()


class _Seq2SeqDecoder:
    @torch.inference_mode()
    def __init__(self, network: Network, rows: Sequence[Tokens], start: Tokens) -> None:
        self.network = network
        self.cache: Any = None
        self.mask = network.padded([[1] * len(row) for row in rows])
        self.encoded = network.body(input_ids=network.padded(rows), attention_mask=self.mask).last_hidden_state
        self.written = network.tensor([start] * len(rows))
        self._read()

    @torch.inference_mode()
    def advance(self, keep: Sequence[int], tokens: Sequence[int]) -> None:
        if list(keep) != list(range(len(self.mask))):
            kept = list(keep)
            self.mask, self.encoded, self.written = self.mask[kept], self.encoded[kept], self.written[kept]
            if self.cache is not None:
                self.cache.reorder_cache(self.network.tensor(kept))
        self.written = torch.cat([self.written, self.network.tensor(tokens)[:, None]], dim=1)
        self._read()

    def _read(self) -> None:
        cached = CACHED in self.network.fast_paths
        output = self.network.model(
            encoder_outputs=BaseModelOutput(last_hidden_state=self.encoded),
            attention_mask=self.mask,
            decoder_input_ids=self.written if self.cache is None else self.written[:, -1:],
            cache=self.cache,
            use_cache=cached,
        )
        self.cache = output.cache if cached else None
        self.logits = output.logits[:, -1].float()
