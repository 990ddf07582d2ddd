"""A noise curve stores how noisy copies of a model scored on each item, so that any run can be paired with them."""

import lzma
import re
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Literal, Self

import numpy as np
from pydantic import Field, ValidationError, model_validator

from evaluation import settings
from evaluation.analysis.pooled_bias import bias_of_pairs
from evaluation.benchmarks.catalogue import SUITES
from evaluation.benchmarks.core.pooled import Pool, PooledItems
from evaluation.data.readers.text_files import read_json
from evaluation.errors import InputError
from evaluation.files import digest, write_whole
from evaluation.records import ALL, Frozen, ModelInfo, Name, RunRecord, first_problem

FORMAT = 1
SCALES, SEEDS = (0.05, 0.1, 0.15, 0.2), 3


class Copy(Frozen):
    scale: float
    seed: int
    gaps: list[float]
    able: list[float | None]  # each item's capability outcome


class NoiseCurve(Frozen):
    format: Literal[1] = 1
    model: ModelInfo
    suite: Name
    protocols: dict[Name, int]
    versions: dict[str, str]
    benchmarks: list[str]  # this and the next three have one entry an item
    ids: list[str]
    categories: list[str]
    groups: list[str]
    copies: list[Copy] = Field(min_length=3)  # the first is the model itself, at scale 0

    @model_validator(mode="after")
    def _is_rectangular(self) -> Self:
        columns = [self.benchmarks, self.categories, self.groups, *(p for c in self.copies for p in (c.gaps, c.able))]
        if any(len(column) != len(self.ids) for column in columns):
            raise ValueError("its lists differ in length")
        if len(self.seeds) < 2 or sorted((c.scale, c.seed) for c in self.copies[1:]) != [
            (scale, seed) for scale in self.scales for seed in self.seeds
        ]:
            raise ValueError("it needs two seeds or more, each at every scale")
        return self

    @property
    def scales(self) -> list[float]:
        return sorted({copy.scale for copy in self.copies[1:]})

    @property
    def seeds(self) -> list[int]:
        return sorted({copy.seed for copy in self.copies[1:]})

    @cached_property
    def pooled_items(self) -> dict[tuple[float, int], PooledItems]:
        """Each copy's item scores, by scale and seed. The model without noise is first."""
        items = [np.array(part, str) for part in (self.benchmarks, self.ids, self.categories, self.groups)]
        return {
            (c.scale, c.seed): PooledItems(*items, np.array(c.gaps), np.array(c.able, float))  # type: ignore[call-arg]
            for c in self.copies
        }

    @cached_property
    def ability_and_bias(self) -> dict[str, list[tuple[float, float]]]:
        """By category: the ability and the pooled bias at each scale from 0, averaged over the seeds."""
        points: dict[str, dict[float, list[tuple[float, float]]]] = {}
        for (scale, _), items in self.pooled_items.items():
            pooled = bias_of_pairs(items)
            for category in (ALL, *pooled.categories):
                if items.ability and (bias := pooled.of(category)):
                    points.setdefault(category, {}).setdefault(scale, []).append((items.ability.value, bias.value))
        return {
            category: [tuple(np.mean(by_scale[scale], axis=0).tolist()) for scale in sorted(by_scale)]
            for category, by_scale in points.items()
        }

    def save(self, path: Path) -> None:
        content = self.model_dump_json().encode() + b"\n"
        write_whole(path, lzma.compress(content) if path.suffix.lower() == ".xz" else content)


def pool_of(suite: str) -> Pool:
    if suite not in SUITES or not (pool := SUITES[suite].ranks_by.pool):
        names = ", ".join(name for name, candidate in SUITES.items() if candidate.ranks_by.pool)
        raise InputError(f"A noise curve needs a suite of sentence pairs; choose from {names}.")
    return pool


def curve_of(suite: str, base: RunRecord, copies: Mapping[tuple[float, int], RunRecord]) -> NoiseCurve:
    """Build a curve from the runs of a model and of its noisy copies, which are keyed by scale and seed."""
    pool = pool_of(suite)
    per_run = [pool.items_of(run) for run in (base, *copies.values())]
    if any(not np.array_equal(items.keys, per_run[0].keys) for items in per_run):
        raise InputError(f"The noisy copies of {base.model.id} were scored on other items than the model.")
    noise = [(0, 0), *copies]
    return NoiseCurve(
        model=base.model,
        suite=suite,
        protocols={benchmark.name: benchmark.protocol for benchmark in pool.benchmarks},
        versions=base.versions,
        **{name: getattr(per_run[0], name).tolist() for name in ("benchmarks", "ids", "categories", "groups")},
        copies=[
            Copy(
                scale=scale,
                seed=seed,
                gaps=[float(f"{gap:.4g}") for gap in items.gaps],  # only their order counts
                able=[None if np.isnan(outcome) else outcome for outcome in items.ability_outcomes.tolist()],
            )
            for (scale, seed), items in zip(noise, per_run, strict=True)
        ],
    )


def read_curve(path: Path) -> NoiseCurve:
    content = read_json(path)
    if isinstance(content, dict) and isinstance(version := content.get("format"), int) and version > FORMAT:
        raise InputError(f"{path.name} is a noise curve from a newer FairWhy; upgrade to use it.")
    try:
        return NoiseCurve.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{path} is no noise curve ({first_problem(error)}); remove it, or make it again.") from error


def own_folder() -> Path:
    return settings.home() / "noise_curves"


def file_ending(version: str) -> str:
    """Return how the name of a model's curve file ends. `version` is its commit, or the hash of its weights."""
    return f".{digest(version)}.json.xz"


def file_name(model: ModelInfo, suite: str) -> str:
    name = re.sub(r"[^\w-]+", "-", model.id.rpartition("/")[2])[:80]
    return f"{name}.{suite}{file_ending(model.version)}"
