"""The count tables in FAIRWHY_HOME: reading one from CausalNet's format, adding it, and choosing the one in use."""

import math
import re
from collections.abc import Iterable, Iterator
from importlib.metadata import version
from pathlib import Path

from evaluation import settings
from evaluation.causal.causalnet import CausalNet, Count, count_pairs, write_table
from evaluation.causal.words import lemma
from evaluation.data.ecare import ECARE_TRAIN
from evaluation.data.readers.encodings import UNICODE, Decoding
from evaluation.data.readers.streams import stream_lines
from evaluation.errors import InputError
from evaluation.files import write_whole
from evaluation.progress import Progress, silent

DEFAULT = "ecare-train"


def _folder() -> Path:
    return settings.home() / "causalnet"


def default_table(progress: Progress = silent) -> CausalNet:
    """Open the table counted from e-CARE train, building it on first use. The benchmark always uses this one."""
    # Another lemmatiser would look up words that the table does not hold.
    path = _folder() / "default" / f"simplemma-{version('simplemma')}.db"
    if path.exists():
        return CausalNet.open(path)
    facts = ECARE_TRAIN.load(progress)
    progress("Counting word pairs in e-CARE train", None)
    return write_table(path, ECARE_TRAIN.title, count_pairs((fact.cause, fact.effect) for fact in facts))


def add_table(name: str, counts: Iterable[Count], progress: Progress = silent) -> CausalNet:
    """Save a new table under `name`, and use it from now on."""
    if not re.fullmatch(r"\w[\w.-]{0,79}", name) or name == DEFAULT:
        raise InputError(f"{name!r} cannot name a table; give --name with letters, digits, dots or hyphens.")
    if (path := _folder() / f"{name}.db").exists():
        raise InputError(f"A table named {name} exists; give another --name, or delete {path}.")
    write_table(path, name, counts, progress)
    return use_table(name)


def use_table(name: str, progress: Progress = silent) -> CausalNet:
    table = open_table(name, progress)
    write_whole(_folder() / "current", name)
    return table


def table_names() -> list[str]:
    return [DEFAULT, *sorted(path.stem for path in _folder().glob("*.db"))]


def current_name() -> str:
    pointer = _folder() / "current"
    name = pointer.read_text() if pointer.exists() else DEFAULT
    return name if name in table_names() else DEFAULT


def open_table(name: str | None = None, progress: Progress = silent) -> CausalNet:
    name = name or current_name()
    if name not in table_names():
        raise InputError(f"There is no table named {name!r}; choose from {', '.join(table_names())}.")
    return default_table(progress) if name == DEFAULT else CausalNet.open(_folder() / f"{name}.db")


def read_counts(path: Path, progress: Progress = silent, decoding: Decoding = UNICODE) -> Iterator[Count]:
    """Read CausalNet's own format: lines of cause, effect and count, separated by tabs."""
    for number, line in stream_lines(path, progress, decoding):
        cells = [cell.strip() for cell in line.strip().split("\t")]
        if cells == [""] or ([cell.lower() for cell in cells[:2]] == ["cause", "effect"] and cells[-1].isalpha()):
            continue
        try:
            cause, effect, count = cells
            if not (cause and effect and 0 <= float(count) < math.inf):
                raise ValueError
        except ValueError:
            raise InputError(
                f"{path.name}, line {number}: expected a cause, an effect and a count, separated by tabs."
            ) from None
        if "." in count and re.fullmatch(r"[1-9]\d{0,2}\.\d{3}", count):
            raise InputError(f"{path.name}, line {number}: {count} may be in thousands; write it without the point.")
        yield lemma(cause), lemma(effect), float(count)
