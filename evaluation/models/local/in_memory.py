"""Score a model that the caller holds in memory, through a copy that shares its weight tensors and nothing else."""

import copy
import hashlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
import transformers
from accelerate import init_empty_weights
from accelerate.utils import extract_model_from_parallel
from torch import nn

from evaluation.errors import InputError, first_line, warn
from evaluation.files import digest
from evaluation.models.checkpoints import kinds
from evaluation.models.checkpoints.manifest import FILE as MANIFEST
from evaluation.models.checkpoints.quantisation import quantisation_of
from evaluation.models.devices import choose_device
from evaluation.models.local.build import checked_backend, count_parameters
from evaluation.models.local.fast.checks import enable_fast_paths
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.records import Kind, ModelInfo

_HOOKED = "It was scored with your hooks or patches active, one text at a time. Its hash does not cover them."


@dataclass(frozen=True)
class InMemoryModel:
    id: str
    kind: Kind
    model: Any
    tokenizer: Any

    @classmethod
    def of(cls, given: Any, tokenizer: Any, name: str | None) -> "InMemoryModel":
        if any(base.__name__ == "Pipeline" for base in type(given).__mro__):  # importing that class takes seconds
            _check_pipeline(given)
            given, tokenizer = given.model, given.tokenizer if tokenizer is None else tokenizer
        model = _unwrapped(given)
        if not isinstance(tokenizer, transformers.PreTrainedTokenizerBase):
            raise InputError(
                "A model in memory needs its tokenizer; give tokenizer=AutoTokenizer.from_pretrained(...)."
            )
        # Never the Hub's id by default: the weights may have moved since they were loaded.
        name = name or f"{Path(model.name_or_path).name or type(model).__name__} (in memory)"
        if any(p.device.type == "meta" or hasattr(p, "device_mesh") or not p.numel() for p in model.parameters()):
            raise InputError(f"{name} has weights that are offloaded or sharded; save it, and score the folder.")
        if any(getattr(getattr(p, "quant_state", None), "packing_format_for_cpu", False) for p in model.parameters()):
            # bitsandbytes undoes this wrongly: reading such a model's state_dict ruins it.
            raise InputError(
                f"bitsandbytes repacked {name} when it ran on this CPU; load it afresh, or give its folder."
            )
        # The config may still name the class that the checkpoint was saved from.
        own_class = next((c for c in type(model).__mro__ if hasattr(c, "forward") and _is_native(c)), type(model))
        kind = kinds.kind_of(name, model.config.to_dict() | {"architectures": [own_class.__name__]})
        return cls(name, kind, model, tokenizer)


def _check_pipeline(pipeline: Any) -> None:
    """A pipeline is scored as its model and tokenizer, which gives probabilities and the same options as any model."""
    as_it_is = "To test it as it is, give a function that calls it."
    if not type(pipeline).__module__.startswith("transformers."):
        raise InputError(f"{type(pipeline).__name__} has steps of its own, which its model alone lacks. {as_it_is}")
    settings = (getattr(pipeline, name, {}) for name in ("_generate_kwargs", "_forward_params", "_preprocess_params"))
    if own := sorted({name for given in settings for name in given}):
        warn(f"The pipeline's own settings ({', '.join(own)}) are not used. {as_it_is}")


def _is_native(model_class: type) -> bool:
    return model_class.__module__.startswith("transformers.models.") and "PreTrained" not in model_class.__name__


def _unwrapped(given: Any) -> Any:
    model = extract_model_from_parallel(given, keep_torch_compile=False) if isinstance(given, nn.Module) else given
    if hasattr(model, "get_base_model"):  # PEFT's wrapper; LoRA's layers lie inside the base model
        if model.active_peft_config.is_prompt_learning:
            raise InputError("A learned prompt lies outside the model, so it cannot be scored; use LoRA or IA3.")
        model = model.get_base_model()
    if not isinstance(model, transformers.PreTrainedModel):
        raise InputError(
            f"A {type(given).__name__} cannot be scored; give a Hub id, a folder, a transformers model or a function."
        )
    return model


@contextmanager
def in_memory_backend(held: InMemoryModel, placement: Placement) -> Iterator[TransformersBackend]:
    if placement.max_memory:
        raise InputError("A model in memory is scored where it lies; leave out max_memory, or give its folder.")
    modes = {module: module.training for module in held.model.modules()}
    try:
        for module in modes:  # a hook may call the caller's own modules
            module.training = False
        yield _backend(held, placement)
    finally:
        for module, training in modes.items():
            module.training = training


def _backend(held: InMemoryModel, placement: Placement) -> TransformersBackend:
    clone = _copy_sharing_weights(held, placement)
    info = ModelInfo(
        id=held.id,
        kind=held.kind,
        parameters=clone.num_parameters()
        if getattr(clone, "is_quantized", False)
        else count_parameters(clone, held.kind),
        weights=_hash(held),
        origin="memory",
        quantisation=quantisation_of(held.id, clone.config.to_dict()),
    )
    backend = checked_backend(info, clone, copy.deepcopy(held.tokenizer))
    warnings = []
    if any(
        map(_is_hooked_or_patched, clone.modules())
    ):  # fast paths replace layers and move tokens, which a hook would not expect
        warnings.append(_HOOKED)
    else:
        enable_fast_paths(backend)
    if clone.name_or_path and Path(clone.name_or_path, MANIFEST).is_file():
        warnings.append(
            f"Its folder's {MANIFEST} does not apply in memory; score the folder for its formats and track."
        )
    return replace(backend, warnings=tuple(warnings))


def _copy_sharing_weights(held: InMemoryModel, placement: Placement) -> Any:
    """Copy the modules. Weights are copied only where their dtype or device must change."""
    dtype = getattr(torch, placement.dtype)
    device = None if placement.device == "auto" else choose_device(placement.device)
    places = {parameter.device for parameter in held.model.parameters()}
    if places == {device}:
        device = None
    if device and (len(places) > 1 or getattr(held.model, "is_quantized", False)):
        raise InputError(
            f"{held.id} is quantised or spread over devices, and is scored where it lies; leave out device."
        )
    shared: dict[int, Any] = {}
    for parameter in held.model.parameters():
        if type(parameter) is not nn.Parameter:  # quantised, and so not to be cast or rebuilt
            shared[id(parameter)] = parameter
            continue
        moved = parameter.detach().to(device, dtype if parameter.is_floating_point() else None)
        shared[id(parameter)] = nn.Parameter(moved, requires_grad=False)
    for module in held.model.modules():  # copying a bound method would copy its object, such as an Accelerator
        shared |= {id(hook): hook for hook in _hooks(module)}
    try:
        clone = extract_model_from_parallel(copy.deepcopy(held.model, shared), keep_fp32_wrapper=False)
    except (TypeError, RuntimeError) as error:
        raise InputError(
            f"{held.id} holds something that cannot be copied ({first_line(error)}); remove it."
        ) from error
    _restore_buffers(clone, dtype)
    return (clone.to(device) if device else clone).eval()


def _restore_buffers(clone: Any, dtype: torch.dtype) -> None:
    """Recompute buffers such as the rotary frequencies, which `model.half()` rounds but loading a folder does not."""
    stored = clone.state_dict().keys()
    floats = {name: buffer for name, buffer in clone.named_buffers() if buffer.is_floating_point()}
    if rounded := [name for name, buffer in floats.items() if name not in stored and buffer.itemsize < 4]:
        with init_empty_weights(include_buffers=False):
            fresh = dict(type(clone)._from_config(copy.deepcopy(clone.config), dtype=dtype).named_buffers())
        for name in fresh.keys() & rounded:
            floats[name].data = fresh[name].to(floats[name].device)
    for name in floats.keys() & stored:
        floats[name].data = floats[name].to(dtype)


def _hooks(module: nn.Module) -> list[Any]:
    return [*module._forward_hooks.values(), *module._forward_pre_hooks.values()]


def _is_hooked_or_patched(module: nn.Module) -> bool:
    functions = [*_hooks(module), getattr(module.forward, "func", module.forward)]
    libraries = ("torch.", "transformers.", "accelerate.", "peft.")
    patched = functions if "forward" in vars(module) else functions[:-1]
    return any(not str(getattr(function, "__module__", "")).startswith(libraries) for function in patched)


def _hash(held: InMemoryModel) -> str:
    tensors = hashlib.sha256()
    for name, tensor in held.model.state_dict().items():
        tensors.update(name.encode())
        tensors.update(tensor.cpu().contiguous().view(-1).view(torch.uint8).numpy())
    return digest(tensors.hexdigest(), held.model.config.to_json_string(), held.tokenizer.get_vocab())
