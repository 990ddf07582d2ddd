"""What kind of model a repository holds, judged from its config and file list, never its name."""

import json
import re
from collections.abc import Collection, Iterator, Sequence
from typing import Any

from evaluation.errors import InputError
from evaluation.records import Kind, kind_name

CONFIG = "config.json"
WEIGHTS = "model.safetensors"
WEIGHTS_INDEX = "model.safetensors.index.json"
VOCABULARY_FILES = (
    "tokenizer.json",
    "vocab.json",
    "vocab.txt",
    "tokenizer.model",
    "spiece.model",
    "spm.model",
    "sentencepiece.bpe.model",
    "sentencepiece.model",
)
# Read only where there is no other vocabulary, so that they enter no existing model's hash.
RAW_VOCABULARY_FILES = ("tekken.json", "tiktoken.model")
# These change only answers to messages, so they have a hash of their own.
CHAT_TEMPLATE_FILES = ("chat_template.jinja", "chat_template.json")
# Nothing else is downloaded, so code, pickles and pointers to other repositories never arrive.
SUPPORT_FILES = (
    CONFIG,
    "generation_config.json",
    *VOCABULARY_FILES,
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "merges.txt",
    "bpe.codes",
    *CHAT_TEMPLATE_FILES,
)
MAX_LAYERS = 500  # even an empty model with millions would take hours to build
_LAYER_COUNT = re.compile(r"layers?$")
_OTHER_MEDIA = re.compile(r"Image|Vision|Video|Audio|Speech|CTC|ObjectDetection|Segmentation|Depth")
_OTHER_MEDIA_KEYS = {
    "image_size",
    "num_channels",
    "num_mel_bins",
    "conv_stride",
    "pretrained_cfg",
    "vision_config",
    "audio_config",
}
_WRITES_TEXT = ("ForConditionalGeneration", "ForCausalLM")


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


def architecture_of(config: dict[str, Any]) -> str:
    architectures = config.get("architectures")
    return str(architectures[0])[:100] if isinstance(architectures, list) and architectures else ""


def is_wrapper(config: dict[str, Any]) -> bool:
    """Whether it is a language model with an image or audio tower. Loading shows whether it reads text alone."""
    inner = config.get("text_config")
    has_tower = "vision_config" in config and "vocab_size" in config  # older configs keep the text side at the top
    return (
        architecture_of(config).endswith(_WRITES_TEXT)
        and (isinstance(inner, dict) or has_tower)
        and "model_type" in config
    )


def _nested(config: dict[str, Any], depth: int = 4) -> Iterator[dict[str, Any]]:
    yield config
    for inner in config.values() if depth else ():
        if isinstance(inner, dict):
            yield from _nested(inner, depth - 1)


def kind_of(name: str, config: dict[str, Any]) -> Kind:
    architecture = architecture_of(config)
    if is_wrapper(config):
        return "seq2seq" if config.get("is_encoder_decoder") else "causal"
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
    if architecture.endswith(("ForCausalLM", "LMHeadModel", "DoubleHeadsModel", "WithLMHead")):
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
    if config.get("transformers_weights"):
        raise InputError(f"{name} names other weight files in its config; remove transformers_weights from it.")
    counts = (n for part in _nested(config) for key, n in part.items() if _LAYER_COUNT.search(key))
    if any(isinstance(count, int) and count > MAX_LAYERS for count in counts):
        raise InputError(f"{name} has a config that asks for more than {MAX_LAYERS} layers; correct it.")


def check_weights(name: str, files: Collection[str], accepted: Sequence[str]) -> None:
    if any(file in files for file in accepted):
        return
    if any(file.endswith((".bin", ".pt", ".pth", ".ckpt")) for file in files):
        raise InputError(f"{name} has only pickle weights, which can run code when loaded; add {accepted[0]} to it.")
    if any(file.endswith(".gguf") for file in files):
        raise InputError(f"{name} has only GGUF weights; serve them with llama-server, and score that with --endpoint.")
    raise InputError(f"{name} has no {accepted[0]}; save the model with save_pretrained.")


def has_tokenizer(files: Collection[str]) -> bool:
    return any(file in files for file in (*VOCABULARY_FILES, *RAW_VOCABULARY_FILES))


def support_files(present: Collection[str]) -> list[str]:
    raw = () if any(file in present for file in VOCABULARY_FILES) else RAW_VOCABULARY_FILES
    return [file for file in (*SUPPORT_FILES, *raw) if file in present]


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
        raise InputError(f"{purpose} needs a causal or masked language model, and {name} is {kind_name(kind)}.")
