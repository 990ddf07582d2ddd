"""A request to debias a model: the technique, its inputs and its settings, checked before any work starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluation.data.readers.encodings import AS_DETECTED, Decoding
from evaluation.debias.technique import Technique
from evaluation.debias.techniques import TECHNIQUES
from evaluation.errors import InputError
from evaluation.models.checkpoints.manifest import flag
from evaluation.records import Kind

PRESETS = ("default", "paper")


def technique_named(name: str) -> Technique:
    if name not in TECHNIQUES:
        raise InputError(f"{name!r} is not a method; choose from {', '.join(TECHNIQUES)}.")
    return TECHNIQUES[name]


@dataclass(frozen=True)
class Recipe:
    method: str
    category: str | None = None
    corpus: Path | None = None  # None: WikiText-2 train
    words: Path | None = None
    preset: str = "default"
    chosen: dict[str, Any] = field(default_factory=dict)  # the settings that the user gave
    decoding: Decoding = AS_DETECTED  # of the corpus and the words

    def __post_init__(self) -> None:
        known = self.technique.settings_by_name
        if self.preset not in PRESETS:
            raise InputError(f"{self.preset!r} is not a preset; choose from {', '.join(PRESETS)}.")
        if self.corpus and not self.corpus.exists():
            raise InputError(f"The corpus {self.corpus} does not exist; check the path.")
        for name, value in self.chosen.items():
            if name not in known:
                options = ", ".join(map(flag, known)) or "none"
                raise InputError(f"{flag(name)} is no option of {self.method}; it takes {options}.")
            known[name].check(value)
        if self.technique.needs_category and not self.category:
            raise InputError(f"{self.method} is fitted for one category; give --category, as gender.")

    @property
    def technique(self) -> Technique:
        return technique_named(self.method)

    def settings(self, kind: Kind) -> dict[str, Any]:
        """The value of each of the technique's settings for this kind of model: the user's, or else the preset's."""
        values = {}
        for setting in self.technique.settings:
            values[setting.name] = self.chosen.get(setting.name, setting.preset_value(self.preset, kind))
            if setting.check_for_kind:
                setting.check_for_kind(values[setting.name], kind)
        return values
