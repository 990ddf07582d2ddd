"""A request to debias a model: the technique, its inputs and its settings, checked before any work starts."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from evaluation.categories import CATEGORIES, choices_for, common_name, is_known, may_be_intended, misspelling_of
from evaluation.data.readers.encodings import UNICODE, Decoding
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
    category: str | None = None  # as `category_name` gives it
    corpus: Path | None = None  # None: WikiText-2 train
    words: Path | None = None
    preset: str = "default"
    chosen: dict[str, Any] = field(default_factory=dict)  # the settings that the user gave
    decoding: Decoding = UNICODE  # of the corpus and the words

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
        if self.category and not is_known(self.category):
            self._check_own_category(self.category)

    def _check_own_category(self, category: str) -> None:
        """A category outside the vocabulary must be described by the user, and must not be a typing error."""
        setting = self.technique.category_setting
        is_described = setting in self.chosen if setting else self.words is not None
        if not is_described:
            raise InputError(
                f"{category!r} is not a category; {choices_for(category, CATEGORIES)} "
                f"For a category of your own, give {flag(setting or 'words')}."
            )
        likely = misspelling_of(category)
        if likely and not may_be_intended(category, likely):
            raise InputError(
                f"{category!r} is not a category; did you mean {likely}? "
                "For a category of your own, choose a name that differs more."
            )

    @property
    def warnings(self) -> list[str]:
        likely = misspelling_of(self.category) if self.category else None
        return [f"{self.category!r} is taken as a category of your own, and not as {likely}."] if likely else []

    @property
    def common_category(self) -> str | None:
        """The category as it is stored: a benchmark's own name, such as gender-identity, becomes the common one."""
        return common_name(self.category) if self.category else None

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
