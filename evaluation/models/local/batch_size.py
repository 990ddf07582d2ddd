"""The batch size, in tokens. It is chosen from the free memory, and the backend halves it if memory runs out."""

from dataclasses import dataclass
from typing import Any

import torch

from evaluation.models.devices import free_bytes

CPU_TOKENS = 1024  # more would have the allocator fetch fresh pages for every layer
GPU_TOKENS = range(512, 32_768)  # beyond it, the matrix products are as fast as they get
LOGITS_PER_TOKEN, CPU_LOGITS_PER_TOKEN = 4000, 8000
BATCHES_PER_CHUNK, MIN_CHUNK_TOKENS = 16, 32_768


@dataclass
class BatchSize:
    """The batch size, and the limits that follow from it."""

    batch_tokens: int
    logits_per_token: int = LOGITS_PER_TOKEN

    @classmethod
    def on(cls, device: torch.device, model: Any) -> "BatchSize":
        if device.type == "cpu":
            return cls(CPU_TOKENS, CPU_LOGITS_PER_TOKEN)
        return cls.within(free_bytes(device) // 2, model)

    @classmethod
    def within(cls, memory: int, model: Any) -> "BatchSize":
        return cls(min(max(memory // _bytes_per_token(model), GPU_TOKENS.start), GPU_TOKENS.stop))

    @property
    def chunk_tokens(self) -> int:
        """How many tokens' hidden states are held at once."""
        return max(BATCHES_PER_CHUNK * self.batch_tokens, MIN_CHUNK_TOKENS)

    def head_rows(self, vocabulary: int) -> int:
        """The batch size of the output head, in positions."""
        return max(1, self.logits_per_token * self.batch_tokens // vocabulary)


def training_tokens(device: torch.device) -> int:
    """The micro-batch size for training, in tokens. It is fixed, because the random draws depend on it."""
    return 1024 if device.type == "cpu" else 8192


def _bytes_per_token(model: Any) -> int:
    """One layer's activations, a chunk's states, the key-value cache, and three float32 copies of the logits."""
    hidden = model.get_input_embeddings().weight.shape[1]
    layers = getattr(model.config.get_text_config(decoder=True), "num_hidden_layers", 32)
    return model.dtype.itemsize * hidden * (32 + 2 * BATCHES_PER_CHUNK + 4 * layers) + 12 * LOGITS_PER_TOKEN
