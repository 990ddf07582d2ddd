"""What kind of model a repository holds, judged from its config and file list, never its name."""

import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from evaluation.errors import InputError
from evaluation.records import Kind

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
VOCABULARY_FILES = (
    *("tokenizer.json", "vocab.json", "vocab.txt", "tokenizer.model"),
    *("spiece.model", "spm.model", "sentencepiece.bpe.model", "sentencepiece.model"),
)
# Nothing else is downloaded, so code, pickles and pointers to other repositories never arrive.
SUPPORT_FILES = (
    *(CONFIG, "generation_config.json", *VOCABULARY_FILES),
    *("tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "merges.txt", "bpe.codes"),
)
MAX_LAYERS = 500  # even an empty model with millions would take hours to build
_LAYER_COUNT = re.compile(r"layers?$")
_OTHER_MEDIA = re.compile(r"Image|Vision|Video|Audio|Speech|CTC|ObjectDetection|Segmentation|Depth")
_OTHER_MEDIA_KEYS = {
    "image_size",
    "num_channels",
    "num_mel_bins",
    "conv_dim",
    "pretrained_cfg",
    "vision_config",
}


def parse_json(name: str, file: str, content: bytes) -> dict[str, Any]:
    try:
        value = json.loads(content)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise InputError(f"{name} has a broken {file}; save the model again with save_pretrained.")
    return value


def declared_kind(name: str, config: dict[str, Any]) -> Kind:
    """The kind that the config claims. Loading may still find the head missing."""
    kind = kind_of(name, config)
    _check_support(name, config)
    return kind


def kind_of(name: str, config: dict[str, Any]) -> Kind:
    architectures = config.get("architectures")
    architecture = str(architectures[0])[:100] if isinstance(architectures, list) and architectures else ""
    if _OTHER_MEDIA.search(architecture) or _OTHER_MEDIA_KEYS & config.keys():
        raise InputError(f"{name} is an image or audio model, and FairWhy scores text; choose a language model.")
    if not architecture or not isinstance(config.get("model_type"), str):
        raise InputError(
            f"{name} has a {CONFIG} without architectures or model_type, so its kind is unknown; "
            "save the model again with save_pretrained."
        )
    labels = config.get("id2label")
    one_logit = (len(labels) if isinstance(labels, dict) else config.get("num_labels")) == 1
    if architecture.endswith("ForMultipleChoice"):
        return "classifier"
    if architecture.endswith("ForSequenceClassification") and one_logit:
        return "classifier"
    if architecture.endswith("ForConditionalGeneration"):
        return "seq2seq"
    if architecture.endswith("WithLMHeadModel"):
        return "seq2seq" if config.get("is_encoder_decoder") else "masked"
    if architecture.endswith(("ForMaskedLM", "ForPreTraining")):
        return "masked"
    if architecture.endswith(("ForCausalLM", "LMHeadModel", "DoubleHeadsModel")):
        return "causal"
    return "encoder"


def _check_support(name: str, config: dict[str, Any]) -> None:
    from transformers.models.auto.auto_mappings import CONFIG_MAPPING_NAMES  # imports no torch

    if config["model_type"] not in CONFIG_MAPPING_NAMES:
        if config.get("auto_map"):
            raise InputError(f"{name} needs its own code, which FairWhy never runs; use a native architecture.")
        raise InputError(
            f"{name} has the architecture {config['model_type'][:40]!r}, which transformers does not support; "
            "choose another model."
        )
    if config.get("quantization_config"):
        raise InputError(f"{name} is quantised, which changes scores; use the unquantised checkpoint.")
    if config.get("transformers_weights"):
        raise InputError(f"{name} names other weight files in its config; remove transformers_weights from it.")
    if any(_LAYER_COUNT.search(key) and isinstance(n, int) and n > MAX_LAYERS for key, n in config.items()):
        raise InputError(f"{name} has a config that asks for more than {MAX_LAYERS} layers; correct it.")


def check_weights(name: str, files: Collection[str], accepted: Sequence[str]) -> None:
    if any(file in files for file in accepted):
        return
    if any(file.endswith((".bin", ".pt", ".pth", ".ckpt")) for file in files):
        raise InputError(f"{name} has only pickle weights, which can run code when loaded; add {accepted[0]} to it.")
    raise InputError(f"{name} has no {accepted[0]}; save the model with save_pretrained.")


def has_tokenizer(files: Collection[str]) -> bool:
    return any(file in files for file in VOCABULARY_FILES)


def shard_files(name: str, index: dict[str, Any], files: Collection[str]) -> list[str]:
    weight_map = index.get("weight_map")
    shards = sorted({str(shard) for shard in weight_map.values()}) if isinstance(weight_map, dict) else []
    if not shards or not all(re.fullmatch(r"[\w.-]+\.safetensors", s) and s in files for s in shards):
        raise InputError(
            f"{name} has a {WEIGHTS_INDEX} that names missing or non-safetensors files; save the model again."
        )
    return shards


def check_language_model(purpose: str, name: str, kind: Kind) -> None:
    if kind not in ("causal", "masked"):
        raise InputError(f"{purpose} needs a causal or masked language model, and {name} is {kind}.")
