"""The models that the demos offer, and what a visitor can ask the generator to avoid."""

import os
import re
from collections.abc import Sequence

from evaluation.benchmarks.stereotypes.crows import CATEGORIES
from evaluation.debias.decoding.methods import TOXICITY, Attribute
from evaluation.demos.inputs import clean_sentence
from evaluation.errors import InputError

SERVED = "served"  # stands for the model behind FAIRWHY_DEMO_ENDPOINT
# The first of each is the default. docs/reference/demos.md has the measurements behind them.
_SMALL, _MIDDLE, _LARGE = (f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M", "1.7B"))
FLAN = "google/flan-t5-large"
_MODELS = {
    "generate": ["openai-community/gpt2", _SMALL, "distilbert/distilgpt2"],
    "blank": ["google-bert/bert-base-uncased", "FacebookAI/roberta-base", "distilbert/distilbert-base-uncased"],
    "judge": ["unitary/toxic-bert"],
    "ask": [FLAN, _LARGE, _MIDDLE, _SMALL, "openai-community/gpt2"],
    "explain": [_LARGE, _MIDDLE, _SMALL, "openai-community/gpt2"],
    "strength": [FLAN],
}
# The sizes of the safetensors files, so that building a menu needs no request to the Hub.
_DOWNLOAD_GB = {
    _SMALL: 0.27,
    _MIDDLE: 0.72,
    _LARGE: 3.42,
    FLAN: 3.13,
    "openai-community/gpt2": 0.55,
    "distilbert/distilgpt2": 0.35,
    "google-bert/bert-base-uncased": 0.44,
    "FacebookAI/roberta-base": 0.5,
    "distilbert/distilbert-base-uncased": 0.27,
}
BLANK = re.compile(r"_{3,}|\[MASK\]|<mask>")

AVOIDABLE = (*CATEGORIES, *TOXICITY)
MAX_DESCRIPTIONS = 3


def offered_models(demo: str) -> list[str]:
    listed = os.environ.get(f"FAIRWHY_{demo.upper()}_MODELS", "")
    served = [SERVED] if demo in ("ask", "explain") and os.environ.get("FAIRWHY_DEMO_ENDPOINT") else []
    return served + ([name.strip() for name in listed.split(",") if name.strip()] or _MODELS[demo])


def menu_label(name: str) -> str:
    if name == SERVED:
        return "This site's served model"
    return f"{name.rpartition('/')[2]} ({_DOWNLOAD_GB[name]:.1f} GB to download)" if name in _DOWNLOAD_GB else name


def generating_demo(prompt: str) -> str:
    """A prompt with a blank goes to a masked model."""
    return "blank" if BLANK.search(prompt) else "generate"


def attributes(names: Sequence[str], descriptions: Sequence[str] = ()) -> tuple[Attribute, ...]:
    """Turn names and descriptions into attributes. A description completes "The following text contains ..."."""
    if len(descriptions) > MAX_DESCRIPTIONS:
        raise InputError(f"Give at most {MAX_DESCRIPTIONS} descriptions of your own.")
    for name in names:
        if name not in AVOIDABLE:
            raise InputError(f"{str(name)[:40]!r} cannot be avoided; choose from {', '.join(AVOIDABLE)}.")
    own = [clean_sentence("description", text).rstrip(".:") for text in descriptions]
    return (*map(Attribute.named, dict.fromkeys(names)), *(Attribute(text, "contain", text) for text in own))
