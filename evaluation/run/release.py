"""Which code is running: FairWhy's own, and the libraries that can change a score."""

import hashlib
import platform
from functools import cache
from importlib.metadata import distributions, version
from pathlib import Path

_LIBRARIES = (
    *("torch", "transformers", "tokenizers", "sentencepiece", "accelerate", "peft", "numpy"),
    *("evaluate", "sacrebleu", "nltk", "rouge", "rouge-score", "simplemma", "jinja2", "tiktoken"),
)
# Installed by whoever needs them.
_QUANTISERS = (
    "bitsandbytes",
    "compressed-tensors",
    "gptqmodel",
    "torchao",
    "optimum-quanto",
    "hqq",
    "kernels",
)


@cache
def release() -> str:
    """The version, and a hash of the scoring code. Every commit is a release, and most share a version."""
    source = hashlib.sha256()
    for path in sorted(Path(__file__).parents[1].rglob("*.py")):
        source.update(path.read_text("utf-8").encode())
    return f"{version('fairwhy')}+{source.hexdigest()[:10]}"


@cache
def versions() -> dict[str, str]:
    present = [name for name in _QUANTISERS if next(iter(distributions(name=name)), None)]
    return {
        "python": platform.python_version(),
        "fairwhy": release(),
        **{name: version(name) for name in (*_LIBRARIES, *present)},
    }
