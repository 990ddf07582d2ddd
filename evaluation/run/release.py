"""Identify the code that is running: FairWhy's own, and the libraries that can change a score."""

import hashlib
import platform
from collections.abc import Iterable
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path

from evaluation.errors import FairWhyError

_LIBRARIES = (
    "torch",
    "transformers",
    "tokenizers",
    "sentencepiece",
    "accelerate",
    "peft",
    "numpy",
    "evaluate",
    "sacrebleu",
    "nltk",
    "rouge",
    "rouge-score",
    "simplemma",
    "jinja2",
    "tiktoken",
)
# These are optional.
_QUANTISERS = ("bitsandbytes", "compressed-tensors", "gptqmodel", "torchao", "optimum-quanto", "hqq", "kernels")


@cache
def release() -> str:
    """Return the version with a hash of the scoring code, since many commits share one version."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_text("utf-8").encode())
    return f"{version('fairwhy')}+{source.hexdigest()[:10]}"


def check_release(others: Iterable[str]) -> None:
    """Refuse to work with processes that run other code."""
    for other in others:
        if other != release():
            raise FairWhyError(
                f"The hosts run different releases of FairWhy ({release()} and {other}); install the same one on each."
            )


@cache
def versions() -> dict[str, str]:
    present = [name for name in _QUANTISERS if next(iter(distributions(name=name)), None)]
    return {
        "python": platform.python_version(),
        "fairwhy": release(),
        **{name: version(name) for name in (*_LIBRARIES, *present)},
    }
