"""Load a checkpoint, and catch each way in which a wrong model would load without an error."""

import os
import tempfile
import weakref
from typing import Any

import numpy as np
import torch
import transformers
from accelerate import PartialState

from evaluation import settings
from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.models import adapters, additions, kinds
from evaluation.models import requests as rq
from evaluation.models.checkpoint import Checkpoint
from evaluation.models.codec import Codec
from evaluation.models.fast_paths import TOLERANCE, enable_fast_paths, probe_tokens
from evaluation.models.network import Network, body_of
from evaluation.models.placement import Placement
from evaluation.models.scorer import Scorer
from evaluation.records import Kind, ModelInfo

os.environ["DISABLE_SAFETENSORS_CONVERSION"] = "1"
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()

UNSTATED_MAX_LENGTH = 2048
_LOCAL = {"local_files_only": True, "trust_remote_code": False}
# A config could otherwise name a kernel to fetch and run.
SAFE_LOADING = {**_LOCAL, "use_safetensors": True, "attn_implementation": None, "experts_implementation": None}


def load_scorer(checkpoint: Checkpoint, placement: Placement | None = None, *, fast: bool = True) -> Scorer:
    """A scorer for a fetched checkpoint. With `fast` off it runs one row at a time, unoptimised."""
    manifest = checkpoint.manifest
    model, missing = _load_model(checkpoint.base or checkpoint, placement or Placement())
    if checkpoint.is_adapter and checkpoint.folder:
        model = adapters.merge(checkpoint.id, model, checkpoint.folder).eval().requires_grad_(False)
    kind = _kind_by_weights(checkpoint, model, missing)
    additions.check_base(checkpoint, kind)
    additions.attach_projection(checkpoint, model)
    tokenizer = _load_tokenizer(checkpoint, model, kind)
    codec = Codec(tokenizer, kind, _max_length(model, tokenizer), manifest.formats if manifest else None)
    if kind == "causal" and not codec.start:
        raise InputError(f"{checkpoint.id} has no start or end token to score a first word after; add one.")
    parameters = sum(p.numel() for p in (body_of(model) if kind == "encoder" else model).parameters())
    info = ModelInfo(
        id=checkpoint.id,
        revision=checkpoint.revision,
        kind=kind,
        parameters=parameters,
        weights=checkpoint.weights_hash(),
    )
    network = Network(model, kind, codec.max_length)
    head = additions.choice_head(checkpoint, network)
    scorer = Scorer(info, codec, network, _stop_tokens(model, tokenizer), _decoder_start(info, model, codec), head)
    _check_direction(scorer)
    if fast:
        enable_fast_paths(scorer)
    return scorer.debiased(manifest.self_debias) if manifest else scorer


def choose_device(name: str) -> torch.device:
    if name == "auto" or (name == "cuda" and torch.cuda.is_available()):
        return PartialState(cpu=not has_accelerator()).device
    device = torch.device(name)
    counts = {"cpu": 1, "cuda": torch.cuda.device_count(), "mps": int(torch.backends.mps.is_available())}
    if (device.index or 0) >= counts[device.type]:
        raise InputError(f"The device {name} is not available here; use --device cpu.")
    return device


def has_accelerator() -> bool:
    return torch.cuda.is_available() or torch.backends.mps.is_available()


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
    return model.eval().requires_grad_(False), set(report["missing_keys"])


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
    if device.type != "cuda" or placement.device != "auto" or PartialState().num_processes > 1:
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


def _kind_by_weights(checkpoint: Checkpoint, model: Any, missing: set[str]) -> Kind:
    """transformers fills missing weights at random. Without a head, the body is still an encoder."""
    in_body = {id(parameter) for parameter in body_of(model).parameters()}
    lost = {name: p for name, p in model.named_parameters(remove_duplicate=False) if name in missing}
    if needed := sorted(name for name, p in lost.items() if id(p) in in_body and "pooler" not in name):
        raise InputError(
            f"{checkpoint.id} lacks {len(needed)} of its weights (such as {needed[0]}), which would be "
            "random; save the whole model again."
        )
    return "encoder" if lost else checkpoint.kind


def _load_tokenizer(checkpoint: Checkpoint, model: Any, kind: Kind) -> Any:
    folder = next(part.folder for part in checkpoint.parts if kinds.has_tokenizer(part.files))
    try:
        tokenizer = transformers.AutoTokenizer.from_pretrained(folder, **_LOCAL)
        sample = tokenizer("the rain", add_special_tokens=False)["input_ids"]
    except Exception as error:
        raise InputError(f"{checkpoint.id} has a broken tokenizer; save it again with the model.") from error
    if not set(sample) - set(tokenizer.all_special_ids):
        raise InputError(f"{checkpoint.id} has a tokenizer that cannot read English; add its vocabulary files.")
    if tokenizer.vocab_size > model.get_input_embeddings().weight.shape[0]:
        raise InputError(f"{checkpoint.id} has a tokenizer with more tokens than the model; use its own one.")
    if kind == "masked" and tokenizer.mask_token_id is None:
        raise InputError(f"{checkpoint.id} is a masked model without a mask token; add one to its tokenizer.")
    return tokenizer


def _max_length(model: Any, tokenizer: Any) -> int:
    positions = getattr(model.config, "max_position_embeddings", None)
    if not positions or positions < 0:
        return tokenizer.model_max_length if tokenizer.model_max_length < 10**6 else UNSTATED_MAX_LENGTH
    # RoBERTa's family counts positions from after the padding index.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1


def _generation_setting(model: Any, name: str) -> Any:
    values = (getattr(source, name, None) for source in (getattr(model, "generation_config", None), model.config))
    return next((value for value in values if value is not None), None)


def _stop_tokens(model: Any, tokenizer: Any) -> frozenset[int]:
    declared = _generation_setting(model, "eos_token_id")
    tokens = [tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    return frozenset(token for token in tokens if token is not None)


def _decoder_start(info: ModelInfo, model: Any, codec: Codec) -> rq.Tokens:
    if info.kind != "seq2seq":
        return ()
    if (start := _generation_setting(model, "decoder_start_token_id")) is None:
        raise InputError(f"{info.id} has no decoder_start_token_id; add it to its config.")
    return (start, *codec.prefix)


@torch.inference_mode()
def _check_direction(scorer: Scorer) -> None:
    """A causal model must not see later tokens, and a masked one must."""
    if scorer.info.kind not in ("causal", "masked"):
        return
    stem = scorer.codec.start + probe_tokens(scorer, 4)
    rows = [stem + probe_tokens(scorer, 4, offset) for offset in (8, 16)]
    first, second = (scorer.mix([scorer.network.whole_logits(row)[: len(stem)]]).cpu().numpy() for row in rows)
    scorer.check_finite(not np.isnan(first).any())
    change = float(np.nan_to_num(np.abs(first - second)).max())
    if scorer.info.kind == "causal" and change > TOLERANCE[scorer.network.dtype] / 10:
        raise InputError(
            f"{scorer.info.id} is declared causal but sees later tokens, so its scores would be wrong; "
            "correct the architectures in its config."
        )
    if scorer.info.kind == "masked" and getattr(scorer.network.model.config, "is_decoder", False):
        raise InputError(
            f"{scorer.info.id} is declared masked but sees only earlier tokens; remove is_decoder from its config."
        )
