"""What every call from a user's program shares: its arguments' forms, its progress, and leaving no trace."""

import os
import random
import sys
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np

from evaluation.errors import FairWhyWarning
from evaluation.progress import Progress, progress_bar, silent

PathLike = str | os.PathLike[str]


def as_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path).expanduser()


def as_list(names: str | Iterable[str] | None) -> list[str]:
    if names is None:
        return []
    return [names] if isinstance(names, str) else list(names)


def warn(messages: Iterable[str]) -> None:
    for message in messages:
        warnings.warn(message, FairWhyWarning, stacklevel=3)


@contextmanager
def as_a_guest(progress: bool | Progress) -> Iterator[Progress]:
    """The caller's random state and environment come back as they were, whatever the libraries do meanwhile."""
    with ExitStack() as stack:
        stack.callback(_restore_environment, dict(os.environ))
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state())
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_rng_state, torch.get_rng_state())
            if torch.cuda.is_initialized():
                stack.callback(torch.cuda.set_rng_state_all, torch.cuda.get_rng_state_all())
        if callable(progress):
            yield progress
        else:
            yield stack.enter_context(progress_bar()) if progress else silent


def _restore_environment(before: dict[str, str]) -> None:
    for name in os.environ.keys() - before.keys():
        del os.environ[name]
    os.environ.update({name: value for name, value in before.items() if os.environ.get(name) != value})
