"""Downloads of files that are pinned by commit and hash."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import httpx2

from evaluation import settings
from evaluation.data.readers.limits import MAX_BYTES
from evaluation.errors import FairWhyError, NetworkError, first_line
from evaluation.files import write_whole
from evaluation.progress import Progress

_REMEDY = "set FAIRWHY_DATA to a folder that holds it, or use the starter suite"


@dataclass(frozen=True)
class Source:
    file: str  # where it lies in FAIRWHY_DATA
    repository: str
    commit: str
    path: str
    hash: str  # of the file as it is kept
    on_hub: bool = False  # else on GitHub
    convert: Callable[[bytes], bytes] | None = None  # from what is downloaded to what is kept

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


def bias_bench(file: str, file_hash: str) -> Source:
    """Return the source of a file in bias-bench, at the commit that Meade et al. scored."""
    commit = "291426aab926f78ecfc7bd040b531429ee8123e0"
    return Source(file, "McGill-NLP/bias-bench", commit, f"data/{file}", file_hash)


def download(source: Source, target: Path, progress: Progress) -> None:
    if settings.offline():
        raise FairWhyError(f"{source.file} is missing and HF_HUB_OFFLINE turns downloads off; {_REMEDY}.")
    content = _get(source, progress)
    if source.convert:
        content = source.convert(content)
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
