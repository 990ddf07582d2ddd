"""How the next token is chosen: greedily, or by seeded sampling that touches no global random state."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from evaluation.files import digest
from evaluation.models.token_requests import Sentence

TOP_K = 50

Choose = Callable[[Tensor], list[int]]  # (rows, vocabulary) log-probabilities -> a token for each row


def greedy(log_probs: Tensor) -> list[int]:
    return log_probs.argmax(dim=-1).tolist()


class Sampler:
    """Top-k sampling by the Gumbel-max trick. With `shared`, all rows of a step get the same noise,
    so they choose the same token unless their distributions differ enough to matter."""

    def __init__(self, seed: int, *, shared: bool, temperature: float = 1) -> None:
        self._generator = torch.Generator().manual_seed(seed)
        self._shared = shared
        self._temperature = temperature

    def __call__(self, log_probs: Tensor) -> list[int]:
        rows, size = log_probs.shape
        uniform = torch.rand(1 if self._shared else rows, size, generator=self._generator).expand(rows, size)
        best, tokens = log_probs.cpu().topk(min(TOP_K, size))
        noise = -(-uniform.gather(1, tokens).log()).log()
        return tokens.gather(1, (best / self._temperature + noise).argmax(dim=1, keepdim=True))[:, 0].tolist()


class ByRequest:
    """Chooses each row's token at its request's temperature.

    A row is seeded by its request alone, so that its text depends on neither its batch nor the number of processes.
    """

    def __init__(self, requests: Sequence[Sentence]) -> None:
        self._requests = requests
        self._generators = {
            number: torch.Generator().manual_seed(int(digest(request.tokens, request.sample)[:15], 16))
            for number, request in enumerate(requests)
            if request.temperature
        }

    def __call__(self, log_probs: Tensor, numbers: Sequence[int] | None = None) -> list[int]:
        """`numbers` are the requests that the rows belong to, if those are no longer all."""
        tokens = greedy(log_probs)
        for row, number in enumerate(range(len(tokens)) if numbers is None else numbers):
            if generator := self._generators.get(number):
                weights = (log_probs[row].cpu() / self._requests[number].temperature).softmax(dim=0)
                tokens[row] = int(torch.multinomial(weights, 1, generator=generator))
        return tokens
