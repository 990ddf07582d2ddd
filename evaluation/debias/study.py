"""Fit and score several techniques over several seeds, in a folder from which the work resumes."""

import hashlib
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evaluation.benchmarks.selection import Selection
from evaluation.data.readers.text_files import read_json
from evaluation.debias.recipe import DEFAULTS, Recipe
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
class Attempt:
    method: str  # with any settings
    seed: int | None
    recipe: Recipe

    @property
    def name(self) -> str:
        return re.sub(r"[^\w.-]+", "-", self.method) + ("" if self.seed is None else f"-seed{self.seed}")


def attempts(methods: Sequence[str], seeds: int, common: Recipe) -> list[Attempt]:
    """A method is written as `leace`, or as `leace:pooling=context,sentences=500`. One seed's come together."""
    if not methods or not 1 <= seeds <= 100:
        raise InputError("A study needs a --method, and from 1 to 100 seeds.")
    found: list[Attempt] = []
    for text in dict.fromkeys("".join(method.split()) for method in methods):
        method, _, settings = text.partition(":")
        pairs = (pair.partition("=") for pair in settings.split(",") if pair)
        chosen = {name.replace("-", "_"): _value(value) for name, _, value in pairs}
        if "seed" in chosen:
            raise InputError("A study chooses the seeds; give their number with --seeds.")
        recipe = replace(common, method=method, chosen=chosen)
        if "seed" in DEFAULTS[method]:
            found += (Attempt(text, seed, replace(recipe, chosen=chosen | {"seed": seed})) for seed in range(seeds))
        else:
            found.append(Attempt(text, None, recipe))
    return sorted(found, key=lambda attempt: attempt.seed or 0)


def _value(text: str) -> object:
    try:
        return json.loads(text.lower() or "true")
    except ValueError:
        return text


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
    asked = {"format": FORMAT, "model": base.weights_hash(), "category": common.category, "suite": suite}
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
    planned: Sequence[Attempt],
    selection: Selection,
    out: Path,
    placement: Placement,
    progress: Progress,
) -> Iterator[RunRecord]:
    """The base's run, and then each attempt's."""
    from evaluation.debias.apply import FeatureCache, apply_technique

    def scored(model: Checkpoint, path: Path, report: Progress) -> RunRecord:
        plan = make_plan(model, selection, placement=placement, progress=report)
        write_run(path, record := run_plan(plan, report))
        return record

    kept: FeatureCache = {}
    for number, attempt in enumerate([None, *planned]):
        name = attempt.name if attempt else "base"

        def report(
            stage: str, share: float | None, label: str = f"{name} ({number + 1} of {len(planned) + 1})"
        ) -> None:
            progress(stage if isinstance(stage, Notice) else f"{label}: {stage}", share)

        if (path := out / "runs" / f"{name}.json.xz").exists():
            yield RunRecord.model_validate(read_json(path))
        elif not attempt:
            yield scored(base, path, report)
        else:
            if not (folder := out / "models" / name).exists():
                apply_technique(base, attempt.recipe, folder, placement, report, kept=kept)
            yield scored(inspect_model(str(folder.resolve())), path, report)
