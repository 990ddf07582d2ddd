"""Models on the Hugging Face Hub: their names, their files, and their copies on this machine."""

import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote, urlsplit

from huggingface_hub import (
    HfApi,
    ModelInfo,
    get_hf_file_metadata,
    get_session,
    hf_hub_url,
    snapshot_download,
    try_to_load_from_cache,
)
from huggingface_hub.errors import (
    HfHubHTTPError,
    HFValidationError,
    LocalEntryNotFoundError,
    RepositoryNotFoundError,
    RevisionNotFoundError,
)
from huggingface_hub.utils import build_hf_headers, hf_raise_for_status, validate_repo_id

from evaluation import settings
from evaluation.data.download.hub_errors import explained
from evaluation.data.download.hub_files import download_files
from evaluation.errors import FairWhyError, InputError, NetworkError
from evaluation.files import digest, write_whole
from evaluation.models.checkpoints.manifest import FILE as MANIFEST
from evaluation.progress import Progress

MAX_SMALL_FILE = 10_000_000


def parse_reference(text: str) -> tuple[str, str | None]:
    """(id, revision) from `id`, `id@revision` or a model page's URL."""
    text = text.strip()
    hosts = "|".join(map(re.escape, ["huggingface.co", "hf.co", urlsplit(settings.hub_url()).netloc]))
    if url := re.match(rf"(?:https?://)?(?:www\.)?(?:{hosts})/([^?#]+)", text):
        name, revision = _from_page(url[1].strip("/"))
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


def _from_page(path: str) -> tuple[str, str]:
    """A branch's own slashes are escaped in an address, and those of a pull request's ref may not be."""
    if path.partition("/")[0] in ("datasets", "spaces", "collections", "papers", "buckets"):
        raise InputError(f"{path[:80]!r} is among the Hub's {path.partition('/')[0]}; give a model's page.")
    views = "tree|blob|resolve|raw|blame|commits?|discussions"
    ref = "refs/(?:pr|heads|tags|convert)/[^/]+|[^/]+"
    found = re.fullmatch(rf"([^/]+(?:/[^/]+)?)(?:/({views})(?:/({ref})(?:/(.+))?)?)?", path)
    if not found:
        return path, ""
    name, view, revision, inside = (unquote(part or "") for part in found.groups())
    if view == "discussions" and revision:
        raise InputError(f"That page is a discussion; for its changes, give {name[:80]}@refs/pr/{revision[:9]}.")
    if "/" in inside or (inside and view == "tree"):
        raise InputError("Only a repository's top folder is read; download that subfolder, and give its path.")
    return name, re.sub("^refs/(heads|tags)/", "", revision)


def model_info(name: str, revision: str | None, anonymous: bool) -> ModelInfo:
    api = HfApi(endpoint=settings.hub_url(), token=_token(anonymous))
    with explained(name):
        try:
            return api.model_info(name, revision=revision, timeout=settings.network_timeout())
        except HfHubHTTPError as error:
            if not revision or error.response.status_code != 404 or isinstance(error, RepositoryNotFoundError):
                raise
            if not isinstance(error, RevisionNotFoundError):
                # A mirror answers a bare 404 for both a missing model and a missing revision.
                api.model_info(name, timeout=settings.network_timeout())
            raise InputError(
                f"{name} has no revision {revision!r}; give one of its branches, tags or commits, or none."
            ) from error


def file_size(name: str, commit: str, file: str, anonymous: bool) -> int:
    """The size from the file's own metadata, because a mirror's listing may leave sizes out."""
    url = hf_hub_url(name, file, revision=commit, endpoint=settings.hub_url())
    with explained(name):
        size = get_hf_file_metadata(url, token=_token(anonymous), timeout=settings.network_timeout()).size
    if size is None:
        raise NetworkError(f"The Hub did not state the size of {file}; try again later.")
    return size


def read_small_file(name: str, commit: str, file: str, anonymous: bool) -> bytes:
    """Read a file into memory only, so that a check leaves nothing on the disk."""
    url = hf_hub_url(name, file, revision=commit, endpoint=settings.hub_url())
    headers = build_hf_headers(token=_token(anonymous))
    options: dict[str, Any] = {"headers": headers, "timeout": settings.network_timeout(), "follow_redirects": True}
    content = b""
    with explained(name), get_session().stream("GET", url, **options) as response:
        hf_raise_for_status(response)
        for chunk in response.iter_bytes():
            content += chunk
            if len(content) > MAX_SMALL_FILE:
                raise InputError(f"{name} has a {file} of more than {MAX_SMALL_FILE // 10**6} MB; save it again.")
    return content


def submissions_cache() -> Path:
    """The cache of submitted models. It is apart from the operator's own, since models are evicted from it."""
    return settings.home() / "models"


def repository_folder(name: str) -> Path:
    return submissions_cache() / f"models--{name.replace('/', '--')}"


def download(name: str, commit: str, files: Sequence[str], anonymous: bool, progress: Progress) -> Path:
    """Download the files unless they are cached, and return their folder."""
    own = submissions_cache() if anonymous else None
    for cache in (None, own):
        cached = [try_to_load_from_cache(name, file, cache, commit) for file in files]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
    return download_files(name, files, progress, own, revision=commit).parent


def _token(anonymous: bool) -> Literal[False] | None:
    return False if anonymous else None


def remember(name: str, revision: str | None, canonical: str, commit: str) -> None:
    """Note which commit a revision meant, for offline use. A download by commit does not record the branch."""
    write_whole(_pin_file(name, revision), f"{canonical}@{commit}")


def cached_snapshot(name: str, revision: str | None) -> tuple[str, Path]:
    """The canonical id and the folder of a model that was downloaded earlier."""
    if (pin := _pin_file(name, revision)).exists():
        name, revision = pin.read_text().split("@")
    for cache in (None, submissions_cache()):
        with suppress(LocalEntryNotFoundError):
            folder = snapshot_download(
                name, revision=revision, cache_dir=cache, local_files_only=True, allow_patterns=[]
            )
            if any(Path(folder).glob("*.safetensors")) or Path(folder, MANIFEST).exists():
                return name, Path(folder)
    raise FairWhyError(f"{name} has not been downloaded and HF_HUB_OFFLINE is set; unset it, or give a local folder.")


def _pin_file(name: str, revision: str | None) -> Path:
    return settings.home() / "pins" / digest(name, revision)
