"""The Hugging Face Hub, with every failure turned into a cause and a remedy."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import httpx2
from huggingface_hub import HfApi, ModelInfo, hf_hub_download, snapshot_download
from huggingface_hub.errors import (
    GatedRepoError,
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import validate_repo_id
from tqdm import tqdm

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, NetworkError, first_line
from evaluation.files import digest, write_whole
from evaluation.progress import Progress


def parse_reference(text: str) -> tuple[str, str | None]:
    """(id, revision) from `id`, `id@revision` or a model page's URL."""
    text = text.strip()
    hosts = "|".join(map(re.escape, ["huggingface.co", "hf.co", urlsplit(settings.hub_url()).netloc]))
    page = rf"(?:https?://)?(?:www\.)?(?:{hosts})/([^/?#]+(?:/[^/?#]+)?)(?:/(?:tree|blob|commit)/([^/?#]+))?"
    if url := re.match(page, text):
        name, revision = url[1], unquote(url[2] or "")
    else:
        name, _, revision = (part.strip() for part in text.partition("@"))
    try:
        validate_repo_id(name)
        well_formed = name.isascii() and ".." not in revision and re.fullmatch(r"[\w./+-]{0,100}", revision)
    except HFValidationError:
        well_formed = False
    if not well_formed:
        raise InputError(f"{text[:80]!r} is not a Hub model id; write it as owner/name or owner/name@revision.")
    return name, revision or None


def model_info(name: str, revision: str | None, anonymous: bool) -> ModelInfo:
    api = HfApi(endpoint=settings.hub_url(), token=False if anonymous else None)
    with _explained(name):
        try:
            return api.model_info(name, revision=revision, files_metadata=True, timeout=settings.network_timeout())
        except HfHubHTTPError as error:
            if not revision or error.response.status_code != 404 or isinstance(error, RepositoryNotFoundError):
                raise
            if not isinstance(error, RevisionNotFoundError):
                # A mirror answers a bare 404 for both a missing model and a missing revision.
                api.model_info(name, timeout=settings.network_timeout())
            raise InputError(
                f"{name} has no revision {revision!r}; give one of its branches, tags or commits, or none."
            ) from error


def download_file(name: str, commit: str, file: str, anonymous: bool, progress: Progress) -> Path:
    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.size, self.received = options.get("total"), options.get("initial") or 0

        def update(self, n: float | None = 1) -> None:
            self.received += n or 0
            progress(f"Downloading {file}", self.received / self.size if self.size else None)

    with _explained(name):
        return Path(
            hf_hub_download(
                name,
                file,
                revision=commit,
                endpoint=settings.hub_url(),
                token=False if anonymous else None,
                tqdm_class=Bar,
            )
        )


def remember(name: str, revision: str | None, canonical: str, commit: str) -> None:
    """A download by commit leaves no trace of the branch, so note it for offline use."""
    write_whole(_pin_file(name, revision), f"{canonical}@{commit}")


def cached_snapshot(name: str, revision: str | None) -> tuple[str, Path]:
    """The canonical id and the folder of a model that was downloaded earlier."""
    if (pin := _pin_file(name, revision)).exists():
        name, revision = pin.read_text().split("@")
    try:
        return name, Path(snapshot_download(name, revision=revision, local_files_only=True, allow_patterns=[]))
    except LocalEntryNotFoundError as error:
        raise FairWhyError(
            f"{name} has not been downloaded and HF_HUB_OFFLINE is set; unset it, or give a local folder."
        ) from error


def _pin_file(name: str, revision: str | None) -> Path:
    return settings.home() / "pins" / digest(name, revision)


@contextmanager
def _explained(name: str) -> Iterator[None]:
    try:
        yield
    except (httpx2.HTTPError, OSError) as error:
        cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) else error
        status = cause.response.status_code if isinstance(cause, HfHubHTTPError) else None
        if isinstance(cause, GatedRepoError):
            raise InputError(
                f"{name} is gated; accept its terms and score it with `fairwhy eval` under your own token."
            ) from error
        if status in {401, 403, 404}:
            raise InputError(
                f"{name} was not found on the Hub, or is private; check the spelling and that it is public."
            ) from error
        if status:
            raise NetworkError(f"The Hub answered with HTTP {status}; try again in a few minutes.") from error
        if isinstance(error, OSError) and error.errno and not isinstance(error, ConnectionError):
            raise FairWhyError(f"{name} could not be saved ({first_line(error)}); check the disk.") from error
        raise NetworkError(
            "The Hugging Face Hub could not be reached; check the network connection and try again."
        ) from error
