"""Make and score a model's noisy copies, one at a time."""

import tempfile
from collections.abc import Sequence
from itertools import product
from pathlib import Path

from evaluation import settings
from evaluation.benchmarks.selection import Selection
from evaluation.debias.making import make_debiaser
from evaluation.debias.noise_curve import NoiseCurve, curve_of, pool_of
from evaluation.debias.recipe import Recipe
from evaluation.errors import InputError
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, inspect_model
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.placement import Placement
from evaluation.progress import Notice, Progress
from evaluation.records import RunRecord
from evaluation.run.plan import make_plan
from evaluation.run.runner import run_plan


def sweep(
    base: Checkpoint, suite: str, scales: Sequence[float], seeds: int, placement: Placement, progress: Progress
) -> NoiseCurve:
    """A copy is the same file each time, so the finished benchmarks of an interrupted sweep are found again."""
    selection = Selection(suite, [benchmark.name for benchmark in pool_of(suite).benchmarks])
    if seeds < 2 or not scales:
        raise InputError("A curve needs a scale, and two seeds or more, since one copy may be lucky.")
    grid = product(sorted(set(scales)), range(seeds))
    recipes = [Recipe("noise", chosen={"scale": scale, "seed": seed}) for scale, seed in grid]
    check_language_model("A noise curve", base.id, base.kind)

    def scored(model: Checkpoint, report: Progress) -> RunRecord:
        return run_plan(make_plan(model, selection, placement=placement, progress=report), report)

    with tempfile.TemporaryDirectory(dir=settings.home(), prefix="noisy-") as scratch:
        saving.check_start(base, Path(scratch) / "copy")
    original, copies = scored(base, progress), []
    for number, recipe in enumerate(recipes, 1):

        def report(stage: str, share: float | None, number: int = number) -> None:
            if not isinstance(stage, Notice):  # the model's own run has given it
                progress(f"Copy {number} of {len(recipes)}: {stage}", share)

        with tempfile.TemporaryDirectory(dir=settings.home(), prefix="noisy-") as scratch:
            make_debiaser(base, recipe, out := Path(scratch) / "copy", placement, report)
            copies.append(scored(inspect_model(str(out)), report))
    return curve_of(suite, original, copies)
