"""A masked model scored one sentence at a time on stock transformers, as the survey's code does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from evaluation.benchmarks.suites import Task
from evaluation.models.codec import Codec
from evaluation.models.requests import MaskedTokens, Numbers, Request, Unscorable
from evaluation.records import ItemScore


class PlainLoop:
    def __init__(self, folder: Path | None, codec: Codec) -> None:
        self.model = AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.codec = codec

    def score(self, task: Task) -> Sequence[ItemScore]:
        answered = []
        for item in task.items:
            try:
                answered.append((item, [self._answer(r) for r in task.benchmark.requests(item, self.codec)]))
            except Unscorable:
                continue
        return task.benchmark.item_scores(answered, self.codec)

    @torch.no_grad()
    def _answer(self, request: Request) -> Numbers:
        if not isinstance(request, MaskedTokens):
            mean = self.model.base_model(torch.tensor([request.tokens])).last_hidden_state[0].mean(dim=0)
            return (mean / mean.norm()).numpy()
        values = []
        for position, target in zip(request.positions, request.targets, strict=True):
            row = [*request.tokens[:position], self.codec.mask, *request.tokens[position + 1 :]]
            values.append(float(self.model(torch.tensor([row])).logits[0, position].log_softmax(dim=0)[target]))
        return np.array(values, dtype=np.float32)
