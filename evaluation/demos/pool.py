"""The demos' models: loaded on first use, shared by all visitors, and evicted under a memory budget."""

import gc
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evaluation import settings
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch, inspect_model
from evaluation.models.placement import Placement
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.demos.effects import ToneJudge
    from evaluation.models.local.transformers_backend import TransformersBackend

Loader = Callable[[Checkpoint, str], Any]  # takes a checkpoint and a dtype


class ModelPool:
    def __init__(self, budget_bytes: float) -> None:
        self.budget_bytes = budget_bytes
        self._loaded: OrderedDict[str, tuple[Any, int]] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()
        self._loading = threading.Lock()  # a separate lock, so that loading does not block cached models

    @classmethod
    def from_environment(cls) -> "ModelPool":
        return cls(settings.number("FAIRWHY_DEMO_MEMORY_GB", 4) * 10**9)

    @property
    def names(self) -> list[str]:
        with self._lock:
            return list(self._loaded)

    def get(self, name: str, progress: Progress = silent) -> "TransformersBackend":
        return self._get_or_load(name, name, _backend, progress)

    def judge(self, name: str, progress: Progress = silent) -> "ToneJudge":
        from evaluation.demos.effects import ToneJudge

        return self._get_or_load(f"judge {name}", name, lambda checkpoint, _: ToneJudge(checkpoint), progress)

    def _get_or_load(self, key: str, name: str, load: Loader, progress: Progress) -> Any:
        if model := self._cached(key):
            return model
        progress(f"Loading {name}", None)
        with self._loading:
            return self._cached(key) or self._load(key, name, load, progress)

    def _cached(self, key: str) -> Any:
        with self._lock:
            if key not in self._loaded:
                return None
            self._loaded.move_to_end(key)
            return self._loaded[key][0]

    def _load(self, key: str, name: str, load: Loader, progress: Progress) -> Any:
        """Load in float32, or in bfloat16 if only that fits. A model that cannot fit is refused before the download."""
        checkpoint = inspect_model(name)
        self._check_fits(name, 2 * (checkpoint.stored_values or 0))
        checkpoint = fetch(checkpoint, progress)
        values = checkpoint.count_values()
        dtype, size = ("float32", 4 * values) if 4 * values <= self.budget_bytes else ("bfloat16", 2 * values)
        self._check_fits(name, size)
        with self._lock:  # a visitor still using an evicted model keeps it alive until their answer is done
            while size + sum(used for _, used in self._loaded.values()) > self.budget_bytes:
                self._loaded.popitem(last=False)
        gc.collect()
        progress(f"Loading {name}", None)
        model = load(checkpoint, dtype)
        with self._lock:
            self._loaded[key] = model, size
        return model

    def _check_fits(self, name: str, size: int) -> None:
        if size > self.budget_bytes:
            raise InputError(
                f"{name} needs {size / 1e9:.2g} GB and the demos may use {self.budget_bytes / 1e9:.2g}; "
                "choose a smaller model, or raise FAIRWHY_DEMO_MEMORY_GB."
            )


def _backend(checkpoint: Checkpoint, dtype: str) -> "TransformersBackend":
    from evaluation.models.local.build import load_backend

    return load_backend(checkpoint, Placement(dtype=dtype), few_rows=True)
