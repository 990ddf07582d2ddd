"""Files that appear whole or not at all."""

import hashlib
import json
import re
import secrets
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from evaluation.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A temporary path that takes the place of `target` when the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """The same for a folder."""
    target = target.resolve()
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    partial.mkdir(parents=True)
    try:
        yield partial
        partial.replace(target)
    finally:
        shutil.rmtree(partial, ignore_errors=True)


def write_whole(target: Path, content: str | bytes) -> None:
    with replacing(target) as partial:
        partial.write_bytes(content.encode() if isinstance(content, str) else content)


def digest(*parts: object) -> str:
    """A short, stable hash of JSON-like values."""
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]


def check_writable(target: Path, remedy: str = "choose another place") -> None:
    """Before any long work, whose result would else be lost. Only a real write finds a full disk."""
    try:
        nearest = next(parent for parent in target.absolute().parents if parent.exists())
        with tempfile.NamedTemporaryFile(dir=nearest, prefix=f".{target.name}.", suffix=".part", buffering=0) as trial:
            trial.write(b"\0")
    except OSError as error:
        raise InputError(f"{target} cannot be written ({error.strerror}); {remedy}.") from error


def not_a_formula(value: object) -> object:
    """For a cell of a CSV file, so that a spreadsheet shows text as text."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", value) else value
