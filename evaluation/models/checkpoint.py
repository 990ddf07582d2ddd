"""From what the user typed to a checked, pinned set of files. No weights are read here."""

import hashlib
import math
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from safetensors import SafetensorError, safe_open

from evaluation import settings
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.models import hub, kinds
from evaluation.progress import Progress, silent
from evaluation.records import Kind


@dataclass(frozen=True)
class Checkpoint:
    id: str
    revision: str | None  # the commit; None for a local folder
    kind: Kind
    files: tuple[str, ...]
    folder: Path | None = None  # None until fetched
    stored_values: int | None = None  # the Hub's count of numbers in the weights, where it has one
    anonymous: bool = False

    def count_values(self) -> int:
        """How many numbers the fetched weight files hold, from their headers."""
        assert self.folder
        count = 0
        for file in (file for file in self.files if file.endswith(".safetensors")):
            try:
                with safe_open(self.folder / file, "numpy") as weights:
                    count += sum(math.prod(weights.get_slice(name).get_shape()) for name in weights.keys())  # noqa: SIM118
            except SafetensorError as error:
                raise InputError(f"{self.id} has a damaged {file}; save or upload it again.") from error
        return count

    def weights_hash(self) -> str:
        assert self.folder
        hashes = []
        for file in self.files:
            with (self.folder / file).open("rb") as content:
                hashes.append((file, hashlib.file_digest(content, "sha256").hexdigest()))
        return digest(sorted(hashes))


def inspect_model(model: str) -> Checkpoint:
    """A local folder or a Hub model, for the operator's own use."""
    folder = Path(model.strip()).expanduser()
    if model.strip() and len(model) < 256 and folder.is_dir():
        return _inspect_folder(folder.resolve().name, None, folder.resolve())
    if model.startswith(("/", ".", "~")):
        raise InputError(f"{model} is not a folder; give the folder that holds {kinds.CONFIG}, or a Hub id.")
    return inspect_hub_model(model, anonymous=False)


def inspect_hub_model(model: str, *, anonymous: bool) -> Checkpoint:
    name, revision = hub.parse_reference(model)
    if settings.offline():
        name, folder = hub.cached_snapshot(name, revision)
        return _inspect_folder(name, folder.name, folder)
    info = hub.model_info(name, revision, anonymous)
    canonical, commit = info.id, str(info.sha)
    kind, files = _inspect(
        canonical,
        {sibling.rfilename for sibling in info.siblings or []},
        lambda file: hub.download_file(canonical, commit, file, anonymous, silent),
    )
    hub.remember(name, revision, canonical, commit)
    stored_values = info.safetensors.total if info.safetensors else None
    return Checkpoint(canonical, commit, kind, files, None, stored_values, anonymous)


def fetch(checkpoint: Checkpoint, progress: Progress = silent) -> Checkpoint:
    """The same checkpoint, with its files on this machine."""
    if checkpoint.folder and checkpoint.folder.is_dir():
        return checkpoint
    if checkpoint.revision is None:
        raise InputError(f"The folder {checkpoint.folder} is missing; every host needs it at the same path.")
    for file in checkpoint.files:
        path = hub.download_file(checkpoint.id, checkpoint.revision, file, checkpoint.anonymous, progress)
    return replace(checkpoint, folder=path.parent)


def _inspect_folder(name: str, revision: str | None, folder: Path) -> Checkpoint:
    present = {path.name for path in folder.iterdir() if path.is_file()}
    return Checkpoint(name, revision, *_inspect(name, present, folder.joinpath), folder)


def _inspect(name: str, present: Collection[str], get: Callable[[str], Path]) -> tuple[Kind, tuple[str, ...]]:
    if "adapter_config.json" in present:
        raise InputError(f"{name} is a PEFT adapter; merge it into its base model and use the result.")
    if kinds.CONFIG not in present:
        raise InputError(f"{name} has no {kinds.CONFIG}; choose a model saved by transformers.")
    kind = kinds.declared_kind(name, kinds.parse_json(name, kinds.CONFIG, get(kinds.CONFIG).read_bytes()))
    kinds.check_files(name, present)
    weights = [kinds.WEIGHTS]
    if kinds.WEIGHTS not in present:
        index = kinds.parse_json(name, kinds.WEIGHTS_INDEX, get(kinds.WEIGHTS_INDEX).read_bytes())
        weights = [kinds.WEIGHTS_INDEX, *kinds.shard_files(name, index, present)]
    return kind, (*(file for file in kinds.SUPPORT_FILES if file in present), *weights)
