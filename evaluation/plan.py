"""Everything a run needs, fetched and checked, in a form that can travel to other processes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from evaluation.benchmarks.suites import Selection, Task
from evaluation.debias.self_debias import SelfDebias
from evaluation.errors import InputError
from evaluation.models.checkpoint import Checkpoint, fetch
from evaluation.models.kinds import check_language_model
from evaluation.models.placement import Placement
from evaluation.progress import Progress, silent
from evaluation.records import Kind


@dataclass(frozen=True)
class Plan:
    checkpoint: Checkpoint
    selection: Selection
    tasks: Sequence[Task]
    self_debias: SelfDebias | None = None
    placement: Placement = field(default_factory=Placement)
    fresh: bool = False
    saw_ecare: bool = False


def check_self_debias(checkpoint: Checkpoint) -> None:
    check_language_model("Self-Debias", checkpoint.id, checkpoint.kind)
    if checkpoint.manifest and checkpoint.manifest.prompts:
        raise InputError(f"{checkpoint.id} already applies Self-Debias; score it without that option.")


def make_plan(
    checkpoint: Checkpoint,
    selection: Selection,
    *,
    self_debias: bool = False,
    placement: Placement | None = None,
    fresh: bool = False,
    saw_ecare: bool = False,
    progress: Progress = silent,
) -> Plan:
    if self_debias:
        check_self_debias(checkpoint)
    tasks = selection.tasks(progress)  # first, since data is far smaller than weights
    debiaser = SelfDebias() if self_debias else None
    return Plan(fetch(checkpoint, progress), selection, tasks, debiaser, placement or Placement(), fresh, saw_ecare)


def slow_warning(kind: Kind, benchmarks: Collection[str]) -> str | None:
    if kind == "masked" and "wikitext-full" in benchmarks:
        return "wikitext-full masks each of some 270,000 tokens in turn, which takes hours on a CPU."
    return None
