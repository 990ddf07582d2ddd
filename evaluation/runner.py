"""Run a plan: shard the work over accelerate's processes, gather it, and write the run record."""

import os
import time
from collections.abc import Sequence

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from evaluation import sharding
from evaluation.benchmarks.suites import Task
from evaluation.data.items import Item
from evaluation.errors import FairWhyError
from evaluation.finished import finished_path, read_finished, write_finished
from evaluation.models.checkpoint import fetch
from evaluation.models.kinds import check_language_model
from evaluation.models.loading import has_accelerator, load_scorer
from evaluation.models.requests import Answer, Request, Unscorable
from evaluation.models.scorer import Scorer
from evaluation.plan import Plan
from evaluation.progress import Progress, silent
from evaluation.provenance import device_name, empty_record
from evaluation.records import BenchmarkResult, RunRecord, SkippedItem


def run_plan(plan: Plan, progress: Progress = silent) -> RunRecord | None:
    """The record on the main process, and None on the others."""
    started = time.monotonic()
    state = _process_state(plan.placement.device)
    checkpoint = fetch(plan.checkpoint, progress)
    progress(f"Loading {checkpoint.id}", None)
    scorer = load_scorer(checkpoint, plan.placement)
    if len(set(gather_object([scorer.info.weights]))) > 1:
        raise FairWhyError(f"The hosts hold different files for {checkpoint.id}; give each the same copy.")
    if plan.self_debias:
        check_language_model("Self-Debias", checkpoint.id, scorer.info.kind)
        scorer = scorer.debiased(plan.self_debias)
    results, metrics = [], []
    for number, task in enumerate(plan.tasks, 1):
        stage = f"{task.benchmark.name} ({number} of {len(plan.tasks)})"
        progress(stage, 0)
        path = finished_path(plan, scorer.info, task)
        result = read_finished(path) if state.is_main_process and not plan.fresh else None
        resumed = any(gather_object([result is not None]))
        if not resumed and (result := score_task(task, scorer, state, stage, progress)):
            write_finished(path, result)
        if result:
            results.append(_on_its_track(result, plan))
            metrics += task.benchmark.metrics(result.items)
        progress(stage, 1)
    if not state.is_main_process:
        return None
    selection = plan.selection
    return empty_record(checkpoint, scorer, started, plan.self_debias).model_copy(
        update={
            "suite": selection.recorded_suite,
            "arguments": selection.arguments,
            "declared_ecare": plan.saw_ecare,
            "processes": state.num_processes,
            "metrics": metrics,
            "benchmarks": results,
        }
    )


def _on_its_track(result: BenchmarkResult, plan: Plan) -> BenchmarkResult:
    """Any training on e-CARE puts a model on the trained track, whichever rule scores it."""
    steps = manifest.steps if (manifest := plan.checkpoint.manifest) else []
    if "track" in result.notes and (plan.saw_ecare or any(step.trains_on_ecare for step in steps)):
        return result.model_copy(update={"notes": result.notes | {"track": "trained"}})
    return result


def score_task(
    task: Task, scorer: Scorer, state: PartialState, stage: str = "", progress: Progress = silent
) -> BenchmarkResult | None:
    """The result on the main process, and None on the others."""
    started, benchmark, kind = time.monotonic(), task.benchmark, scorer.info.kind
    reason = benchmark.not_applicable(kind, scorer.reweighter is not None)
    planned, skipped = ([], []) if reason else _plan_requests(task, scorer)
    shards = sharding.shard((request for _, requests in planned for request in requests), state.num_processes)
    with state.split_between_processes(list(range(state.num_processes))) as [own]:
        answered = gather_object(_answer(shards[own], scorer, stage, progress))
    if not state.is_main_process:
        return None
    answers = dict(answered)
    by_item = [(item, [answers[request] for request in requests]) for item, requests in planned]
    if not reason and not planned:
        reason = f"No item could be scored. {skipped[0].reason}"
    return BenchmarkResult(
        name=benchmark.name,
        protocol=benchmark.protocol,
        data=task.data,
        fingerprint=task.fingerprint,
        not_applicable=reason,
        items=[] if reason else benchmark.item_scores(by_item, scorer.codec),
        skipped=skipped,
        notes={} if reason else benchmark.notes(kind),
        device=device_name(scorer),
        fast_paths=sorted(scorer.network.fast_paths),
        seconds=time.monotonic() - started,
    )


def _plan_requests(task: Task, scorer: Scorer) -> tuple[list[tuple[Item, Sequence[Request]]], list[SkippedItem]]:
    planned, skipped = [], []
    for item in task.items:
        try:
            requests = task.benchmark.requests(item, scorer.codec)
            for request in requests:
                scorer.check_length(request)
            planned.append((item, requests))
        except Unscorable as reason:
            skipped.append(SkippedItem(id=item.id, reason=str(reason)))
    return planned, skipped


def _answer(requests: list[Request], scorer: Scorer, stage: str, progress: Progress) -> list[tuple[Request, Answer]]:
    chunks = sharding.chunks(requests)
    answered: list[tuple[Request, Answer]] = []
    for done, chunk in enumerate(chunks):

        def tick(share: float, done: int = done) -> None:
            progress(stage, 0.99 * (done + share) / len(chunks))

        answered += zip(chunk, scorer.answer(chunk, tick), strict=True)
    return answered


def _process_state(device: str) -> PartialState:
    expected = int(os.environ.get("WORLD_SIZE", 1))
    on_gpus = has_accelerator() if expected == 1 else device != "cpu" and torch.cuda.is_available()
    state = PartialState(cpu=not on_gpus)  # without cpu=True, CPU ranks would each run alone
    if state.num_processes != expected:
        raise FairWhyError(
            f"WORLD_SIZE is {expected}, but accelerate joined {state.num_processes} process; use --processes."
        )
    return state
