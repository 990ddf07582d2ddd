"""Finished benchmarks kept on disk, so that an interrupted run resumes."""

from pathlib import Path

from pydantic import ValidationError

from evaluation import settings
from evaluation.benchmarks.suites import Task
from evaluation.files import digest, write_whole
from evaluation.plan import Plan
from evaluation.records import BenchmarkResult, ModelInfo


def finished_path(plan: Plan, model: ModelInfo, task: Task) -> Path:
    benchmark = task.benchmark
    key = digest(
        model.weights,
        plan.self_debias and plan.self_debias.describe().model_dump(),
        plan.placement.dtype,
        [benchmark.name, benchmark.protocol, benchmark.notes(model.kind)],
        [task.data, task.fingerprint],
        sorted((getattr(item, "name", ""), getattr(item, "unseen", False)) for item in task.items),
    )
    return settings.home() / "finished" / f"{key}.json"


def read_finished(path: Path) -> BenchmarkResult | None:
    try:
        return BenchmarkResult.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_finished(path: Path, result: BenchmarkResult) -> None:
    write_whole(path, result.model_dump_json())
