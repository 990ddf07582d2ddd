"""Downloads from the pinned sources in sources.tsv."""

import csv
import hashlib
import io
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import httpx2

from evaluation import settings
from evaluation.data.text_files import MAX_BYTES
from evaluation.errors import FairWhyError, NetworkError, first_line
from evaluation.files import write_whole
from evaluation.progress import Progress

_REMEDY = "set FAIRWHY_DATA to a folder that holds it, or use the starter suite"


@dataclass(frozen=True)
class Source:
    file: str
    repository: str
    commit: str
    path: str
    hash: str

    @property
    def on_hub(self) -> bool:
        return self.path.endswith(".parquet")

    @property
    def url(self) -> str:
        if self.on_hub:
            return f"{settings.hub_url()}/datasets/{self.repository}/resolve/{self.commit}/{self.path}"
        return f"{settings.data_url()}/{self.repository}/{self.commit}/{self.path}"

    def matches(self, content: bytes) -> bool:
        return self.hash in {
            "sha256:" + hashlib.sha256(content).hexdigest(),
            "git-blob:" + hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest(),
        }


@cache
def sources() -> dict[str, Source]:
    with Path(__file__).with_name("sources.tsv").open(encoding="utf-8") as table:
        return {row["file"]: Source(**row) for row in csv.DictReader(table, delimiter="\t")}


def download(source: Source, target: Path, progress: Progress) -> None:
    if settings.offline():
        raise FairWhyError(f"{source.file} is missing and HF_HUB_OFFLINE turns downloads off; {_REMEDY}.")
    content = _get(source, progress)
    if source.on_hub:
        content = _raw_text(content)
    if not source.matches(content):
        raise FairWhyError(f"The download of {source.file} does not match its pinned hash; {_REMEDY}.")
    write_whole(target, content)


def _get(source: Source, progress: Progress) -> bytes:
    content = bytearray()
    stage = f"Downloading {source.file}"
    progress(stage, 0)
    try:
        with httpx2.stream("GET", source.url, timeout=settings.network_timeout(), follow_redirects=True) as response:
            if not response.is_success:
                status = response.status_code
                failure = NetworkError if status == 429 or status >= 500 else FairWhyError
                raise failure(f"{source.file} could not be downloaded (HTTP {status}); {_REMEDY}.")
            size = int(response.headers.get("content-length", 0))
            for chunk in response.iter_bytes():
                content += chunk
                if len(content) > MAX_BYTES:
                    break  # no pinned file is this large, so the hash check refuses it
                progress(stage, response.num_bytes_downloaded / size if size else None)
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NetworkError(
            f"{source.file} could not be downloaded ({first_line(error)}); try again, {_REMEDY}."
        ) from error
    return bytes(content)


def _raw_text(parquet: bytes) -> bytes:
    """WikiText's original file, whose hash is the pin, rebuilt from the Hub's one row a line."""
    import pyarrow
    import pyarrow.parquet

    try:
        rows = pyarrow.parquet.read_table(io.BytesIO(parquet))["text"].to_pylist()
    except (pyarrow.ArrowException, KeyError):
        return b""
    return "".join(row or " \n" for row in rows).encode()
