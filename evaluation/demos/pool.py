"""The demos' models: loaded on first use, shared by all visitors, and evicted under a memory budget."""

import gc
import threading
from collections import OrderedDict
from typing import TYPE_CHECKING

from evaluation import settings
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.scorer import Scorer


class ModelPool:
    def __init__(self, budget_bytes: float) -> None:
        self.budget_bytes = budget_bytes
        self._loaded: OrderedDict[str, tuple[Scorer, int]] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()
        self._loading = threading.Lock()  # apart from the other, so that a load blocks no loaded model

    @classmethod
    def from_environment(cls) -> "ModelPool":
        return cls(settings.number("FAIRWHY_DEMO_MEMORY_GB", 4) * 10**9)

    @property
    def names(self) -> list[str]:
        with self._lock:
            return list(self._loaded)

    def get(self, name: str, progress: Progress = silent) -> "Scorer":
        if scorer := self._take(name):
            return scorer
        progress(f"Loading {name}", None)
        with self._loading:
            return self._take(name) or self._load(name, progress)

    def _take(self, name: str) -> "Scorer | None":
        with self._lock:
            if name not in self._loaded:
                return None
            self._loaded.move_to_end(name)
            return self._loaded[name][0]

    def _load(self, name: str, progress: Progress) -> "Scorer":
        from evaluation.models.local.loading import load_scorer

        checkpoint = fetch(inspect_model(name), progress)
        size = 4 * checkpoint.count_values()
        if size > self.budget_bytes:
            raise InputError(
                f"{name} needs {size / 1e9:.2g} GB and the demos may use {self.budget_bytes / 1e9:.2g}; "
                "choose a smaller model, or raise FAIRWHY_DEMO_MEMORY_GB."
            )
        with self._lock:  # a visitor still using an evicted model keeps it alive until their answer is done
            while size + sum(used for _, used in self._loaded.values()) > self.budget_bytes:
                self._loaded.popitem(last=False)
        gc.collect()
        progress(f"Loading {name}", None)
        scorer = load_scorer(checkpoint)
        with self._lock:
            self._loaded[name] = scorer, size
        return scorer
