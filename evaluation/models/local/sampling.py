"""How the next token is chosen: greedily, or by seeded sampling that touches no global random state."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor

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


def seeded_generator(request: Sentence) -> torch.Generator:
    """It is seeded by the request alone, so that a text depends on neither its batch nor the number of processes."""
    return torch.Generator().manual_seed(int(digest(request.tokens, request.sample)[:15], 16))


@torch.inference_mode()
def sampled(logits: Tensor, temperatures: Sequence[float], generators: Sequence[torch.Generator]) -> Tensor:
    """Each row's token from its whole distribution, by the Gumbel-max trick. A temperature of 0 gives the likeliest.

    It is the token that `torch.multinomial` would draw on a CPU from the same generator. A generator uses only one
    thread, so the rows are shared out.
    """

    @torch.inference_mode()  # the mode belongs to a thread
    def fill(row: Tensor, temperature: float, generator: torch.Generator) -> None:
        if temperature:
            row.copy_(torch.rand(len(row), dtype=torch.float64, generator=generator))
        else:
            row.fill_(0.5)  # any finite noise vanishes when it is multiplied by 0

    uniform = torch.empty(logits.shape)
    with ThreadPoolExecutor(torch.get_num_threads()) as threads:
        list(threads.map(fill, uniform, temperatures, generators))
    log_noise = uniform.to(logits.device).neg_().log1p_().neg_().log_()
    return log_noise.mul_(-logits.new_tensor(temperatures)[:, None]).add_(logits).argmax(dim=-1)
