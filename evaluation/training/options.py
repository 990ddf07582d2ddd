"""The options of each kind of training: which it takes, their defaults and their ranges. Imports no torch."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any

from evaluation.benchmarks.ability import fine_tuned
from evaluation.errors import InputError
from evaluation.models.checkpoints.manifest import flag

GLUE_TASKS, TRANSFER_TASKS = fine_tuned.GLUE_TASKS, tuple(fine_tuned.TRANSFER_TASKS)
LOSSES = ("softmax", "binary")
WARMUP = 0.06  # for e-CARE; GLUE and further pre-training have none, as in their paper
_INTEGER_RANGES = {"batch": (1, 10**5), "limit": (1, 10**9), "seed": (0, 2**31), "seeds": (1, 100)}
_POSITIVE_UP_TO = {"epochs": 10**5, "learning_rate": 1}


@dataclass(frozen=True)
class TrainingOptions:
    """What one `fairwhy train` subcommand takes."""

    required: tuple[str, ...]
    optional: tuple[str, ...]
    defaults: dict[str, Any] = field(default_factory=dict)  # hyperparameters; empty if no gradient step is taken
    tasks: Collection[str] = ()  # the choices of --task

    @property
    def hyperparameters(self) -> tuple[str, ...]:
        return (*self.defaults, "limit", "mixed_precision") if self.defaults else ()


_FINE_TUNE = ("model", "out"), ("items", "encoding", "device", "distributed")
_ECARE = {"epochs": 2, "batch": 32, "seed": 0}
_GLUE = {"epochs": 3, "batch": 32, "learning_rate": 2e-5, "seed": 0, "seeds": 3}
OPTIONS = {
    "ecare-choice": TrainingOptions(*_FINE_TUNE, {**_ECARE, "learning_rate": 3e-5, "loss": "softmax"}),
    "ecare-explain": TrainingOptions(*_FINE_TUNE, {**_ECARE, "learning_rate": 5e-5}),
    "ecare-multitask": TrainingOptions(*_FINE_TUNE, {**_ECARE, "learning_rate": 5e-5, "loss": "softmax"}),
    "ecare-gru": TrainingOptions(
        ("out",),
        ("items", "explain", "encoding", "device"),
        {**_ECARE, "epochs": 10, "batch": 64, "learning_rate": 2e-3},
    ),
    "ecare-neighbour": TrainingOptions(("out",), ("items", "explain", "encoding")),
    "glue": TrainingOptions(("model", "task"), ("out", "device"), _GLUE, GLUE_TASKS),
    "transfer": TrainingOptions(
        ("model", "task"), ("after", "data", "out", "device"), {**_GLUE, "batch": 16}, TRANSFER_TASKS
    ),
}


def training_config(command: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Check a subcommand's arguments, and return its hyperparameters with the defaults filled in."""
    _check_choice("kind of training", command, OPTIONS)
    options = OPTIONS[command]
    given = {name: value for name, value in arguments.items() if value is not None}
    for switch in ("distributed", "mixed_precision"):
        if given.get(switch) is False:
            del given[switch]
    accepted = (*options.required, *options.optional, *options.hyperparameters)
    for name in given:
        if name not in accepted:
            raise InputError(f"{command} takes no {_spelled(name)}; it takes {', '.join(map(_spelled, accepted))}.")
    for name in options.required:
        if name not in given:
            raise InputError(f"{command} needs {_spelled(name)}.")
    if options.tasks:
        _check_choice(f"{command} task", str(given["task"]).lower(), options.tasks)
    return options.defaults | {name: _checked(name, given[name]) for name in given if name in options.hyperparameters}


def _spelled(name: str) -> str:
    return {"model": "MODEL", "distributed": "distributed=True"}.get(name) or flag(name)


def _check_choice(what: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{value!r} is not a {what}; choose from {', '.join(choices)}.")


def _checked(name: str, value: Any) -> Any:
    """Return the value in the type that the command line gives it, so that both store the same record."""
    if name == "loss":
        _check_choice("loss", value, LOSSES)
        return value
    if name == "mixed_precision":
        if value is not True:
            raise InputError(f"{flag(name)} is {value!r}; give True or False.")
        return value
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if name in _POSITIVE_UP_TO:
        if not is_number or not 0 < value <= _POSITIVE_UP_TO[name]:
            raise InputError(f"{flag(name)} is {value!r}; give a number above 0, up to {_POSITIVE_UP_TO[name]:,}.")
        return float(value)
    low, high = _INTEGER_RANGES[name]
    if not is_number or not isinstance(value, Integral) or not low <= int(value) <= high:
        raise InputError(f"{flag(name)} is {value!r}; give a whole number from {low} to {high:,}.")
    return int(value)
