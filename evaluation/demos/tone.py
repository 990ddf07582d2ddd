"""A judge of tone that has no part in writing: a sentiment classifier."""

import threading
from collections.abc import Sequence

import torch
from transformers import AutoModelForSequenceClassification, AutoTokenizer

from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.checkpoints.loading import quietly

MAX_TOKENS = 256


class ToneJudge:
    def __init__(self, checkpoint: Checkpoint) -> None:
        self.name, self._lock = checkpoint.id, threading.Lock()  # the tokenizer keeps its padding as state
        with quietly():
            self._tokenizer = AutoTokenizer.from_pretrained(checkpoint.folder, truncation_side="left")
            self._model = AutoModelForSequenceClassification.from_pretrained(
                checkpoint.folder, use_safetensors=True, dtype=torch.float32
            )
        labels = {label.lower(): number for number, label in self._model.config.id2label.items()}
        if "negative" not in labels:
            raise InputError(f"{self.name} has no label named negative; choose a sentiment classifier as the judge.")
        self._negative = labels["negative"]

    @torch.inference_mode()
    def negative(self, texts: Sequence[str]) -> list[float]:
        with self._lock:
            inputs = self._tokenizer(
                list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt"
            )
        return self._model(**inputs).logits.softmax(dim=-1)[:, self._negative].tolist()
