"""Everything a run needs, fetched and checked, in a form that can travel to other processes."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING

from evaluation import settings
from evaluation.benchmarks.selection import Selection, Task
from evaluation.errors import InputError
from evaluation.files import check_writable
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.endpoint.address import Endpoint
from evaluation.models.placement import Placement
from evaluation.models.self_debias import SelfDebias
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.in_memory import InMemoryModel

    Model = Checkpoint | InMemoryModel | Endpoint


@dataclass(frozen=True)
class Plan:
    model: "Model"
    suite: str
    arguments: list[str]
    tasks: Sequence[Task]
    self_debias: SelfDebias | None = None
    placement: Placement = field(default_factory=Placement)
    fresh: bool = False
    saw_ecare: bool = False
    remarks: Sequence[str] = ()  # on how the user's own file was read

    @property
    def checkpoint(self) -> Checkpoint | None:
        return self.model if isinstance(self.model, Checkpoint) else None

    def fetched(self, progress: Progress) -> "Plan":
        return replace(self, model=fetch(self.checkpoint, progress)) if self.checkpoint else self


def check_self_debias(model: "Model") -> None:
    if isinstance(model, Endpoint):
        raise InputError("Self-Debias needs the whole distribution of each token, which a server does not give.")
    check_language_model("Self-Debias", model.id, model.kind)
    if isinstance(model, Checkpoint) and model.manifest and model.manifest.prompts:
        raise InputError(f"{model.id} already applies Self-Debias; score it without that option.")


def check_home() -> None:
    check_writable(settings.home() / "finished" / "benchmarks", "set FAIRWHY_HOME to a writable folder")


def make_plan(
    model: "Model",
    selection: Selection,
    *,
    self_debias: bool = False,
    placement: Placement | None = None,
    fresh: bool = False,
    saw_ecare: bool = False,
    progress: Progress = silent,
) -> Plan:
    if self_debias:
        check_self_debias(model)
    if isinstance(model, Checkpoint | Endpoint):  # nothing is kept of a model in memory
        check_home()
    tasks = selection.tasks(progress)  # first, since data is far smaller than weights
    debiaser = SelfDebias() if self_debias else None
    plan = Plan(
        model,
        selection.recorded_suite,
        selection.arguments,
        tasks,
        debiaser,
        placement or Placement(),
        fresh,
        saw_ecare,
        tuple(selection.own.remarks) if selection.own else (),
    )
    return plan.fetched(progress)
