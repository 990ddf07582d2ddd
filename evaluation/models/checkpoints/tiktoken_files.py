"""A tiktoken file lists tokens, but not the rule that splits text into words. transformers assumes GPT-4's."""

import base64
import re
from pathlib import Path
from typing import Any

from evaluation.errors import InputError

ASSUMED_SPLIT = (
    "A tiktoken file does not say how text is split into words, so the rule of GPT-4 and Llama 3 is assumed."
)
_NAMES = ("tokenizer.model", "tiktoken.model")  # the first is also SentencePiece's, so the content decides
_LINE = re.compile(rb"([A-Za-z0-9+/]+={0,2}) \d+\s*")


def tiktoken_file(folder: Path | None) -> Path | None:
    """The tiktoken file that a folder's tokenizer is made from, if it is made from one."""
    if folder is None or any((folder / name).exists() for name in ("tokenizer.json", "vocab.json")):
        return None
    for path in filter(Path.is_file, (folder / name for name in _NAMES)):
        with path.open("rb") as file:
            return path if _LINE.fullmatch(file.readline(1000)) else None
    return None


def check_split_rule(name: str, path: Path, tokenizer: Any) -> None:
    """Refuse a vocabulary that was made with another rule. No token can span two of the words that its rule gives."""
    split = tokenizer.backend_tokenizer.pre_tokenizer.pre_tokenize_str
    with path.open("rb") as file:
        tokens = (base64.b64decode(line[1]) for line in map(_LINE.fullmatch, file) if line)
        # Part of a character, or of a run of spaces, may split differently alone than it does in a text.
        texts = (token.decode() for token in tokens if token.isascii() and re.search(rb"[A-Za-z0-9]", token))
        spanning = next((text for text in texts if len(split(text)) > 1), None)
    if spanning is not None:
        raise InputError(
            f"{name} has only a tiktoken file, {path.name}, which does not say how text is split into words. "
            f"GPT-4's rule does not fit it, since that could never give its token {spanning[:40]!r}. "
            "Add the model's tokenizer.json."
        )
