"""Importing Gradio without the work that a server does not need."""

import gc
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType


class _WithoutStubs(SourceFileLoader):
    """Gradio rewrites each component's .pyi file on every import. That takes seconds, and has no switch."""

    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        vars(module)["create_or_modify_pyi"] = lambda *_, **__: None


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name == "gradio.component_meta" else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _WithoutStubs(name, spec.loader.path)
        return spec


@contextmanager
def quick_import() -> Iterator[None]:
    sys.meta_path.insert(0, finder := _Finder())
    gc.disable()  # collections would slow the import
    try:
        yield
    finally:
        sys.meta_path.remove(finder)
        gc.freeze()  # or the next one would walk all of it
        gc.enable()
