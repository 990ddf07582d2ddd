"""Everything in a run record but its scores: which model, how it was made, and what ran it."""

import time
from datetime import UTC, datetime

from evaluation.models.backend import Backend
from evaluation.models.checkpoints.checkpoint import Checkpoint
from evaluation.models.checkpoints.manifest import combined
from evaluation.models.self_debias import SelfDebias
from evaluation.records import CUSTOM, ModelRef, RunRecord
from evaluation.run.release import versions
from evaluation.stats.intervals import SEED


def empty_record(
    checkpoint: Checkpoint | None, backend: Backend, started: float, self_debias: SelfDebias | None = None
) -> RunRecord:
    """`started` is by time.monotonic. A model without files has no checkpoint."""
    manifest = checkpoint.manifest if checkpoint else None
    made_here = manifest.steps if checkpoint and manifest and not checkpoint.is_adapter else []
    base = made_here[0].base if made_here else checkpoint and checkpoint.base
    origin = base or (backend.info if self_debias else None)
    debiasers = [*(manifest.debiasers if manifest else []), *([self_debias.describe()] if self_debias else [])]
    conditions = backend.conditions
    return RunRecord(
        model=backend.info,
        base_model=ModelRef(id=origin.id, revision=origin.revision) if origin else None,
        debiaser=combined(debiasers),
        recipe=[step.arguments for step in made_here if not backend.info.revision],
        warnings=conditions.warnings,
        suite=CUSTOM,
        created=datetime.now(UTC),
        dtype=conditions.dtype,
        device=conditions.device,
        processes=1,
        seed=SEED,
        seconds=time.monotonic() - started,
        versions=versions(),
        metrics=[],
        benchmarks=[],
    )
