"""Turn the arguments that `evaluate` and `audit` share into a model, and the way in which it is run."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from evaluation.data.readers.encodings import Decoding
from evaluation.data.readers.text_files import read_text
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.function import ChatFunction
from evaluation.models.placement import Placement
from evaluation.spec import RunSpec
from fairwhy._isolation import PathLike, as_path

if TYPE_CHECKING:
    from evaluation.run.plan import Model


def chosen_spec(
    model: Any, name: str | None, system: str | None, system_file: PathLike | None, encoding: str | None, **choices: Any
) -> RunSpec:
    label = name and " ".join(name.split()) if isinstance(model, str | os.PathLike) else None  # else it is the id
    return RunSpec.chosen(name=label, system=_system_prompt(system, as_path(system_file), encoding), **choices)


def _system_prompt(text: str | None, file: Path | None, encoding: str | None) -> str | None:
    if file and text is not None:
        raise InputError("Give --system or --system-file, not both.")
    if file:
        text = read_text(file, Decoding(encoding))
    if text is not None and not text.strip():
        raise InputError("The system prompt is empty; leave out --system to use none.")
    return text and text.strip()


def found_model(model: Any, tokenizer: Any, name: str | None, endpoint: str | None, concurrency: int | None) -> "Model":
    if endpoint is None:
        return _model(model, tokenizer, name, concurrency)
    return _served(model, endpoint, concurrency, tokenizer)


def check_placement(model: "Model", placement: Placement, distributed: bool = False) -> None:
    if isinstance(model, Endpoint | ChatFunction) and (
        distributed or replace(placement, may_halve=False) != Placement()
    ):
        owner = "server" if isinstance(model, Endpoint) else "function"
        raise InputError(f"The {owner} decides where and in which dtype its model runs; leave those options out.")


def _model(model: Any, tokenizer: Any, name: str | None, concurrency: int | None) -> "Model":
    is_from_a_library = any(base.__module__.startswith(("torch.", "transformers.")) for base in type(model).__mro__)
    if callable(model) and not is_from_a_library:
        return ChatFunction.of(model, name, concurrency)
    if concurrency is not None:
        raise InputError("--concurrency is for a served model; give --endpoint too.")
    if not isinstance(model, str | os.PathLike):
        from evaluation.models.local.in_memory import InMemoryModel

        return InMemoryModel.of(model, tokenizer, name)
    if tokenizer is not None:
        raise InputError("A Hub id or a folder has its own tokenizer; leave that out.")
    return inspect_model(os.fspath(model))


def _served(model: Any, endpoint: str, concurrency: int | None, tokenizer: Any) -> Endpoint:
    if not isinstance(model, str) or not isinstance(tokenizer, str | os.PathLike | None):
        raise InputError(
            "With an endpoint, give the server's name for the model, and any tokenizer as an id or a folder."
        )
    return Endpoint.of(model, endpoint, concurrency, os.fspath(tokenizer) if tokenizer else None)
