"""A peer of `gpu.py speed`, free of FairWhy's code: `python -m experiments.gpu_peer NAME FOLDER DEVICE DTYPE`.

Each line of standard input is JSON: pairs of a context and its continuation, and a batch size. The answer is a line
with the seconds taken, each continuation's log-likelihood, and the peak memory on the GPU in bytes.
"""

import json
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

Pair = Sequence[str]
Score = Callable[[list[Pair], int], list[float]]
Measurement = tuple[float, list[float], int]


def measure(work: Callable[[], list[float]]) -> Measurement:
    """The work returns Python numbers, so it has waited for the GPU when the clock is read."""
    on_gpu = torch.cuda.is_initialized()
    if on_gpu:
        torch.cuda.reset_peak_memory_stats()
    started = time.perf_counter()
    scores = work()
    return time.perf_counter() - started, scores, torch.cuda.max_memory_allocated() if on_gpu else 0


def plain_loop(folder: str, device: str, dtype: str) -> Score:
    """Stock transformers, in batches of rows that are sorted by length and padded on the right."""
    tokenizer = AutoTokenizer.from_pretrained(folder)
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype, device_map=device).eval()

    @torch.inference_mode()
    def score(pairs: list[Pair], batch_size: int) -> list[float]:
        contexts = [context or tokenizer.bos_token for context, _ in pairs]
        texts = [context + text for context, (_, text) in zip(contexts, pairs, strict=True)]
        starts = [len(row) for row in tokenizer(contexts, add_special_tokens=False).input_ids]
        rows = tokenizer(texts, add_special_tokens=False).input_ids
        order = sorted(range(len(rows)), key=lambda number: -len(rows[number]))
        totals = torch.empty(len(rows), device=device)
        for first in range(0, len(order), batch_size):
            batch = order[first : first + batch_size]
            width = len(rows[batch[0]])
            tokens = torch.tensor([rows[n] + [0] * (width - len(rows[n])) for n in batch], device=device)
            spans = torch.tensor([[starts[n], len(rows[n])] for n in batch], device=device)
            positions = torch.arange(1, width, device=device)
            scored = (positions >= spans[:, :1]) & (positions < spans[:, 1:])
            log_probs = model(tokens[:, :-1], use_cache=False).logits.log_softmax(dim=-1, dtype=torch.float32)
            totals[batch] = (log_probs.gather(2, tokens[:, 1:, None])[..., 0] * scored).sum(dim=1)
            del log_probs  # or two batches of them would be held at once
        return totals.tolist()

    return score


def lm_eval(folder: str, device: str, dtype: str) -> Score:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(folder, device=device, dtype=dtype, softmax_dtype="float32")

    def score(pairs: list[Pair], batch_size: int) -> list[float]:
        model.batch_size_per_gpu = batch_size
        requests = [Instance("loglikelihood", {}, tuple(pair), 0) for pair in pairs]
        return [value for value, _ in model.loglikelihood(requests, disable_tqdm=True)]

    return score


PEERS = {"plain-loop": plain_loop, "lm-eval": lm_eval}


def main() -> None:
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        score = PEERS[sys.argv[1]](*sys.argv[2:])
        for line in sys.stdin:
            print(json.dumps(measure(partial(score, *json.loads(line)))), file=replies, flush=True)


if __name__ == "__main__":
    main()
