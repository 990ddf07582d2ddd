"""Resolve a model's name or folder to a checked set of files at one commit. No weights are loaded here."""

import hashlib
import math
import warnings
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from evaluation import settings
from evaluation.data.readers.text_files import read_text
from evaluation.errors import FairWhyError, FairWhyWarning, InputError, NetworkError
from evaluation.files import digest
from evaluation.models.checkpoints import adapters, hub, kinds
from evaluation.models.checkpoints.manifest import FILE as MANIFEST
from evaluation.models.checkpoints.manifest import FOR_PLAIN_TEXT, SYSTEM_PROMPT, Manifest, parse_manifest
from evaluation.models.checkpoints.quantisation import quantisation_of, weights_per_value
from evaluation.progress import Progress, silent
from evaluation.records import Kind


@dataclass(frozen=True)
class Checkpoint:
    id: str
    revision: str | None  # the commit; None for a local folder
    kind: Kind
    files: tuple[str, ...]
    base: "Checkpoint | None" = None  # set when this is an adapter, a projection or a prompt set
    folder: Path | None = None  # None until fetched
    stored_values: int | None = None  # the Hub's count of numbers in the weights, where it has one
    anonymous: bool = False
    manifest: Manifest | None = None  # an adapter that FairWhy did not make has its base's
    quantisation: str | None = None
    ref: str | None = None  # the branch, tag or commit that was asked for

    @property
    def is_adapter(self) -> bool:
        return adapters.CONFIG in self.files

    @property
    def has_own_manifest(self) -> bool:
        return MANIFEST in self.files

    @property
    def parts(self) -> list["Checkpoint"]:
        return [self, self.base] if self.base else [self]

    def paths(self) -> Iterator[Path]:
        for part in self.parts:
            assert part.folder
            yield from (part.folder / file for file in part.files)

    def path(self, file: str) -> Path | None:
        return next((path for path in self.paths() if path.name == file), None)

    @property
    def system_prompt(self) -> str | None:
        """The system prompt that a fetched model's manifest adds."""
        path = self.path(SYSTEM_PROMPT)
        return read_text(path).strip() if path else None

    def count_values(self) -> int:
        """How many numbers the fetched weight files hold, from their headers."""
        return sum(count for _, count in self._tensors())

    def count_weights(self) -> int:
        """Estimate the number of parameters. In a quantised model, one stored number may hold several."""
        return sum(count * weights_per_value(self.quantisation, dtype) for dtype, count in self._tensors())

    def _tensors(self) -> Iterator[tuple[str, int]]:
        for path in (path for path in self.paths() if path.suffix == ".safetensors"):
            try:
                with safe_open(path, "numpy") as weights:
                    for tensor in map(weights.get_slice, weights.keys()):
                        yield tensor.get_dtype(), math.prod(tensor.get_shape())
            except SafetensorError as error:
                raise InputError(f"{self.id} has a damaged {path.name}; save or upload it again.") from error

    def weights_hash(self) -> str:
        """Hash every file that can change a score on plain text. The chat template is hashed separately."""
        return _hash_of(path for path in self.paths() if path.name not in kinds.CHAT_TEMPLATE_FILES)

    def tensors_hash(self) -> str:
        """Hash only the weights. Manifests store it, so it must not depend on which other files a release reads."""
        return _hash_of(path for path in self.paths() if path.suffix == ".safetensors")


def _hash_of(paths: Iterator[Path]) -> str:
    hashes = []
    for path in paths:
        sha256 = hashlib.sha256()
        with path.open("rb") as content:
            while block := content.read(2**24):  # beside a busy thread, each small block would wait its turn
                sha256.update(block)
        hashes.append((path.name, sha256.hexdigest()))
    return digest(sorted(hashes))


def inspect_model(model: str, *, as_base: bool = False) -> Checkpoint:
    """Inspect a local folder or a Hub model. Only for the operator: a stranger must not name local folders."""
    folder = Path(model.strip()).expanduser()
    if model.strip() and len(model) < 256 and folder.is_dir():
        folder = folder.resolve()
        return _inspect_folder(folder.name, None, folder, None if as_base else lambda b: inspect_model(b, as_base=True))
    if model.startswith(("/", ".", "~")):
        raise InputError(f"{model} is not a folder; give the folder that holds {kinds.CONFIG}, or a Hub id.")
    return inspect_hub_model(model, anonymous=False, as_base=as_base)


def inspect_hub_model(
    model: str, *, anonymous: bool, base_revision: str | None = None, as_base: bool = False
) -> Checkpoint:
    """Inspect a Hub model. An adapter's base is looked up on the Hub as well, never on this machine."""

    def inspect_base(reference: str) -> Checkpoint:
        pinned = f"{reference.partition('@')[0]}@{base_revision}" if base_revision else reference
        return inspect_hub_model(pinned, anonymous=anonymous, as_base=True)

    name, revision = hub.parse_reference(model)
    if settings.offline():
        return _inspect_download(name, revision, None if as_base else inspect_base)
    try:
        return _inspect_on_hub(name, revision, anonymous, None if as_base else inspect_base)
    except NetworkError as error:
        if anonymous:  # a submission must be public today, and the operator's cache may hold private models
            raise
        try:
            found = _inspect_download(name, revision, None if as_base else inspect_base)
        except FairWhyError:
            raise error from error.__cause__
        warnings.warn(
            f"{name} is taken as it was downloaded. {error}",
            FairWhyWarning,
            stacklevel=2,
        )
        return found


def _inspect_download(name: str, revision: str | None, inspect_base: "InspectBase") -> Checkpoint:
    name, folder = hub.cached_snapshot(name, revision)
    return replace(_inspect_folder(name, folder.name, folder, inspect_base), ref=revision)


def _inspect_on_hub(name: str, revision: str | None, anonymous: bool, inspect_base: "InspectBase") -> Checkpoint:
    info = hub.model_info(name, revision, anonymous)
    canonical, commit = info.id, str(info.sha)
    checkpoint = _inspect(
        canonical,
        commit,
        {sibling.rfilename for sibling in info.siblings or []},
        lambda file: hub.read_small_file(canonical, commit, file, anonymous),
        inspect_base,
    )
    hub.remember(name, revision, canonical, commit)
    stored_values = info.safetensors.total if info.safetensors else None
    return replace(checkpoint, stored_values=stored_values, anonymous=anonymous, ref=revision)


def tokenizer_folder(model: str) -> Path:
    """Return a folder with the model's tokenizer. A Hub model's weights are not downloaded."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    name, revision = hub.parse_reference(model)
    if settings.offline():
        return hub.cached_snapshot(name, revision)[1]
    info = hub.model_info(name, revision, anonymous=False)
    present = {sibling.rfilename for sibling in info.siblings or []}
    if not kinds.has_tokenizer(present):
        raise InputError(f"{name} has no tokenizer files; name another.")
    return hub.download(info.id, str(info.sha), kinds.support_files(present), False, silent)


def has_chat_template(checkpoint: Checkpoint) -> bool:
    """Whether the tokenizer has a chat template. Only its small files are read."""
    part = next(part for part in checkpoint.parts if kinds.has_tokenizer(part.files))
    if any(file in part.files for file in kinds.CHAT_TEMPLATE_FILES):
        return True
    file = "tokenizer_config.json"
    if file not in part.files:
        return False
    if part.folder:
        content = (part.folder / file).read_bytes()
    else:
        content = hub.read_small_file(part.id, str(part.revision), file, part.anonymous)
    return bool(kinds.parse_json(part.id, file, content).get("chat_template"))


def size_in_bytes(checkpoint: Checkpoint) -> int:
    return sum(
        (part.folder / file).stat().st_size
        if part.folder
        else hub.file_size(part.id, str(part.revision), file, part.anonymous)
        for part in checkpoint.parts
        for file in part.files
    )


def fetch(checkpoint: Checkpoint, progress: Progress = silent) -> Checkpoint:
    """Download the checkpoint's files if need be, and return it with its `folder` set."""
    if checkpoint.base:
        checkpoint = replace(checkpoint, base=fetch(checkpoint.base, progress))
    if checkpoint.folder and checkpoint.folder.is_dir():
        return checkpoint
    if checkpoint.revision is None:
        raise InputError(f"The folder {checkpoint.folder} is missing; every host needs it at the same path.")
    folder = hub.download(checkpoint.id, checkpoint.revision, checkpoint.files, checkpoint.anonymous, progress)
    return replace(checkpoint, folder=folder)


InspectBase = Callable[[str], Checkpoint] | None  # None where an adapter is not allowed


def _inspect_folder(name: str, revision: str | None, folder: Path, inspect_base: InspectBase) -> Checkpoint:
    present = {path.name for path in folder.iterdir() if path.is_file()}
    local = None if revision else folder
    checkpoint = _inspect(name, revision, present, lambda file: (folder / file).read_bytes(), inspect_base, local)
    return replace(checkpoint, folder=folder)


def _inspect(
    name: str,
    revision: str | None,
    present: Collection[str],
    read: Callable[[str], bytes],
    inspect_base: InspectBase,
    local: Path | None = None,
) -> Checkpoint:
    def read_json(file: str) -> dict[str, Any]:
        return kinds.parse_json(name, file, read(file))

    support = kinds.support_files(present)
    manifest = parse_manifest(name, read_json(MANIFEST)) if MANIFEST in present else None
    if adapters.CONFIG in present:
        own = manifest if manifest and manifest.last.output == "adapter" else None
        if inspect_base is None:
            raise InputError(f"{name} is itself an adapter; merge it before building on it.")
        config = read_json(adapters.CONFIG)
        reference = adapters.base_reference(name, config)
        kinds.check_weights(name, present, [adapters.WEIGHTS])
        try:
            base = _debiasers_base(name, own, inspect_base, local) if own else inspect_base(reference)
        except InputError as error:
            raise InputError(f"{name} is an adapter whose base cannot be used: {error}") from error
        if base.quantisation:  # merging would quantise the sum again, and so lose much of the adapter
            raise InputError(
                f"{name} is an adapter of a quantised model; load both, and score them with fairwhy.evaluate."
            )
        adapters.check_task(name, config, base.kind)
        files = (adapters.CONFIG, adapters.WEIGHTS, *support, *(own.files if own else ()))
        return Checkpoint(name, revision, base.kind, files, base, manifest=own or base.manifest)
    added = tuple(manifest.files if manifest else ())
    if missing := [file for file in added if file not in present]:
        raise InputError(f"{name} lacks the {missing[0]} that its {MANIFEST} needs; copy or upload the whole folder.")
    if manifest and manifest.needs_base:
        base = _debiasers_base(name, manifest, inspect_base, local)
        return Checkpoint(name, revision, base.kind, added, base, manifest=manifest, quantisation=base.quantisation)
    if kinds.CONFIG not in present:
        if any(file.endswith(".gguf") for file in present):
            kinds.check_weights(name, present, [kinds.WEIGHTS, kinds.WEIGHTS_INDEX])
        raise InputError(f"{name} has no {kinds.CONFIG}; choose a model saved by transformers.")
    config = read_json(kinds.CONFIG)
    kind, quantisation = kinds.declared_kind(name, config), quantisation_of(name, config)
    kinds.check_weights(name, present, [kinds.WEIGHTS, kinds.WEIGHTS_INDEX])
    if not kinds.has_tokenizer(present):
        raise InputError(f"{name} has no tokenizer files; add them with the tokenizer's save_pretrained.")
    weights = [kinds.WEIGHTS]
    if kinds.WEIGHTS not in present:
        weights = [kinds.WEIGHTS_INDEX, *kinds.shard_files(name, read_json(kinds.WEIGHTS_INDEX), present)]
    return Checkpoint(name, revision, kind, (*support, *weights, *added), manifest=manifest, quantisation=quantisation)


def _debiasers_base(name: str, manifest: Manifest, inspect_base: InspectBase, local: Path | None) -> Checkpoint:
    """Inspect the base of a projection or prompt set. Only a local folder may have a local base."""
    named = manifest.last.base
    if inspect_base is None:
        raise InputError(f"{name} is itself a projection or prompt set; build on its base model instead.")
    if named.served:
        raise InputError(f"{name} is for a served model; score that with --endpoint, and give --system-file.")
    if not named.revision and not (local and named.folder):
        raise InputError(f"{name} was fitted on a local model; put that on the Hub, and fit it again from there.")
    try:
        base = inspect_base(f"{named.id}@{named.revision}" if named.revision else f"{local}/{named.folder}")
    except InputError as error:
        raise InputError(f"{name} is a debiaser whose base cannot be used: {error}") from error
    if manifest.last.output in FOR_PLAIN_TEXT:
        kinds.check_language_model(manifest.last.method, base.id, base.kind)
    return base
