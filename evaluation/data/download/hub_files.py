"""Downloads from the Hugging Face Hub, which show progress, time out and can be stopped."""

import json
import math
import os
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any

from huggingface_hub import constants, get_token

from evaluation import errors, settings
from evaluation.errors import FairWhyError, NetworkError, first_line
from evaluation.progress import Progress

TICK_SECONDS = 0.5  # `progress` is called this often at least, since it stops a download by raising


def hub_rows(name: str, config: str, split: str, progress: Progress) -> list[dict[str, Any]]:
    """Download and read one split of a Parquet dataset on the Hub."""
    import pyarrow
    import pyarrow.parquet

    try:
        path = download_files(name, [f"{config}/{split}-00000-of-00001.parquet"], progress, repo_type="dataset")
        return pyarrow.parquet.read_table(path).to_pylist()
    except (FairWhyError, pyarrow.ArrowException) as error:
        cause = "HF_HUB_OFFLINE is set" if settings.offline() else first_line(error).split(";")[0]
        raise FairWhyError(
            f"The dataset {name} ({config}, {split}) could not be fetched ({cause}); give a local copy."
        ) from error


def download_files(
    name: str, files: Sequence[str], progress: Progress, strangers_cache: Path | None = None, **options: str
) -> Path:
    """Download files, and return the last one's path. A visitor's files are fetched without the operator's token."""
    order = {
        "repo_id": name,
        "files": list(files),
        "endpoint": settings.hub_url(),
        "cache_dir": str(strangers_cache or constants.HF_HUB_CACHE),
        "token": False if strangers_cache or constants.HF_HUB_DISABLE_IMPLICIT_TOKEN else get_token() or False,
    }
    # Blobs that repositories share would outlive the folder that is deleted to make room.
    environment = _environment() | ({"HF_HUB_DISABLE_SHARED_BLOBS": "1"} if strangers_cache else {})
    event: dict[str, Any] = {"file": files[0], "share": None}
    with _download_process(order | options, environment) as events:
        while "file" in event:
            progress(f"Downloading {event['file']}", event["share"])
            with suppress(Empty):
                event = events.get(timeout=TICK_SECONDS)
    if "path" in event:
        return Path(event["path"])
    if "error" in event:
        raise getattr(errors, event["kind"])(event["error"])
    raise NetworkError(f"The download of {name} ended early; try again, with FAIRWHY_DEBUG=1 to see why.")


def _environment() -> dict[str, str]:
    seconds = math.ceil(settings.network_timeout())
    plain = dict.fromkeys(("HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"), str(seconds))
    xet = dict.fromkeys(("HF_XET_CLIENT_CONNECT_TIMEOUT", "HF_XET_CLIENT_READ_TIMEOUT"), f"{seconds}s")
    return plain | xet | dict(os.environ)


@contextmanager
def _download_process(order: dict[str, Any], environment: dict[str, str]) -> Iterator[SimpleQueue[dict[str, Any]]]:
    """Start the download process, and yield a queue of its events. The last event is empty."""
    events: SimpleQueue[dict[str, Any]] = SimpleQueue()
    with subprocess.Popen(
        [sys.executable, "-P", "-m", "evaluation.data.download.hub_process"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=None if os.environ.get("FAIRWHY_DEBUG") else subprocess.DEVNULL,
        env=environment,
        text=True,
    ) as child:
        assert child.stdin

        def listen() -> None:
            for line in (line for line in child.stdout or () if line.startswith('{"')):
                events.put(json.loads(line))
            events.put({})

        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        try:
            print(json.dumps(order), file=child.stdin, flush=True)
            yield events
        finally:
            child.stdin.close()  # it then removes its partial file
            with suppress(subprocess.TimeoutExpired):
                child.wait(5)
            child.kill()
            listener.join()
