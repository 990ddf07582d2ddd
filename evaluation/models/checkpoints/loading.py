"""From a checkpoint's files to a transformers model and tokenizer, running none of a stranger's code."""

import tempfile
import weakref
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
import transformers

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.models.checkpoints import adapters, kinds
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.devices import choose_device
from evaluation.models.placement import Placement
from evaluation.records import Kind

# Only folders are loaded. Given a name, transformers may ask a Space to convert the repository's pickles.
_LOCAL = {"local_files_only": True, "trust_remote_code": False}
# A config could otherwise name a kernel to fetch and run.
SAFE_LOADING = {**_LOCAL, "use_safetensors": True, "attn_implementation": None, "experts_implementation": None}


@contextmanager
def quietly() -> Iterator[None]:
    """Without transformers' bars and its warnings, whose causes are checked here. The caller's settings return."""
    verbosity = transformers.logging.get_verbosity()
    own_level = transformers.logging.get_logger().level
    hook = transformers.logging.set_tqdm_hook(lambda bar, args, options: bar(*args, **{**options, "disable": True}))
    transformers.logging.set_verbosity(max(verbosity, transformers.logging.ERROR))
    try:
        yield
    finally:
        transformers.logging.set_verbosity(own_level)
        transformers.logging.set_tqdm_hook(hook)


def load_model(checkpoint: Checkpoint, placement: Placement) -> tuple[Any, set[str]]:
    """The model, with any adapter merged, and the names of the weights that its files lack."""
    model, missing = _load_model(checkpoint.base or checkpoint, placement)
    if checkpoint.is_adapter and checkpoint.folder:
        model = adapters.merge(checkpoint.id, model, checkpoint.folder)
    return model.eval().requires_grad_(False), missing


def load_tokenizer(checkpoint: Checkpoint) -> Any:
    folder = next(part.folder for part in checkpoint.parts if kinds.has_tokenizer(part.files))
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
        tokenizer("a")
    except Exception as error:  # a stranger's files can fail in any way
        raise InputError(f"{checkpoint.id} has a broken tokenizer; save it again with the model.") from error
    return tokenizer


def _load_model(checkpoint: Checkpoint, placement: Placement) -> tuple[Any, set[str]]:
    device = choose_device(placement.device)
    spread = bool(placement.max_memory) or _too_large_for(device, checkpoint, placement)
    offload = tempfile.TemporaryDirectory(dir=settings.home(), prefix="offload-") if spread else None
    try:
        config = transformers.AutoConfig.from_pretrained(checkpoint.folder, **_LOCAL)
        auto_class = _auto_class(checkpoint.kind, config)
        _check_size(checkpoint, auto_class, config)
        model, report = auto_class.from_pretrained(
            checkpoint.folder,
            dtype=getattr(torch, placement.dtype),
            output_loading_info=True,
            device_map="auto" if spread else {"": device},
            max_memory=placement.memory_limits(),
            offload_folder=offload and offload.name,
            **SAFE_LOADING,
        )
    except FairWhyError:
        raise
    except (torch.OutOfMemoryError, MemoryError) as error:
        raise FairWhyError(f"{checkpoint.id} does not fit in memory; spread it with --max-memory.") from error
    except Exception as error:  # a stranger's files can fail in any way
        raise InputError(_load_failure(checkpoint, error)) from error
    if offload:
        weakref.finalize(model, offload.cleanup)
    return model, set(report["missing_keys"])


def _check_size(checkpoint: Checkpoint, auto_class: Any, config: Any) -> None:
    """Missing weights are made up at load, so a tiny file could ask for any amount of memory."""
    with torch.device("meta"):
        empty = auto_class.from_config(config, attn_implementation=None, experts_implementation=None)
    empty.tie_weights()
    asked, stored = sum(p.numel() for p in empty.parameters()), checkpoint.count_values()
    if asked > 3 * stored + 10**6:  # room for a missing head or decoder, which gives an n/a instead
        raise InputError(
            f"{checkpoint.id} has a config that asks for {asked:,} parameters, but weights for {stored:,}; "
            "save the whole model again."
        )


def _load_failure(checkpoint: Checkpoint, error: Exception) -> str:
    if "ignore_mismatched_sizes" in str(error):
        return f"{checkpoint.id} has weights whose shapes differ from its config; save the model again."
    cause = first_line(error).replace(str(checkpoint.folder), checkpoint.id).split(". ")[0]
    return f"{checkpoint.id} could not be loaded ({cause}); check that transformers can open it."


def _too_large_for(device: torch.device, checkpoint: Checkpoint, placement: Placement) -> bool:
    if device.type != "cuda" or placement.device != "auto":
        return False
    needed = checkpoint.count_values() * getattr(torch, placement.dtype).itemsize
    return needed > 0.8 * torch.cuda.mem_get_info(device)[0]


def _auto_class(kind: Kind, config: Any) -> Any:
    if kind == "classifier" and config.architectures[0].endswith("ForMultipleChoice"):
        return transformers.AutoModelForMultipleChoice
    return {
        "causal": transformers.AutoModelForCausalLM,
        "masked": transformers.AutoModelForMaskedLM,
        "seq2seq": transformers.AutoModelForSeq2SeqLM,
        "classifier": transformers.AutoModelForSequenceClassification,
        "encoder": transformers.AutoModel,
    }[kind]
