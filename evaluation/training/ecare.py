"""Fine-tune a model on e-CARE: to choose, to explain, or both (Du et al. 2022)."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import save_file
from torch import nn

from evaluation.causal.explaining import QUESTION, explanation_prompt
from evaluation.data.ecare import ECARE_TRAIN, ECARE_TRAIN_QUESTIONS, CausalFact, CausalQuestion
from evaluation.data.items import Example
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.transfer import as_example
from evaluation.errors import InputError
from evaluation.files import digest
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch
from evaluation.models.checkpoints.manifest import CHOICE_HEAD, EcareTraining, Manifest, Step, as_arguments
from evaluation.models.formats import Formats
from evaluation.models.local.build import load_backend
from evaluation.models.local.network import Network
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.models.requests import Unscorable
from evaluation.models.token_requests import DecodedTokens, NextTokens
from evaluation.progress import Progress
from evaluation.run.distributed import ALONE, ProcessGroup
from evaluation.training.classifier import Classifier, with_head
from evaluation.training.ecare_data import Split, load_split
from evaluation.training.loop import STEPS_SORTED_TOGETHER, Losses, Part, Schedule, resumable, train
from evaluation.training.options import WARMUP
from evaluation.training.token_loss import Lesson, TokenLoss

PAIR = "Cause: {cause}\nEffect: {effect}\n"  # for a tokenizer that has no separator of its own
CHOICE_WEIGHT = 0.9  # of the multi-task loss, as in the paper
_KINDS = {
    "ecare-choice": ("masked", "causal", "encoder", "classifier"),
    "ecare-explain": ("causal", "seq2seq"),
    "ecare-multitask": ("causal",),
}


@dataclass(frozen=True)
class _Job:
    trained: nn.Module
    examples: Sequence[Any]
    length: Callable[[Any], int]
    losses: Losses[Any]
    validate: Callable[[], float] | None
    write: Callable[[Path], object]


def train_on_ecare(
    task: EcareTraining,
    base: Checkpoint,
    own_items: ItemSource | None,
    chosen: dict[str, Any],
    out: Path,
    placement: Placement,
    progress: Progress,
    process_group: ProcessGroup = ALONE,
) -> Manifest:
    saving.check_start(base, out)
    _check_kind(task, base.id, base.kind)
    limit, nothing = chosen.get("limit"), Split([], [])  # type: ignore[var-annotated]
    questions = nothing if task == "ecare-explain" else load_split(ECARE_TRAIN_QUESTIONS, own_items, limit, progress)
    facts = nothing if task == "ecare-choice" else load_split(ECARE_TRAIN, own_items, limit, progress)
    base = fetch(base, progress)
    progress(f"Loading {base.id}", None)
    backend = load_backend(base, process_group.placed(placement), fast=False)
    _check_kind(task, base.id, backend.info.kind)
    backend.tokenizer.formats = formats = Formats(
        pair=PAIR if questions.train and (task == "ecare-multitask" or not backend.tokenizer.suffix) else None,
        explain=QUESTION if facts.train else None,
    )
    if task == "ecare-choice":
        job = _choosing(base, backend, questions, chosen)
    else:
        job = _explaining(base, backend, facts)
        job = _with_choice_head(job, backend, questions, chosen) if task == "ecare-multitask" else job
    options = chosen | {
        "items": own_items and own_items.name,
        "encoding": own_items and own_items.encoding,
        "out": out.name,
    }
    arguments = ["train", task, saving.reference(base), *as_arguments(options)]
    step = Step(method=task, base=saving.base_of(base, out), settings=chosen, arguments=arguments)
    data = digest(questions.fingerprint, facts.fingerprint)
    schedule = Schedule.of_epochs(len(job.examples), chosen, WARMUP)
    with resumable(
        task, backend.info.weights, chosen, data, STEPS_SORTED_TOGETHER, process_group=process_group
    ) as folder:
        state = folder / "state.pt"
        history = train(
            job.trained,
            job.examples,
            job.losses,
            schedule,
            state,
            progress,
            job.validate,
            process_group=process_group,
            length=job.length,
        )
        checks = history.checks | {"examples": len(job.examples), "steps": schedule.steps}
        if job.validate and process_group.is_first:
            name = "held-out loss" if task == "ecare-explain" else "held-out accuracy"
            checks |= {"chosen step": history.best_step, name: round(abs(history.best_score), 3)}
        manifest = saving.extended(base, saving.measured(step, data, checks), formats=formats)
        if process_group.is_first:
            saving.save(out, manifest, job.write)
    return manifest


def _check_kind(task: str, name: str, kind: str) -> None:
    if kind not in _KINDS[task]:
        raise InputError(f"{task} needs a {' or '.join(_KINDS[task])} model, and {name} is {kind}.")


def _examples(backend: TransformersBackend, questions: Sequence[CausalQuestion]) -> list[Example]:
    for question in questions:
        with _naming(question.index):
            for choice in (0, 1):
                backend.prepare(backend.tokenizer.pair(*question.pair(choice)))
    return [as_example(question) for question in questions]


def _lessons(backend: TransformersBackend, facts: Sequence[CausalFact]) -> list[Lesson]:
    """Tokenised as the benchmark does, with the end token after the explanation."""
    tokenizer, lessons = backend.tokenizer, []
    end = () if tokenizer.end is None else (tokenizer.end,)
    for fact in facts:
        with _naming(fact.index):
            request = tokenizer.continuation(
                explanation_prompt(fact.cause, fact.effect, tokenizer.formats), fact.explanation
            )
            assert isinstance(request, NextTokens | DecodedTokens)
            backend.prepare(request := replace(request, target=request.target + end))
        if isinstance(request, NextTokens):
            lessons.append(Lesson.continuing(request.lead + request.context, request.target))
        else:
            lessons.append(Lesson.continuing(backend.decoder_start, request.target, request.tokens))
    return lessons


@contextmanager
def _naming(index: str) -> Iterator[None]:
    try:
        yield
    except Unscorable as reason:
        raise InputError(f"The training item {index} cannot be used. {reason}") from None


def _choosing(
    base: Checkpoint, backend: TransformersBackend, questions: Split[CausalQuestion], chosen: dict[str, Any]
) -> _Job:
    tokenizer, model = backend.tokenizer, with_head(base, backend, 1, chosen["seed"])
    classifier = Classifier(Network(model, "classifier"), lambda t: tokenizer.pair(*t), chosen["loss"])
    held_out = _examples(backend, questions.held_out)
    validate = partial(classifier.accuracy, held_out) if held_out else None
    write = partial(saving.write_checkpoint, model, tokenizer, base)
    return _Job(model, _examples(backend, questions.train), classifier.length, classifier.parts, validate, write)


def _explaining(base: Checkpoint, backend: TransformersBackend, facts: Split[CausalFact]) -> _Job:
    model, held_out = backend.network.model, _lessons(backend, facts.held_out)
    loss = TokenLoss(model, backend.tokenizer)
    validate = (lambda: -math.fsum(float(part()) for part in loss.parts(held_out))) if held_out else None
    write = partial(saving.write_checkpoint, model, backend.tokenizer, base)
    lessons = _lessons(backend, facts.train)
    return _Job(model, lessons, Lesson.length, lambda batch, _: loss.parts(batch), validate, write)


def _weighted(weight: float, parts: Iterable[Part]) -> Iterator[Part]:
    return (partial(lambda whole: weight * whole(), part) for part in parts)


def _with_choice_head(
    explaining: _Job, backend: TransformersBackend, questions: Split[CausalQuestion], chosen: dict[str, Any]
) -> _Job:
    network, tokenizer = backend.network, backend.tokenizer
    head = nn.Parameter(torch.zeros(network.states([((5,), 0)])[0].shape[1], device=network.device))
    classifier = Classifier(network, lambda texts: tokenizer.pair(*texts), chosen["loss"], head)
    held_out = _examples(backend, questions.held_out)
    # Both in order of length, so that a step that is even in one task is so in the other.
    examples = sorted(_examples(backend, questions.train), key=classifier.length)
    lessons = sorted(explaining.examples, key=Lesson.length)

    def losses(batch: list[tuple[Example, Lesson]], rng: np.random.Generator) -> Iterator[Part]:
        yield from _weighted(CHOICE_WEIGHT, classifier.parts([example for example, _ in batch]))
        yield from _weighted(1 - CHOICE_WEIGHT, explaining.losses([lesson for _, lesson in batch], rng))

    def write(folder: Path) -> None:
        explaining.write(folder)
        save_file({"weight": head.detach().cpu()}, folder / CHOICE_HEAD)

    count = max(len(examples), len(lessons))
    both = [(examples[n * len(examples) // count], lessons[n * len(lessons) // count]) for n in range(count)]
    trained = nn.ModuleList([network.model, nn.ParameterList([head])])
    validate = partial(classifier.accuracy, held_out) if held_out else None
    return _Job(trained, both, lambda pair: pair[1].length(), losses, validate, write)
