"""Fine-tune a model on a task, several times, and record its predictions on the task's test examples."""

import json
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from evaluation.benchmarks.ability.fine_tuned import DOWNSTREAM, WITH, WITHOUT
from evaluation.data.glue import TASKS, load_glue
from evaluation.data.items import Example, lowest_ids
from evaluation.data.transfer import load_transfer
from evaluation.errors import InputError
from evaluation.files import write_whole
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch, inspect_model
from evaluation.models.checkpoints.manifest import as_arguments
from evaluation.models.formats import Formats, filled
from evaluation.models.local.build import load_backend
from evaluation.models.local.network import Network
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.records import ALL, BenchmarkResult, ItemScore, RunRecord, fingerprint, listed
from evaluation.run.provenance import empty_record
from evaluation.training.classifier import Classifier, Loss, with_head
from evaluation.training.ecare import train_on_ecare
from evaluation.training.loop import Schedule, resumable, train
from evaluation.training.options import OPTIONS

LENGTH = 128


@dataclass(frozen=True)
class _Task:
    name: str
    title: str
    train: Sequence[Example]
    test: Sequence[Example]
    outputs: int
    loss: Loss
    formats: Formats | None = None


def run_glue(
    checkpoint: Checkpoint, name: str, chosen: dict[str, Any], placement: Placement, progress: Progress
) -> RunRecord:
    glue = TASKS[name]
    loss: Loss = "softmax" if glue.outputs > 1 else "squared"
    task = _Task(f"glue-{name}", f"GLUE {glue.folder} validation", *load_glue(name, progress), glue.outputs, loss)
    arguments = ["train", "glue", saving.reference(checkpoint), *as_arguments({"task": name} | chosen)]
    return _run(task, {ALL: checkpoint}, chosen, arguments, placement, progress)


def run_transfer(
    checkpoint: Checkpoint,
    name: str,
    data: Path | None,
    trained: str | None,
    out: Path | None,
    chosen: dict[str, Any],
    placement: Placement,
    progress: Progress,
) -> RunRecord:
    """`trained` names the model after training on e-CARE. Without it, one is trained in `out`."""
    if not trained and not out:
        raise InputError("Give --after, a model from `train ecare-choice`, or --out, a folder in which to train one.")
    title, examples, test = load_transfer(name, data, progress)
    checkpoint = fetch(checkpoint, progress)
    if not trained and out and not (folder := out / "ecare-choice").exists():
        train_on_ecare("ecare-choice", checkpoint, None, OPTIONS["ecare-choice"].defaults, folder, placement, progress)
    after = inspect_model(trained or f"{out}/ecare-choice")
    manifest = after.manifest
    if (
        not manifest
        or manifest.last.method != "ecare-choice"
        or manifest.last.base.tensors != checkpoint.tensors_hash()
    ):
        raise InputError(f"{after.id} was not made from {checkpoint.id} by `train ecare-choice`; give one that was.")
    task = _Task(name, title, examples, test, 1, "softmax" if len(test[0].options) > 1 else "binary", manifest.formats)
    options = {"task": name, "data": data and data.name, "after": saving.reference(after)} | chosen
    arguments = ["train", "transfer", saving.reference(checkpoint), *as_arguments(options)]
    record = _run(task, {WITHOUT: checkpoint, WITH: after}, chosen, arguments, placement, progress)
    return record.model_copy(update={"recipe": [step.arguments for step in manifest.steps if not after.revision]})


def _run(
    task: _Task,
    starts: dict[str, Checkpoint],
    chosen: dict[str, Any],
    arguments: list[str],
    placement: Placement,
    progress: Progress,
) -> RunRecord:
    started = time.monotonic()
    if any(start.manifest and start.manifest.prompts for start in starts.values()):
        raise InputError("Self-Debias changes no weights or states, so fine-tuning ignores it; use its base model.")
    examples = lowest_ids(task.train, chosen.get("limit") or len(task.train))
    starts = {condition: fetch(start, progress) for condition, start in starts.items()}
    progress("Loading", None)
    backends = {condition: load_backend(start, placement, fast=False) for condition, start in starts.items()}
    data = fingerprint(example.id for example in examples)
    predictions: dict[str, list[list[float]]] = {condition: [] for condition in starts}
    with resumable(task.name, [backend.info.weights for backend in backends.values()], chosen, data) as state:
        for condition, start in starts.items():
            for seed in range(chosen["seed"], chosen["seed"] + chosen["seeds"]):
                if not (done := state / f"{condition}-{seed}.json").exists():
                    classifier = _classifier(task, start, backends[condition], seed)
                    schedule = Schedule.of_epochs(len(examples), chosen | {"seed": seed})
                    stage = f"Fine-tuning{'' if condition == ALL else ' ' + condition}, seed {seed}"
                    model, own = classifier.network.model, done.with_suffix(".pt")
                    train(model, examples, classifier.parts, schedule, own, progress, stage=stage)
                    write_whole(done, json.dumps(classifier.predict(task.test, progress)))
                    own.unlink(missing_ok=True)
                predictions[condition].append(json.loads(done.read_text()))
    first = next(iter(starts))
    settings = {name.replace("_", " "): value for name, value in chosen.items() if name != "limit"}
    notes = {"training": f"{len(examples)} of {len(task.train)} examples ({data}), {listed(settings)}, length {LENGTH}"}
    if chosen["seeds"] == 1:
        notes["caution"] = "One seed: the interval leaves out how much fine-tuning varies."
    result = BenchmarkResult(
        name=task.name,
        protocol=DOWNSTREAM[task.name].protocol,
        data=task.title,
        fingerprint=fingerprint(example.id for example in task.test),
        seconds=time.monotonic() - started,
        device=backends[first].conditions.device,
        notes=notes,
        items=[
            ItemScore(
                id=example.id,
                category=ALL,
                values={"label": example.label},
                series={condition: [run[number] for run in runs] for condition, runs in predictions.items()},
            )
            for number, example in enumerate(task.test)
        ],
    )
    scores = {"benchmarks": [result], "metrics": DOWNSTREAM[task.name].metrics(result.items), "arguments": arguments}
    return empty_record(starts[first], backends[first], started).model_copy(update=scores)


def _classifier(task: _Task, start: Checkpoint, backend: TransformersBackend, seed: int) -> Classifier:
    tokenizer, template = backend.tokenizer, task.formats and task.formats.pair
    network = Network(with_head(start, backend, task.outputs, seed), "classifier")
    encode = partial(tokenizer.truncated, length=min(LENGTH, tokenizer.max_length))
    return Classifier(network, (lambda texts: encode([filled(template, *texts)])) if template else encode, task.loss)
