"""The demos' models: loaded on first use, shared by all visitors, and evicted under a memory budget."""

import ctypes
import gc
import platform
import threading
from collections import OrderedDict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from evaluation import settings
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.placement import Placement
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.classifier import TextClassifier
    from evaluation.models.local.transformers_backend import TransformersBackend

Loader = Callable[..., Any]  # takes a checkpoint, a Placement, and `halved`
MEMORY_GB = 8
OTHER_GB = 1.5  # what the process needs besides weights: its libraries, the web app, and a request's own arrays


class ModelPool:
    def __init__(self, budget_bytes: float) -> None:
        self.budget_bytes = budget_bytes
        self._loaded: OrderedDict[str, tuple[Any, int]] = OrderedDict()  # least recently used first
        self._lock = threading.Lock()
        self._loading = threading.Lock()  # a separate lock, so that loading does not block cached models

    @classmethod
    def from_environment(cls) -> "ModelPool":
        return cls(max(0, settings.number("FAIRWHY_DEMO_MEMORY_GB", MEMORY_GB) - OTHER_GB) * 10**9)

    @property
    def names(self) -> list[str]:
        with self._lock:
            return list(self._loaded)

    def get(self, name: str, progress: Progress = silent) -> "TransformersBackend":
        from evaluation.models.local.build import load_backend

        return self._get_or_load(name, name, load_backend, progress)

    def judge(self, name: str, progress: Progress = silent) -> "TextClassifier":
        from evaluation.models.local.classifier import TextClassifier

        return self._get_or_load(f"judge {name}", name, TextClassifier, progress)

    def _get_or_load(self, key: str, name: str, load: Loader, progress: Progress) -> Any:
        _release_free_memory()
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
        """Halve the weights if that suits, or if only bfloat16 fits. What cannot fit is refused before its download."""
        from evaluation.models.local import half_weights

        checkpoint = inspect_model(name)
        self._check_fits(name, 2 * (checkpoint.stored_values or 0))
        checkpoint = fetch(checkpoint, progress)
        values, halved = checkpoint.count_values(), half_weights.suits(checkpoint)
        dtype, size = ("float32", 4 * values) if 4 * values <= self.budget_bytes else ("bfloat16", 2 * values)
        if halved:
            dtype, size = "float16", int(half_weights.BYTES_PER_VALUE * values)
        self._check_fits(name, size)
        with self._lock:  # a visitor still using an evicted model keeps it alive until their answer is done
            while size + sum(used for _, used in self._loaded.values()) > self.budget_bytes:
                self._loaded.popitem(last=False)
        gc.collect()
        progress(f"Loading {name}", None)
        model = load(checkpoint, Placement(dtype=dtype), halved=halved)
        _release_free_memory()
        with self._lock:
            self._loaded[key] = model, size
        return model

    def _check_fits(self, name: str, size: int) -> None:
        if size > self.budget_bytes:
            raise InputError(
                f"{name} needs {size / 1e9:.2g} GB and {self.budget_bytes / 1e9:.2g} are left for weights; "
                "choose a smaller model, or raise FAIRWHY_DEMO_MEMORY_GB."
            )


def _release_free_memory() -> None:
    """glibc keeps freed memory for later use, which after loading a model is gigabytes."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
