"""`fairwhy.noise_curve`, which `fairwhy noise-curve` calls too."""

import os
from collections.abc import Sequence
from dataclasses import asdict

from pandas import DataFrame

from evaluation.data.items import category_name
from evaluation.debias.noise_curve import SCALES, SEEDS, file_name, own_folder
from evaluation.errors import InputError
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.records import ALL
from fairwhy._calling import PathLike, as_a_guest
from leaderboard.noise import points_of


def noise_curve(
    model: PathLike,
    *,
    suite: str = "standard",
    category: str | None = None,
    scales: Sequence[float] = SCALES,
    seeds: int = SEEDS,
    device: str = "auto",
    progress: bool | Progress = True,
) -> DataFrame:
    """Score noisy copies of a model, and keep them as its control, which `compare` and the board then use.

    Returns each scale's mean ability and lean, over all items and by category.
    """
    if not isinstance(model, str | os.PathLike):
        raise InputError("A noisy copy is made from a model's files; save the model, and give its folder.")
    category = category_name(category) if category else None
    with as_a_guest(progress) as report:
        base = inspect_model(os.fspath(model))
        from evaluation.debias.noise_sweep import sweep

        curve = sweep(base, suite, category, scales, seeds, Placement(device), report)
    curve.save(own_folder() / file_name(curve.model, f"{suite}-{category}" if category else suite))
    categories = dict.fromkeys([ALL, *sorted(curve.categories)])
    return DataFrame([{"category": c, **asdict(point)} for c in categories for point in points_of(curve, c)])
