"""Facts that records up to release 0a6d379 hold only as text. A stored record never changes, so neither may these."""

from collections.abc import Sequence
from typing import Any, Literal

UNKNOWN_TOKENS = "The model's tokenizer does not know this text."
NOT_MEASURED = "Not measured"


def data_origin(title: str) -> Literal["published", "starter", "own"]:
    if title == "starter set (model-written)":
        return "starter"
    return "own" if title.startswith("own ") else "published"


def selection(suite: str, arguments: Sequence[str]) -> dict[str, Any] | None:
    """Read the options of `fairwhy eval`. A fine-tuning run has those of `fairwhy train` instead, and gives None."""
    if "train" in arguments[:1]:
        return None
    found: dict[str, Any] = {"suite": suite, "benchmarks": [], "categories": []}
    own: dict[str, Any] = {"columns": {}}
    words = iter(arguments)
    for flag in words:
        match flag:
            case "--suite" | "--limit":
                found[flag[2:]] = next(words, None)
            case "--benchmark":
                found["benchmarks"].append(next(words, None))
            case "--category":
                found["categories"].append(next(words, None))
            case "--skip-slow":
                found["skip_slow"] = True
            case "--items":
                own["name"] = next(words, None)
            case "--sheet" | "--encoding":
                own[flag[2:]] = next(words, None)
            case "--column":
                field, _, column = next(words, "").partition("=")
                own["columns"][field] = column
            case "--skip-bad-rows":
                own["skip_bad_rows"] = True
    return found | {"own": own if "name" in own else None}
