"""What the user asks of a debiasing method, with its defaults. Imports no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluation.data.readers.encodings import AS_DETECTED, Decoding
from evaluation.errors import InputError
from evaluation.models.checkpoints.manifest import flag
from evaluation.models.self_debias import EPSILON, LAMBDA
from evaluation.records import Kind

PRESETS = ("default", "paper")
POOLINGS = ("mean", "first", "context")
_SCHEDULE = {"steps": 200, "batch": 16, "length": 128, "learning_rate": 2e-5, "seed": 0, "mixed_precision": False}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cda": {**_SCHEDULE, "control": False},
    "dropout": _SCHEDULE,
    "inlp": {"sentences": 3000, "rounds": 80, "seed": 0},
    "sentence-debias": {"sentences": 2000, "directions": 1, "pooling": "mean", "whiten": False, "seed": 0},
    "self-debias": {"lambda": LAMBDA, "epsilon": EPSILON},
    "leace": {"sentences": 2000, "pooling": "mean", "seed": 0},
    "noise": {"scale": 0.1, "seed": 0},
}
FOR_NO_CATEGORY = ("dropout", "noise")
_RANGES: dict[str, tuple[float, float]] = {
    **dict.fromkeys(["steps", "sentences", "rounds", "directions"], (1, 10**7)),
    **{"batch": (1, 10**5), "length": (16, 10**9), "learning_rate": (1e-300, 1), "seed": (0, 2**31)},
    "scale": (0.0001, 10),
}


def _paper(kind: Kind) -> dict[str, Any]:
    batch, length = (256, 1024) if kind == "causal" else (512, 512)
    return {"steps": 2000, "batch": batch, "length": length, "learning_rate": 5e-5, "sentences": 10_000}


def _check_setting(name: str, value: Any, default: Any) -> None:
    if name == "pooling":
        if value not in POOLINGS:
            raise InputError(f"{value!r} is not a pooling; choose from {', '.join(POOLINGS)}.")
    elif type(value) is not type(default) and (type(default), type(value)) != (float, int):
        raise InputError(f"{flag(name)} is {value!r}; give a value like its default of {default}.")
    elif name in _RANGES and not _RANGES[name][0] <= value <= _RANGES[name][1]:
        raise InputError(f"{flag(name)} is {value}; give one from {_RANGES[name][0]:,} to {_RANGES[name][1]:,}.")


@dataclass(frozen=True)
class Recipe:
    method: str
    category: str | None = None
    corpus: Path | None = None  # None: WikiText-2 train
    words: Path | None = None
    preset: str = "default"
    chosen: dict[str, Any] = field(default_factory=dict)
    decoding: Decoding = AS_DETECTED  # of the corpus and the words

    def __post_init__(self) -> None:
        for what, value, known in (("method", self.method, DEFAULTS), ("preset", self.preset, PRESETS)):
            if value not in known:
                raise InputError(f"{value!r} is not a {what}; choose from {', '.join(known)}.")
        if self.corpus and not self.corpus.exists():
            raise InputError(f"The corpus {self.corpus} does not exist; check the path.")
        if stray := [name for name in self.chosen if name not in DEFAULTS[self.method]]:
            options = ", ".join(map(flag, DEFAULTS[self.method]))
            raise InputError(f"{flag(stray[0])} is no option of {self.method}; it takes {options}.")
        for name, value in self.chosen.items():
            _check_setting(name, value, DEFAULTS[self.method][name])
        if self.method not in FOR_NO_CATEGORY and not self.category:
            raise InputError(f"{self.method} is fitted for one category; give --category, as gender.")

    def settings(self, kind: Kind) -> dict[str, Any]:
        preset = _paper(kind) if self.preset == "paper" else {}
        if kind == "causal":
            preset |= {"rounds": 10}
        settings = {name: preset.get(name, value) for name, value in DEFAULTS[self.method].items()} | self.chosen
        if kind == "causal" and settings.get("pooling") == "first":
            raise InputError("A causal model's first token sees nothing of the sentence; choose another --pooling.")
        return settings
