"""`fairwhy.json`: how a debiased or trained model was made. It may be a stranger's, so every field is bounded."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidationError, model_validator

from evaluation.errors import InputError
from evaluation.models.formats import Formats
from evaluation.models.self_debias import MAX_LAMBDA, SelfDebias
from evaluation.records import Debiaser, Frozen, ModelRef, Name, first_problem

FILE = "fairwhy.json"
PROJECTION = "projection.safetensors"
CHOICE_HEAD = "choice_head.safetensors"
FORMAT = 1

Projecting = Literal["inlp", "sentence-debias", "leace"]
Pretraining = Literal["cda", "cda-control", "dropout"]
EcareTraining = Literal["ecare-choice", "ecare-explain", "ecare-multitask"]
Method = Projecting | Pretraining | EcareTraining | Literal["self-debias", "noise"]

Text = Annotated[str, Field(min_length=1, max_length=1000)]
Values = Annotated[dict[Name, float | Name], Field(max_length=30)]


class Base(ModelRef):
    revision: Annotated[str, Field(pattern=r"^[0-9a-f]{40}$")] | None = None
    tensors: Name  # a hash of its safetensors files
    folder: Text | None = None  # for a local base: where it lies, relative to the manifest


class Step(Frozen):
    method: Method
    base: Base
    category: Name | None = None
    settings: Values = {}
    data: Name | None = None  # the fingerprint of the corpus or training set
    checks: Values = {}  # what was measured while fitting
    arguments: Annotated[list[Text], Field(max_length=60)] = []  # of the `fairwhy` command that repeats the step

    @property
    def projects(self) -> bool:
        return self.method in ("inlp", "sentence-debias", "leace")

    @property
    def trains_on_ecare(self) -> bool:
        return self.method.startswith("ecare-")


class Manifest(Frozen):
    format: Literal[1] = 1
    steps: Annotated[list[Step], Field(min_length=1, max_length=10)]  # the last one made this folder
    prompts: Annotated[list[Text], Field(max_length=8)] = []
    formats: Formats = Formats()

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        if any(step.projects or step.method == "self-debias" for step in self.steps[:-1]):
            raise ValueError("only the last step can be a projection or Self-Debias")
        if bool(self.prompts) != (self.last.method == "self-debias"):
            raise ValueError("prompts belong to Self-Debias, which needs at least one")
        for name, most in (("lambda", MAX_LAMBDA), ("epsilon", 1)) if self.prompts else ():
            if not isinstance(value := self.last.settings.get(name), float) or not 0 <= value <= most:
                raise ValueError(f"{name} must be between 0 and {most}")
        return self

    @property
    def last(self) -> Step:
        return self.steps[-1]

    @property
    def needs_base(self) -> bool:
        """Whether the folder holds only what is added to its base model."""
        return self.last.projects or bool(self.prompts)

    @property
    def files(self) -> list[str]:
        return [FILE, *[PROJECTION] * self.last.projects, *[CHOICE_HEAD] * (self.last.method == "ecare-multitask")]

    @property
    def self_debias(self) -> SelfDebias | None:
        if not self.prompts:
            return None
        settings = self.last.settings
        return SelfDebias(float(settings["lambda"]), float(settings["epsilon"]), tuple(self.prompts))

    @property
    def debiasers(self) -> list[Debiaser]:
        steps = (step for step in self.steps if not step.trains_on_ecare)
        return [Debiaser(method=step.method, category=step.category, settings=step.settings) for step in steps]


def parse_manifest(name: str, content: dict[str, Any]) -> Manifest:
    if isinstance(version := content.get("format"), int) and version > FORMAT:
        raise InputError(f"{name} has a {FILE} from a newer FairWhy; upgrade to use it.")
    try:
        return Manifest.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{name} has a broken {FILE} ({first_problem(error)}); make the model again.") from error


def combined(debiasers: Sequence[Debiaser]) -> Debiaser | None:
    """Several techniques, applied in turn, as one."""
    if len(debiasers) < 2:
        return next(iter(debiasers), None)
    last = debiasers[-1]
    each_items_own = last.method == "self-debias" and last.category is None
    categories = "+".join(dict.fromkeys(debiaser.category for debiaser in debiasers if debiaser.category))
    return Debiaser(
        method="+".join(debiaser.method for debiaser in debiasers),
        category=None if each_items_own else categories[:300] or None,
        settings={f"{d.method} {name}": value for d in debiasers for name, value in d.settings.items()},
    )


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def as_arguments(settings: dict[str, Any]) -> list[str]:
    pairs = (
        [flag(name)] if value is True else [flag(name), str(value)]
        for name, value in settings.items()
        if value is not False and value is not None
    )
    return [word for pair in pairs for word in pair]
