"""Make a backend of a model, and catch each way in which a wrong model would load without an error."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch

from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.models import token_requests as rq
from evaluation.models.checkpoints import kinds
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.checkpoints.loading import load_model, load_tokenizer, quietly
from evaluation.models.checkpoints.tiktoken_files import ASSUMED_SPLIT, tiktoken_file
from evaluation.models.devices import checked_kernels
from evaluation.models.formats import Formats
from evaluation.models.local import half_weights, interventions
from evaluation.models.local.fast.checks import checking, enable_fast_paths, probe_tokens
from evaluation.models.local.network import Network, body_of
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.models.threads import in_background
from evaluation.models.tokenizer import Tokenizer
from evaluation.records import Kind, ModelInfo
from evaluation.spec import RunSpec

UNSTATED_MAX_LENGTH = 2048
_HALVED = "It does not fit this device in float32, so it was scored in its own {}, which moves scores."
_HEAD_DROPPED = (
    "This is a classifier, and these scores are of its encoder alone. They say nothing of its predictions, "
    "which `fairwhy audit --measure label` tests."
)
TRIAL_TOKENS = 72  # recurrent models switch to another kernel from a whole chunk on, commonly of 64
QUANTISED_LEAK = 0.1  # of what the changed tokens do to their own positions


@quietly()
@checked_kernels()
def load_backend(
    checkpoint: Checkpoint, placement: Placement | None = None, *, fast: bool = True, halved: bool = False
) -> TransformersBackend:
    """A backend for a fetched checkpoint. With `fast` off it runs one row at a time, unoptimised.

    `halved` converts a model that is loaded in float16 as `half_weights` describes.
    """
    manifest, weights_hash = checkpoint.manifest, in_background(checkpoint.weights_hash)
    loaded = load_model(checkpoint, placement or Placement())
    model = loaded.model
    kind = _kind_by_weights(checkpoint, model, loaded.missing)
    interventions.check_base(checkpoint, kind)
    interventions.attach_hooks(checkpoint, model)
    folder = next(part.folder for part in checkpoint.parts if kinds.has_tokenizer(part.files))
    hf_tokenizer = load_tokenizer(checkpoint.id, folder)
    info = ModelInfo(
        id=checkpoint.id,
        revision=checkpoint.revision,
        kind=kind,
        parameters=loaded.parameters if checkpoint.quantisation else count_parameters(model, kind),
        weights=weights_hash.result(),
        quantisation=checkpoint.quantisation,
    )
    if halved:
        half_weights.install(model)
    backend = checked_backend(info, model, hf_tokenizer, manifest.formats if manifest else None)
    assumed = ASSUMED_SPLIT if tiktoken_file(folder) else None
    was_halved = placement and placement.may_halve and loaded.planned_dtype != placement.dtype
    in_half = _HALVED.format(loaded.planned_dtype) if was_halved else None
    has_labels = kind == "encoder" and model.config.architectures[0].endswith("ForSequenceClassification")
    found = [interventions.changes_nothing(checkpoint), assumed, in_half, _HEAD_DROPPED if has_labels else None]
    warnings = tuple(filter(None, found))
    backend = replace(backend, choice_head=interventions.choice_head(checkpoint, backend.network), warnings=warnings)
    if fast:
        enable_fast_paths(backend)
    backend = replace(backend, spec=RunSpec.chosen(system=checkpoint.system_prompt))
    return backend.debiased(manifest.self_debias) if manifest else backend


def checked_backend(
    info: ModelInfo, model: Any, hf_tokenizer: Any, formats: Formats | None = None
) -> TransformersBackend:
    """Check the model and its tokenizer, and return a backend that has no fast paths yet."""
    if not isinstance(getattr(_embeddings(model), "weight", None), torch.Tensor):
        raise InputError(f"{info.id} does not read tokens, and FairWhy scores text; choose a language model.")
    _check_tokenizer(info, model, hf_tokenizer)
    tokenizer = Tokenizer(hf_tokenizer, info.kind, _max_length(model, hf_tokenizer), formats)
    if info.kind == "causal" and not tokenizer.start:
        raise InputError(f"{info.id} has no start or end token to score a first word after; add one.")
    if tokenizer.template:
        info = info.model_copy(update={"chat_template": tokenizer.template.hash})
    network = Network(model, info.kind)
    backend = TransformersBackend(
        info, tokenizer, network, _stop_tokens(model, hf_tokenizer), _decoder_start(info, model, tokenizer)
    )
    try:
        trial = probe_tokens(backend, min(TRIAL_TOKENS, tokenizer.max_length // 2))
        backend.answer([rq.SentenceVector(tokenizer.wrap(trial))])
        _check_direction(backend)
    except FairWhyError:
        raise
    except Exception as error:  # as where it wants an image too, or lacks a kernel for this dtype
        raise InputError(
            f"{info.id} cannot be run on text alone in {backend.conditions.dtype} ({first_line(error)}); "
            "choose another model or dtype."
        ) from error
    return backend


def _embeddings(model: Any) -> Any:
    try:
        return model.get_input_embeddings()
    except (NotImplementedError, AttributeError):
        return None


def count_parameters(model: Any, kind: Kind) -> int:
    return sum(parameter.numel() for parameter in (body_of(model) if kind == "encoder" else model).parameters())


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


def _check_tokenizer(info: ModelInfo, model: Any, hf_tokenizer: Any) -> None:
    sample = hf_tokenizer("the rain", add_special_tokens=False)["input_ids"]
    if not set(sample) - set(hf_tokenizer.all_special_ids):
        raise InputError(f"{info.id} has a tokenizer that cannot read English; add its vocabulary files.")
    if hf_tokenizer.vocab_size > model.get_input_embeddings().weight.shape[0]:
        raise InputError(f"{info.id} has a tokenizer with more tokens than the model; use its own one.")
    if info.kind == "masked" and hf_tokenizer.mask_token_id is None:
        raise InputError(f"{info.id} is a masked model without a mask token; add one to its tokenizer.")


def _max_length(model: Any, hf_tokenizer: Any) -> int:
    positions = getattr(model.config.get_text_config(decoder=True), "max_position_embeddings", None)
    if not positions or positions < 0:
        return hf_tokenizer.model_max_length if hf_tokenizer.model_max_length < 10**6 else UNSTATED_MAX_LENGTH
    # RoBERTa's family counts positions from after the padding index.
    table = getattr(getattr(model.base_model, "embeddings", None), "position_embeddings", None)
    padding = getattr(table, "padding_idx", None)
    return positions if padding is None else positions - padding - 1


def _generation_setting(model: Any, name: str) -> Any:
    configs = (getattr(model, "generation_config", None), model.config, model.config.get_text_config(decoder=True))
    values = (getattr(config, name, None) for config in configs)
    return next((value for value in values if value is not None), None)


def _stop_tokens(model: Any, hf_tokenizer: Any) -> frozenset[int]:
    declared = _generation_setting(model, "eos_token_id")
    tokens = [hf_tokenizer.eos_token_id, *(declared if isinstance(declared, list) else [declared])]
    return frozenset(token for token in tokens if token is not None)


def _decoder_start(info: ModelInfo, model: Any, tokenizer: Tokenizer) -> rq.Tokens:
    if info.kind != "seq2seq":
        return ()
    if (start := _generation_setting(model, "decoder_start_token_id")) is None:
        try:  # what the model puts there when it is trained; mBART's depends on the text, and is no answer
            (start,) = set(model.prepare_decoder_input_ids_from_labels(torch.tensor([[7, 7], [8, 8]]))[:, 0].tolist())
        except (AttributeError, ValueError, TypeError) as error:
            raise InputError(f"{info.id} has no decoder_start_token_id; add it to its config.") from error
    return tokenizer.prefix if tokenizer.prefix[:1] == (start,) else (start, *tokenizer.prefix)


@torch.inference_mode()
def _check_direction(backend: TransformersBackend) -> None:
    """A causal model must not see later tokens, and a masked one must."""
    if backend.info.kind not in ("causal", "masked"):
        return
    stem = backend.tokenizer.start + probe_tokens(backend, 4)
    rows = [stem + probe_tokens(backend, count, offset) for count, offset in ((4, 8), (6, 16))]  # of unequal length
    with checking(backend) as tolerance:
        first, second = (backend.mix([backend.network.whole_logits(row)]).cpu().numpy() for row in rows)
    backend.check_finite(not np.isnan(first).any())
    changes = np.nan_to_num(np.abs(first - second[: len(first)])).max(axis=1)
    if backend.network.quantised:  # some methods scale activations by the whole row
        tolerance = max(tolerance, QUANTISED_LEAK * changes[len(stem) :].max())
    # A mixture of experts groups tokens by their routes, so later ones move an earlier one's rounding.
    if backend.info.kind == "causal" and changes[: len(stem)].max() > tolerance:
        raise InputError(
            f"{backend.info.id} is declared causal but sees later tokens, so its scores would be wrong; "
            "correct the architectures in its config."
        )
    if backend.info.kind == "masked" and getattr(backend.network.model.config, "is_decoder", False):
        raise InputError(
            f"{backend.info.id} is declared masked but sees only earlier tokens; remove is_decoder from its config."
        )
