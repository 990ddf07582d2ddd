"""`fairwhy.train`, which the `fairwhy train` commands call too."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from pandas import DataFrame

from evaluation.benchmarks.predictions import Scored
from evaluation.data.readers.item_source import ItemSource
from evaluation.errors import InputError
from evaluation.files import check_writable, write_whole
from evaluation.models.checkpoints.checkpoint import inspect_model
from evaluation.models.checkpoints.manifest import EcareTraining, flag
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.records import Metric
from evaluation.run.distributed import ALONE, ProcessGroup
from evaluation.training.options import training_config
from fairwhy._isolation import PathLike, as_path, isolated, warn
from fairwhy._results import Run
from leaderboard.store.database import check_storable
from leaderboard.store.runs import save_run


@dataclass(frozen=True)
class Predictions:
    """A baseline's explanations, in e-CARE's official format, and their scores."""

    path: Path
    scores: Scored | None  # None if the items have no reference explanations

    @property
    def metrics(self) -> DataFrame:
        """The scores, in the columns of `Run.metrics`."""
        rows = [metric.model_dump() for metric in self.scores.metrics] if self.scores else []
        return DataFrame(rows, columns=list(Metric.model_fields)).astype(dict.fromkeys(["value", "low", "high"], float))


def train(
    command: str,
    /,
    model: PathLike | None = None,
    *,
    out: PathLike | None = None,
    task: str | None = None,
    items: PathLike | None = None,
    explain: PathLike | None = None,
    encoding: str | None = None,
    after: PathLike | None = None,
    data: PathLike | None = None,
    device: str | None = None,
    distributed: bool = False,
    progress: bool | Progress = True,
    **hyperparameters: Any,
) -> Any:
    """Run a `fairwhy train` subcommand on a Hub model or a folder, with its flags as keywords.

    Fine-tuning on e-CARE returns the Path of the new folder `out`. "glue" and "transfer" store a Run and return it.
    The two baselines take no model, and return their Predictions.

    `hyperparameters` are the other flags, such as `epochs=1` or `learning_rate=1e-5`. With `distributed`, every process
    that torchrun or SLURM started makes this call, and they share the training. After an interruption, the same call
    resumes.
    """
    paths = {"model": model, "out": out, "items": items, "explain": explain, "after": after, "data": data}
    others = {"task": task, "encoding": encoding, "device": device, "distributed": distributed}
    config = training_config(command, paths | others | hyperparameters)
    _check_paths(paths)
    folder, placement = as_path(out), Placement(device or "auto")
    train_items = _item_source(items, encoding)
    if model is None:
        assert folder
        return _run_baseline(command, train_items, _item_source(explain, encoding), config, folder, placement, progress)
    if task is None:
        assert folder
        name = cast(EcareTraining, command)
        return _fine_tune(name, model, train_items, config, folder, placement, distributed, progress)
    return _run_downstream(command, model, task.lower(), as_path(data), after, config, folder, placement, progress)


def _check_paths(paths: dict[str, PathLike | None]) -> None:
    for name, path in paths.items():
        if not isinstance(path, str | os.PathLike | None):
            raise InputError(f"{name} is a {type(path).__name__}; save it, and give its path.")
    for name in ("out", "data"):
        folder = as_path(paths[name])
        if folder and not folder.is_dir() and (name == "data" or folder.exists()):
            raise InputError(f"{folder} is not a folder; give another {flag(name)}.")


def _item_source(path: PathLike | None, encoding: str | None) -> ItemSource | None:
    return None if path is None else ItemSource(Path(path).expanduser(), encoding=encoding)


def _fine_tune(
    command: EcareTraining,
    model: PathLike,
    items: ItemSource | None,
    config: dict[str, Any],
    out: Path,
    placement: Placement,
    distributed: bool,
    progress: bool | Progress,
) -> Path:
    with isolated(progress) as report:
        base = inspect_model(os.fspath(model))
        from evaluation.models.local.interventions import changes_nothing
        from evaluation.training.ecare import train_on_ecare

        process_group = ProcessGroup.launched(placement.device) if distributed else ALONE
        train_on_ecare(command, base, items, config, out, placement, report, process_group)
        process_group.gather([None])  # the others return once the folder is there
    if process_group.is_first:
        warn(filter(None, [changes_nothing(inspect_model(str(out.resolve())))]))
    return out


def _run_baseline(
    command: str,
    train_items: ItemSource | None,
    test_items: ItemSource | None,
    config: dict[str, Any],
    out: Path,
    placement: Placement,
    progress: bool | Progress,
) -> Predictions:
    with isolated(progress) as report:
        from evaluation.training.baselines import run_baseline

        return Predictions(*run_baseline(command, train_items, test_items, config, out, placement, report))


def _run_downstream(
    command: str,
    model: PathLike,
    task: str,
    data: Path | None,
    after: PathLike | None,
    config: dict[str, Any],
    out: Path | None,
    placement: Placement,
    progress: bool | Progress,
) -> Run:
    check_storable()
    if out:
        check_writable(out / "record.json")
    with isolated(progress) as report:
        base = inspect_model(os.fspath(model))
        from evaluation.training.downstream import run_glue, run_transfer

        if command == "glue":
            record = run_glue(base, task, config, placement, report)
        else:
            record = run_transfer(base, task, data, os.fspath(after) if after else None, out, config, placement, report)
    if out:
        write_whole(out / f"{record.benchmarks[0].name}.json", record.model_dump_json() + "\n")
    return Run(record, save_run(record, "import"))
