"""Helpers for files: atomic writes, checks that a path is writable, and hashes."""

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
    """Yield a temporary path, which atomically replaces `target` when the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".{target.name}.{secrets.token_hex(4)}.part")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def new_folder(target: Path) -> Iterator[Path]:
    """Yield a temporary folder, which is renamed to `target` when the block succeeds."""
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
    """Try a real write, which alone finds a full disk. Call this before long work whose result would be lost."""
    try:
        nearest = next(parent for parent in target.absolute().parents if parent.exists())
        with tempfile.NamedTemporaryFile(dir=nearest, prefix=f".{target.name}.", suffix=".part", buffering=0) as trial:
            trial.write(b"\0")
    except OSError as error:
        raise InputError(f"{target} cannot be written ({error.strerror}); {remedy}.") from error


def not_a_formula(value: object) -> object:
    """Escape a CSV cell, so that a spreadsheet shows it as text and does not run it as a formula."""
    return f"'{value}" if isinstance(value, str) and re.match(r"[\t\r\n]|\s*[=+\-@]", value) else value
