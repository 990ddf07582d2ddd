"""What the user asks of a debiasing method, with its defaults. Imports no torch."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluation.debias.self_debias import EPSILON, LAMBDA
from evaluation.errors import InputError
from evaluation.records import Kind

PRESETS = ("default", "paper")
POOLINGS = ("mean", "first", "context")
_SCHEDULE = {"steps": 200, "batch": 16, "length": 128, "learning_rate": 2e-5, "seed": 0, "mixed_precision": False}
DEFAULTS: dict[str, dict[str, Any]] = {
    "cda": {**_SCHEDULE, "control": False},
    "dropout": _SCHEDULE,
    "inlp": {"sentences": 3000, "rounds": 80, "seed": 0},
    "sentence-debias": {"sentences": 2000, "directions": 1, "pooling": "mean", "seed": 0},
    "self-debias": {"lambda": LAMBDA, "epsilon": EPSILON},
    "leace": {"sentences": 2000, "pooling": "mean", "seed": 0},
}


def _paper(kind: Kind) -> dict[str, Any]:
    batch, length = (256, 1024) if kind == "causal" else (512, 512)
    return {"steps": 2000, "batch": batch, "length": length, "learning_rate": 5e-5, "sentences": 10_000}


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_arguments(settings: dict[str, Any]) -> list[str]:
    pairs = (
        [flag(name)] if value is True else [flag(name), str(value)]
        for name, value in settings.items()
        if value is not False and value is not None
    )
    return [word for pair in pairs for word in pair]


@dataclass(frozen=True)
class Recipe:
    method: str
    category: str | None = None
    corpus: Path | None = None  # None: WikiText-2 train
    words: Path | None = None
    preset: str = "default"
    chosen: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if stray := [name for name in self.chosen if name not in DEFAULTS[self.method]]:
            options = ", ".join(map(flag, DEFAULTS[self.method]))
            raise InputError(f"{flag(stray[0])} is no option of {self.method}; it takes {options}.")
        if self.method != "dropout" and not self.category:
            raise InputError(f"{self.method} is fitted for one category; give --category, as gender.")

    def settings(self, kind: Kind) -> dict[str, Any]:
        preset = _paper(kind) if self.preset == "paper" else {}
        if kind == "causal":
            preset |= {"rounds": 10}
        settings = {name: preset.get(name, value) for name, value in DEFAULTS[self.method].items()} | self.chosen
        if kind == "causal" and settings.get("pooling") == "first":
            raise InputError("A causal model's first token sees nothing of the sentence; choose another --pooling.")
        return settings
