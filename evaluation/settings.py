"""Settings from the environment, read on each use."""

import math
import os
from pathlib import Path

from platformdirs import user_data_path

from evaluation.errors import InputError


def home() -> Path:
    """The folder for the database, logs and downloads."""
    folder = Path(os.environ.get("FAIRWHY_HOME") or user_data_path("fairwhy")).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(
            f"The folder {folder} cannot be made ({error.strerror}); set FAIRWHY_HOME to a writable one."
        ) from error
    return folder


def data_folder() -> Path | None:
    folder = os.environ.get("FAIRWHY_DATA")
    return Path(folder).expanduser() if folder else None


def data_url() -> str:
    return (os.environ.get("FAIRWHY_DATA_URL") or "https://raw.githubusercontent.com").rstrip("/")


def hub_url() -> str:
    return (os.environ.get("HF_ENDPOINT") or "https://huggingface.co").rstrip("/")


def offline() -> bool:
    return os.environ.get("HF_HUB_OFFLINE", "").upper() in {"1", "ON", "YES", "TRUE"}


def network_timeout() -> float:
    return number("FAIRWHY_TIMEOUT", 30)


def checkpoint_seconds() -> float:
    """How often long work saves what it needs to resume."""
    return number("FAIRWHY_CHECKPOINT_SECONDS", 120)


def number(name: str, default: float) -> float:
    """Read a positive number from an environment variable."""
    text = os.environ.get(name)
    if not text:
        return default
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not 0 < value < math.inf:
        raise InputError(f"{name} is {text!r}; set it to a number above zero.")
    return value
