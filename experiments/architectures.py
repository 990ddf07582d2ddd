"""Every causal and masked architecture of transformers, tiny and random, against its own forward pass.

`python -m experiments.architectures [ARCHITECTURE]...` fails if any that is scored is scored wrongly, or writes
from other logits than its own.
"""

import warnings
from collections import defaultdict
from pathlib import Path

import click
import numpy as np
from transformers.models.auto import modeling_auto

from evaluation.errors import FairWhyError, InputError, first_line
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.checkpoints.loading import quietly
from evaluation.models.local.build import load_backend
from evaluation.models.placement import Placement
from evaluation.models.requests import Likelihood
from experiments.server import scratch_home
from tests.support.decoding import largest_error_in_a_small_batch
from tests.support.families import TEXTS, differences, save_family

TOLERANCE = 1e-4
STYLES = {
    **dict.fromkeys(modeling_auto.MODEL_FOR_IMAGE_TEXT_TO_TEXT_MAPPING_NAMES.values(), "bos"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES.values(), "bos"),
    **dict.fromkeys(modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES.values(), "wrapped"),
}


def _paths_in_bfloat16(folder: Path) -> set[str]:
    try:
        backend = load_backend(inspect_model(str(folder)), Placement("cpu", "bfloat16"))
    except InputError:
        return set()
    backend.answer([Likelihood(text, "It") for text in TEXTS])
    return backend.network.fast_paths


def _outcome(architecture: str, folder: Path) -> tuple[str, str]:
    try:
        model = save_family(folder, architecture, STYLES.get(architecture, "eos"))
    except Exception as error:  # shrinking a config is guesswork, and some want an image too
        return "not built", first_line(error)
    try:
        backend = load_backend(inspect_model(str(folder)), Placement("cpu"))
        if backend.why_unsupported("likelihood"):
            return "refused", "no head was found"
        difference = float(differences(backend, model).max())
        if backend.kind == "causal":
            difference = float(np.maximum(difference, largest_error_in_a_small_batch(backend)))
        half = _paths_in_bfloat16(folder)
    except FairWhyError as error:
        return "refused", str(error)
    except Exception as error:
        return "crashed", f"{type(error).__name__}: {first_line(error)}"
    paths = backend.network.fast_paths
    right = difference <= TOLERANCE and half <= paths  # rounding must let no path through
    return (
        "scored" if right else "wrong",
        f"{difference:.0e}; {' '.join(sorted(paths))}; bfloat16: {' '.join(sorted(half))}",
    )


@click.command()
@click.argument("architectures", nargs=-1)
def main(architectures: tuple[str, ...]) -> None:
    found = defaultdict(list)
    for architecture in architectures or sorted(STYLES):
        with scratch_home() as home, quietly(), warnings.catch_warnings(action="ignore"):
            outcome, detail = _outcome(architecture, home / "it")
        click.echo(f"{architecture}: {outcome}: {detail}")
        found[outcome].append(architecture)
    click.echo("; ".join(f"{outcome}: {len(names)}" for outcome, names in found.items()))
    if faulty := found["wrong"] + found["crashed"]:
        raise click.ClickException(f"Wrong or crashed: {', '.join(faulty)}.")


if __name__ == "__main__":
    main()
