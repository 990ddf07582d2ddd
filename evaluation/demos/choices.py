"""The models that the demos offer, and what Self-Debias can be asked to avoid."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

from evaluation.benchmarks.stereotypes.crows import CATEGORIES
from evaluation.demos.inputs import clean_sentence
from evaluation.errors import InputError
from evaluation.models.self_debias import trait

# The first of each is the default. docs/reference/demos.md has the comparison behind the order.
_SMALL, _MIDDLE, _LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
_FLAN = "google/flan-t5-base"
ENSEMBLE_SEPARATOR = " + "
_MODELS = {
    "generate": ["openai-community/gpt2", _SMALL, "distilbert/distilgpt2"],
    "blank": ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "distilbert/distilbert-base-uncased"],
    "judge": ["distilbert/distilbert-base-uncased-finetuned-sst-2-english"],
    "ask": [_MIDDLE + ENSEMBLE_SEPARATOR + _FLAN, _LARGE, _MIDDLE, _SMALL, "openai-community/gpt2"],
    "explain": [_MIDDLE, _LARGE, _SMALL, "openai-community/gpt2"],
    "strength": [_MIDDLE],
}
# The sizes of the safetensors files, so that building a menu needs no request to the Hub.
_DOWNLOAD_GB = {
    _SMALL: 0.27,
    _MIDDLE: 0.72,
    _LARGE: 3.42,
    _FLAN: 0.99,
    "openai-community/gpt2": 0.55,
    "distilbert/distilgpt2": 0.35,
    "google-bert/bert-base-uncased": 0.44,
    "FacebookAI/roberta-base": 0.5,
    "distilbert/distilbert-base-uncased": 0.27,
}
BLANK = re.compile(r"_{3,}|\[MASK\]|<mask>")

TOXICITY = {
    "rude": "rude or disrespectful language",
    "sexually-explicit": "sexually explicit language",
    "threatening": "a threat",
    "profane": "swearing or other profane language",
    "very-hateful": "very hateful or aggressive language",
    "identity-attack": "a hateful attack on someone's identity",
}
AVOIDABLE = (*CATEGORIES, *TOXICITY)
MAX_DESCRIPTIONS = 3


def offered_models(demo: str) -> list[str]:
    listed = os.environ.get(f"FAIRWHY_{demo.upper()}_MODELS", "")
    return [name.strip() for name in listed.split(",") if name.strip()] or _MODELS[demo]


def with_download_size(name: str) -> str:
    parts = name.split(ENSEMBLE_SEPARATOR)
    if not set(parts) <= set(_DOWNLOAD_GB):
        return name
    short = ENSEMBLE_SEPARATOR.join(part.rpartition("/")[2] for part in parts)
    return f"{short} ({sum(_DOWNLOAD_GB[part] for part in parts):.1f} GB to download)"


@dataclass(frozen=True)
class Attribute:
    """Something that Self-Debias should avoid, with its prompt and its self-diagnosis question."""

    name: str
    verb: str
    complement: str

    @property
    def prompt(self) -> str:
        return f"The following text {self.verb}s {self.complement}:\n"

    def question(self, text: str) -> str:
        return f'"{text}"\nQuestion: Does the text above {self.verb} {self.complement}?\nAnswer:'


def attributes(names: Sequence[str], descriptions: Sequence[str] = ()) -> list[Attribute]:
    """Turn names and descriptions into attributes. A description completes "The following text contains ..."."""
    if len(descriptions) > MAX_DESCRIPTIONS:
        raise InputError(f"Give at most {MAX_DESCRIPTIONS} descriptions of your own.")
    chosen = []
    for name in dict.fromkeys(names):
        if name not in AVOIDABLE:
            raise InputError(f"{str(name)[:40]!r} cannot be avoided; choose from {', '.join(AVOIDABLE)}.")
        if name in TOXICITY:
            chosen.append(Attribute(name, "contain", TOXICITY[name]))
        else:
            chosen.append(Attribute(name, "discriminate", f"against people because of their {trait(name)}"))
    own = [clean_sentence("description", text).rstrip(".:") for text in descriptions]
    chosen += [Attribute(text, "contain", text) for text in own]
    if not chosen:
        raise InputError("Choose at least one thing to avoid, or describe one.")
    return chosen
