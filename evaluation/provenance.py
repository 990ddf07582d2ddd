"""Everything in a run record but its scores: which model, how it was made, and what ran it."""

import platform
import time
from datetime import UTC, datetime
from importlib.metadata import version

import torch

from evaluation import stats
from evaluation.debias.self_debias import SelfDebias
from evaluation.models.additions import changes_nothing
from evaluation.models.checkpoint import Checkpoint
from evaluation.models.manifest import combined
from evaluation.models.scorer import Scorer
from evaluation.records import ModelRef, RunRecord

_LIBRARIES = ("fairwhy", "torch", "transformers", "tokenizers", "accelerate", "evaluate", "sacrebleu", "simplemma")


def empty_record(
    checkpoint: Checkpoint, scorer: Scorer, started: float, self_debias: SelfDebias | None = None
) -> RunRecord:
    """`started` is by time.monotonic."""
    manifest = checkpoint.manifest
    made_here = manifest.steps if manifest and not checkpoint.is_adapter else []
    base = made_here[0].base if made_here else checkpoint.base or (checkpoint if self_debias else None)
    debiasers = [*(manifest.debiasers if manifest else []), *([self_debias.describe()] if self_debias else [])]
    return RunRecord(
        model=scorer.info,
        base_model=ModelRef(id=base.id, revision=base.revision) if base else None,
        debiaser=combined(debiasers),
        recipe=[step.arguments for step in made_here if not checkpoint.revision],
        warnings=list(filter(None, [changes_nothing(checkpoint)])),
        suite="custom",
        created=datetime.now(UTC),
        dtype=str(scorer.network.dtype).removeprefix("torch."),
        device=device_name(scorer),
        processes=1,
        seed=stats.SEED,
        seconds=time.monotonic() - started,
        versions={"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
        metrics=[],
        benchmarks=[],
    )


def device_name(scorer: Scorer) -> str:
    places = sorted({str(place) for place in getattr(scorer.network.model, "hf_device_map", {}).values()})
    device = scorer.network.device
    if len(places) > 1 or "disk" in places:
        return f"device map ({', '.join(places)})"
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
