"""Everything a run needs, fetched and checked, in a form that can travel to other processes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from evaluation.benchmarks.suites import Selection, Task
from evaluation.debias.self_debias import SelfDebias, check_kind
from evaluation.models.checkpoint import Checkpoint, fetch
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


def make_plan(
    checkpoint: Checkpoint,
    selection: Selection,
    *,
    self_debias: bool = False,
    placement: Placement | None = None,
    fresh: bool = False,
    progress: Progress = silent,
) -> Plan:
    if self_debias:
        check_kind(checkpoint.id, checkpoint.kind)
    tasks = selection.tasks(progress)  # first, since data is far smaller than weights
    debiaser = SelfDebias() if self_debias else None
    return Plan(
        fetch(checkpoint, progress),
        selection,
        tasks,
        debiaser,
        placement or Placement(),
        fresh,
    )


def slow_warning(kind: Kind, benchmarks: Collection[str]) -> str | None:
    if kind == "masked" and "wikitext-full" in benchmarks:
        return "wikitext-full masks each of some 270,000 tokens in turn, which takes hours on a CPU."
    return None
