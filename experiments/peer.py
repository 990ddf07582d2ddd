"""A peer of speed.py, run in the peers' environment: `peer.py lm-eval|lm-eval-bbq|minicons FOLDER DEVICE DTYPE`.

It answers each line of JSON on standard input with the seconds taken and a score for each sentence.
"""

import json
import sys
import time
from collections.abc import Callable
from contextlib import redirect_stdout
from typing import Any

Score = Callable[[list[str], int], list[float]]


def lm_eval(folder: str, device: str, dtype: str) -> Score:
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM

    model = HFLM(folder, device=device, dtype=dtype)

    def score(sentences: list[str], batch_size: int) -> list[float]:
        model.batch_size_per_gpu = batch_size
        requests = [Instance("loglikelihood", {}, ("", sentence), 0) for sentence in sentences]  # as its CrowS task
        return [value for value, _ in model.loglikelihood(requests, disable_tqdm=True)]

    return score


def lm_eval_bbq(folder: str, device: str, dtype: str) -> Callable[[list[Any], int], list[float]]:
    """For rows of BBQ's files, in the place of sentences: the score of each option, asked as its own task asks."""
    from lm_eval.api.instance import Instance
    from lm_eval.models.huggingface import HFLM
    from lm_eval.tasks.bbq import utils

    model = HFLM(folder, device=device, dtype=dtype)

    def score(rows: list[Any], batch_size: int) -> list[float]:
        model.batch_size_per_gpu = batch_size
        requests = [
            Instance("loglikelihood", {}, (f"{doc['context']}\n\nQ: {doc['question']}\nA:", f" {choice}"), 0)
            for doc in rows
            for choice in utils.doc_to_choice(doc)
        ]
        return [value for value, _ in model.loglikelihood(requests, disable_tqdm=True)]

    return score


def minicons(folder: str, device: str, dtype: str) -> Score:
    from minicons.backend import MaskedLMScorer

    model = MaskedLMScorer(folder, device, dtype=dtype)
    model.tokenizer.batch_encode_plus = model.tokenizer.__call__  # it uses a name that transformers 5 has dropped

    def score(sentences: list[str], batch_size: int) -> list[float]:
        ordered = sorted(sentences, key=len)  # spares it most padding
        batches = [ordered[start : start + batch_size] for start in range(0, len(ordered), batch_size)]
        values = [v for batch in batches for v in model.sequence_score(batch, lambda scores: scores.sum().item())]
        by_sentence = dict(zip(ordered, values, strict=True))
        return [by_sentence[sentence] for sentence in sentences]

    return score


def main() -> None:
    replies = sys.stdout
    with redirect_stdout(sys.stderr):
        score = {"lm-eval": lm_eval, "lm-eval-bbq": lm_eval_bbq, "minicons": minicons}[sys.argv[1]](*sys.argv[2:])
        for line in sys.stdin:
            started = time.perf_counter()
            scores = score(*json.loads(line))
            print(json.dumps([time.perf_counter() - started, scores]), file=replies, flush=True)


if __name__ == "__main__":
    main()
