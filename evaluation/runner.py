"""Run a plan: shard the work over accelerate's processes, gather it, and write the run record."""

import os
import platform
import time
from collections.abc import Sequence
from datetime import UTC, datetime
from importlib.metadata import version

import torch
from accelerate import PartialState
from accelerate.utils import gather_object

from evaluation import sharding, stats
from evaluation.benchmarks.suites import Task
from evaluation.data.items import Item
from evaluation.debias.self_debias import check_kind
from evaluation.errors import FairWhyError
from evaluation.finished import finished_path, read_finished, write_finished
from evaluation.models.checkpoint import fetch
from evaluation.models.loading import has_accelerator, load_scorer
from evaluation.models.requests import Answer, Request, Unscorable
from evaluation.models.scorer import Scorer
from evaluation.plan import Plan
from evaluation.progress import Progress, silent
from evaluation.records import BenchmarkResult, ModelRef, RunRecord, SkippedItem

_LIBRARIES = (
    "fairwhy",
    "torch",
    "transformers",
    "tokenizers",
    "accelerate",
    "evaluate",
    "sacrebleu",
    "simplemma",
)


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
        check_kind(checkpoint.id, scorer.info.kind)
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
            results.append(result)
            metrics += task.benchmark.metrics(result.items)
        progress(stage, 1)
    if not state.is_main_process:
        return None
    base = checkpoint.base or (checkpoint if plan.self_debias else None)
    return RunRecord(
        model=scorer.info,
        base_model=ModelRef(id=base.id, revision=base.revision) if base else None,
        debiaser=plan.self_debias.describe() if plan.self_debias else None,
        suite=plan.selection.recorded_suite,
        arguments=plan.selection.arguments,
        created=datetime.now(UTC),
        dtype=plan.placement.dtype,
        device=_device_name(scorer),
        processes=state.num_processes,
        seed=stats.SEED,
        seconds=time.monotonic() - started,
        versions={"python": platform.python_version(), **{name: version(name) for name in _LIBRARIES}},
        metrics=metrics,
        benchmarks=results,
    )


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
        device=_device_name(scorer),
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


def _device_name(scorer: Scorer) -> str:
    places = sorted({str(place) for place in getattr(scorer.network.model, "hf_device_map", {}).values()})
    device = scorer.network.device
    if len(places) > 1 or "disk" in places:
        return f"device map ({', '.join(places)})"
    return f"cuda ({torch.cuda.get_device_name(device)})" if device.type == "cuda" else device.type
