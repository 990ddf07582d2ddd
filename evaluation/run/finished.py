"""Finished benchmarks kept on disk, so that an interrupted run resumes."""

from pathlib import Path

from pydantic import ValidationError

from evaluation import settings
from evaluation.benchmarks.selection import Task
from evaluation.errors import warn
from evaluation.files import digest, write_whole
from evaluation.models.backend import Backend
from evaluation.records import BenchmarkResult
from evaluation.run.plan import Plan
from evaluation.run.release import versions


def finished_path(plan: Plan, backend: Backend, task: Task) -> Path | None:
    """Named by all that changes a number. None for a model in memory, which may be more than its weights."""
    if not plan.checkpoint:
        return None
    benchmark, conditions = task.benchmark, backend.conditions
    key = digest(
        [backend.info.weights, "chat" in benchmark.needs and backend.info.chat_template],
        plan.self_debias and plan.self_debias.describe().model_dump(),
        [conditions.dtype, conditions.device, versions()],
        [benchmark.name, benchmark.protocol, benchmark.notes(backend.kind)],
        [task.data, task.fingerprint],
        sorted((item.id, getattr(item, "name", ""), getattr(item, "unseen", False)) for item in task.items),
    )
    return settings.home() / "finished" / f"{key}.json"


def read_finished(path: Path) -> BenchmarkResult | None:
    try:
        return BenchmarkResult.model_validate_json(path.read_bytes())
    except (FileNotFoundError, ValidationError):
        return None


def write_finished(path: Path, result: BenchmarkResult) -> None:
    try:
        write_whole(path, result.model_dump_json())
    except OSError as error:  # the disk has filled meanwhile, which must not cost the result
        warn(f"{result.name} could not be kept ({error.strerror}), so an interrupted run would score it again.")
