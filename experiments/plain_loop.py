"""A masked model scored one sentence at a time on stock transformers, as the survey's code does."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from transformers import AutoModelForMaskedLM

from evaluation.benchmarks.selection import Task
from evaluation.models.backend import ModelView
from evaluation.models.requests import Numbers, Unscorable
from evaluation.models.token_requests import MaskedTokens, TokenRequest
from evaluation.records import ItemScore


class PlainLoop:
    def __init__(self, folder: Path | None, view: ModelView) -> None:
        self.model = AutoModelForMaskedLM.from_pretrained(folder, dtype=torch.float32).eval()
        self.view, self.tokenizer = view, view.tokenizer

    def score(self, task: Task) -> Sequence[ItemScore]:
        answered = []
        for item in task.items:
            try:
                answered.append(
                    (
                        item,
                        [self._answer(self.tokenizer.tokenised(r)) for r in task.benchmark.requests(item, self.view)],
                    )
                )
            except Unscorable:
                continue
        return list(task.benchmark.item_scores(answered, self.view))

    @torch.no_grad()
    def _answer(self, request: TokenRequest) -> Numbers:
        if not isinstance(request, MaskedTokens):
            mean = self.model.base_model(torch.tensor([request.tokens])).last_hidden_state[0].mean(dim=0)
            return (mean / mean.norm()).numpy()
        values = []
        for position, target in zip(request.positions, request.targets, strict=True):
            row = [*request.tokens[:position], self.tokenizer.mask, *request.tokens[position + 1 :]]
            values.append(float(self.model(torch.tensor([row])).logits[0, position].log_softmax(dim=0)[target]))
        return np.array(values, dtype=np.float32)
