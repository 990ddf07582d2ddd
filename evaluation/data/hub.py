"""Downloads from the Hugging Face Hub, with every failure turned into a cause and a remedy."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import GatedRepoError, HfHubHTTPError, LocalEntryNotFoundError
from tqdm import tqdm

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, NetworkError, first_line
from evaluation.progress import Progress


def hub_rows(name: str, config: str, split: str, progress: Progress) -> list[dict[str, Any]]:
    """A training set that its publishers keep as Parquet."""
    import pyarrow
    import pyarrow.parquet

    file = f"{config}/{split}-00000-of-00001.parquet"
    try:
        with explained(name):
            options: dict[str, Any] = {
                "endpoint": settings.hub_url(),
                "tqdm_class": bar_class(f"Downloading {file}", progress),
            }
            path = hf_hub_download(name, file, repo_type="dataset", **options)
        return pyarrow.parquet.read_table(path).to_pylist()
    except (FairWhyError, pyarrow.ArrowException) as error:
        cause = "HF_HUB_OFFLINE is set" if settings.offline() else first_line(error).split(";")[0]
        raise FairWhyError(
            f"The dataset {name} ({config}, {split}) could not be fetched ({cause}); give a local copy."
        ) from error


def bar_class(stage: str, progress: Progress) -> type[tqdm]:
    class Bar(tqdm):
        def __init__(self, *args: Any, **options: Any) -> None:
            super().__init__(disable=True)
            self.size, self.received = options.get("total"), options.get("initial") or 0

        def update(self, n: float | None = 1) -> None:
            self.received += n or 0
            progress(stage, self.received / self.size if self.size else None)

    return Bar


@contextmanager
def explained(name: str) -> Iterator[None]:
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
