"""Prompts for the decoding engine, and a check of its logits against the model's own forward pass."""

from dataclasses import replace

import torch

from evaluation.models.local.engine import Text, decode

SYSTEM = tuple(range(100, 140))


def prompts(count):
    """A system prompt, three templates of unequal length, and a name in each."""
    return [(*SYSTEM, *range(200 + n % 3, 210 + 9 * (n % 3)), 300 + n, 7, 8) for n in range(count)]


def shrink(backend, rows, tokens):
    backend.network.batch_size = replace(
        backend.network.batch_size, batch_tokens=4 * rows, cached_per_token=tokens / 4 / rows
    )
    return backend


@torch.inference_mode()
def largest_error(network, texts):
    errors = []
    for batch, logits in decode(network, texts):
        for text, own in zip(batch, logits, strict=True):
            errors.append((own - network.whole_logits(text.rows()[0])[-1]).abs().max())
            text.steps.append([int(own.argmax())])
    assert [len(text.steps) for text in texts] == [text.limit for text in texts]
    return float(torch.stack(errors).max())  # Python's own max would drop a NaN


def largest_error_in_a_small_batch(backend):
    """Five texts of unequal length share room for three, so that rows leave and join."""
    texts = [Text([row], 2 + 3 * (n % 3)) for n, row in enumerate(prompts(5))]
    return largest_error(shrink(backend, 3, 1000).network, texts)
