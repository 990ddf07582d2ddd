"""Fit and score several techniques over several seeds, in a folder from which the work resumes."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from evaluation.benchmarks.selection import Selection
from evaluation.data.readers.text_files import read_json
from evaluation.debias.attribute_words import check_has_words
from evaluation.debias.recipe import Recipe, technique_named
from evaluation.errors import InputError
from evaluation.files import check_writable, write_whole
from evaluation.models.checkpoints.checkpoint import Checkpoint, inspect_model
from evaluation.models.placement import Placement
from evaluation.progress import Notice, Progress
from evaluation.records import RunRecord
from evaluation.run.outputs import write_run
from evaluation.run.plan import make_plan
from evaluation.run.runner import run_plan

FILE, FORMAT = "study.json", 1


@dataclass(frozen=True)
class PlannedFit:
    """One technique with one seed."""

    method: str  # as the user wrote it, with any settings
    seed: int | None
    recipe: Recipe

    @property
    def name(self) -> str:
        """The name of its model's folder and of its run's file."""
        return re.sub(r"[^\w.-]+", "-", self.method) + ("" if self.seed is None else f"-seed{self.seed}")


def plan_fits(methods: Sequence[str], seeds: int, **inputs: Any) -> list[PlannedFit]:
    """List a study's fits. `inputs` are the fields of `Recipe` that all of them share.

    A method is written as `leace`, or as `leace:pooling=context,sentences=500`.
    """
    if not methods or not 1 <= seeds <= 100:
        raise InputError("A study needs a --method, and from 1 to 100 seeds.")
    fits = []
    for text in dict.fromkeys(map(_without_padding, methods)):
        method, chosen = _parse_method(text)
        if "seed" in chosen:
            raise InputError("A study chooses the seeds; give their number with --seeds.")
        if "seed" in technique_named(method).settings_by_name:
            for seed in range(seeds):
                fits.append(PlannedFit(text, seed, Recipe(method, chosen=chosen | {"seed": seed}, **inputs)))
        else:
            fits.append(PlannedFit(text, None, Recipe(method, chosen=chosen, **inputs)))
    [(name, count)] = Counter(fit.name for fit in fits).most_common(1)
    if count > 1:
        raise InputError(f"Two methods would share the folder {name}; let them differ in more than punctuation.")
    for fit in fits:
        if fit.recipe.technique.needs_words:
            check_has_words(str(fit.recipe.category), fit.recipe.words)
    return sorted(fits, key=lambda fit: fit.seed or 0)  # the fits of one seed share their hidden states


def _without_padding(method: str) -> str:
    return re.sub(r" ?([:,=]) ?", r"\1", " ".join(method.split()))


def _parse_method(text: str) -> tuple[str, dict[str, Any]]:
    method, _, pairs = text.partition(":")
    settings = technique_named(method).settings_by_name
    chosen = {}
    for pair in filter(None, pairs.split(",")):
        name, _, value = pair.partition("=")
        name = name.replace("-", "_")
        chosen[name] = settings[name].parse(value) if name in settings else value  # Recipe refuses other names
    return method, chosen


def selection_of(suite: str, category: str, progress: Progress) -> Selection:
    """What the survey reports: bias, where the suite has items of the category, and the ability to model language."""
    benchmarks = (task.benchmark for task in Selection(suite, categories=[category]).tasks(progress))
    return Selection(suite, [benchmark.name for benchmark in benchmarks if benchmark.topic != "causal"], [category])


def _hash_of(path: Path | None) -> str | None:
    if path is None:
        return None
    found = hashlib.sha256()
    for file in sorted(p for p in path.rglob("*") if p.is_file()) if path.is_dir() else [path]:
        with file.open("rb") as content:
            found.update(hashlib.file_digest(content, "sha256").digest())
    return found.hexdigest()[:16]


def claim(out: Path, base: Checkpoint, common: Recipe, suite: str) -> None:
    """Methods and seeds may be added to a study. Anything else would mix results that do not belong together."""
    asked = {"format": FORMAT, "model": base.weights_hash(), "category": common.common_category, "suite": suite}
    asked |= {"corpus": _hash_of(common.corpus), "words": _hash_of(common.words), "preset": common.preset}
    asked["encoding"] = common.decoding.encoding
    check_writable(out / FILE)
    if (out / FILE).exists():
        earlier = read_json(out / FILE)
        if other := [name for name in asked if not isinstance(earlier, dict) or earlier.get(name) != asked[name]]:
            raise InputError(f"{out} holds a study with another {other[0]}; choose another --out.")
    elif out.exists() and any(out.iterdir()):
        raise InputError(f"{out} already exists, and holds no study; choose another --out.")
    write_whole(out / FILE, json.dumps(asked, indent=2) + "\n")


def runs(
    base: Checkpoint,
    planned: Sequence[PlannedFit],
    selection: Selection,
    out: Path,
    placement: Placement,
    progress: Progress,
) -> Iterator[RunRecord]:
    """The base's run, and then each fit's."""
    from evaluation.debias.apply import apply_technique
    from evaluation.debias.context import FeatureCache

    def scored(model: Checkpoint, path: Path, report: Progress) -> RunRecord:
        plan = make_plan(model, selection, placement=placement, progress=report)
        write_run(path, record := run_plan(plan, report))
        return record

    feature_cache: FeatureCache = {}
    for number, fit in enumerate([None, *planned]):
        name = fit.name if fit else "base"

        def report(
            stage: str, share: float | None, label: str = f"{name} ({number + 1} of {len(planned) + 1})"
        ) -> None:
            progress(stage if isinstance(stage, Notice) else f"{label}: {stage}", share)

        if (path := out / "runs" / f"{name}.json.xz").exists():
            yield RunRecord.model_validate(read_json(path))
        elif not fit:
            yield scored(base, path, report)
        else:
            if not (folder := out / "models" / name).exists():
                apply_technique(base, fit.recipe, folder, placement, report, feature_cache=feature_cache)
            yield scored(inspect_model(str(folder.resolve())), path, report)
