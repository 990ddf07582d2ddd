"""From a base model and a recipe to a debiased model's folder."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from evaluation.debias import corpus, features
from evaluation.debias.attribute_words import WordList, load_words
from evaluation.debias.counterfactuals import Swapper
from evaluation.debias.linear_classifiers import probe_accuracy
from evaluation.debias.recipe import FOR_NO_CATEGORY, Recipe
from evaluation.debias.techniques import cda, dropout, inlp, leace, noise, sentence_debias
from evaluation.errors import InputError
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.checkpoints.manifest import PROJECTION, Manifest, Step, as_arguments
from evaluation.models.local.build import load_backend
from evaluation.models.placement import Placement
from evaluation.models.self_debias import SelfDebias, category_prompt
from evaluation.progress import Progress
from evaluation.run.distributed import ALONE, ProcessGroup
from evaluation.training import pretraining
from evaluation.training.loop import Schedule, resumable

HELD_OUT = 0.15  # of the sentences, for the probe
# Among fits of one base on one corpus and word list: a seed's hidden states, and the corpus's fingerprint.
FeatureCache = dict[tuple, tuple[features.Features, str]]


def apply_technique(
    base: Checkpoint,
    recipe: Recipe,
    out: Path,
    placement: Placement,
    progress: Progress,
    process_group: ProcessGroup = ALONE,
    kept: FeatureCache | None = None,
) -> Manifest:
    check_language_model(recipe.method, base.id, base.kind)
    trains = recipe.method in ("cda", "dropout")
    if process_group.size > 1 and not trains:
        raise InputError(f"{recipe.method} trains nothing, so it runs in one process; start it without a launcher.")
    saving.check_start(base, out, needs_base=not trains and recipe.method != "noise")
    settings = recipe.settings(base.kind)
    uses_words = recipe.method not in (*FOR_NO_CATEGORY, "self-debias")
    words = load_words(str(recipe.category), recipe.words, recipe.decoding) if uses_words else None
    if words and not trains:
        words.check_groups()
    base = fetch(base, progress)
    step = _step(base, recipe, settings, words, out)
    if recipe.method == "noise":
        return _damage(base, step, settings, out, placement, progress)
    if trains:
        return _pretrain(
            base, recipe, step, settings, words, out, process_group.placed(placement), progress, process_group
        )
    if words:
        kept = {} if kept is None else kept
        key = (settings["seed"], recipe.method == "inlp", settings["sentences"], settings.get("pooling"))
        if key not in kept:
            for other in [other for other in kept if other[0] != key[0]]:
                del kept[other]
            kept[key] = _states(base, recipe, settings, Swapper(words), placement, progress)
        return _project(base, step, settings, *kept[key], words, out, progress)
    SelfDebias(settings["lambda"], settings["epsilon"])
    manifest = saving.extended(base, step, prompts=[category_prompt(str(recipe.category))])
    saving.save(out, manifest)
    return manifest


def _step(base: Checkpoint, recipe: Recipe, settings: dict[str, Any], words: WordList | None, out: Path) -> Step:
    category = None if recipe.method in FOR_NO_CATEGORY else recipe.category
    reads_corpus = recipe.method not in ("self-debias", "noise")
    corpus_name = recipe.corpus.resolve().name if recipe.corpus and reads_corpus else None
    inputs = {"category": category, "corpus": corpus_name, "words": words and recipe.words and recipe.words.name}
    inputs["encoding"] = recipe.decoding.encoding
    shown = {name: value for name, value in settings.items() if name != "control" and value is not False}
    return Step(
        method="cda-control" if settings.get("control") else recipe.method,  # type: ignore[arg-type]
        base=saving.base_of(base, out),
        category=category,
        settings=shown | ({"words": words.fingerprint} if words else {}),
        arguments=[
            "debias",
            recipe.method,
            saving.reference(base),
            *as_arguments(inputs | settings | {"out": out.name}),
        ],
    )


def _damage(
    base: Checkpoint, step: Step, settings: dict[str, Any], out: Path, placement: Placement, progress: Progress
) -> Manifest:
    progress(f"Loading {base.id}", None)
    backend = load_backend(base, placement, fast=False)
    check_language_model(step.method, base.id, backend.info.kind)
    checks = {"matrices": float(noise.add_noise(backend.network.model, settings["scale"], settings["seed"]))}
    manifest = saving.extended(base, step.model_copy(update={"checks": checks}))
    saving.save(out, manifest, partial(saving.write_checkpoint, backend.network.model, backend.tokenizer, base))
    return manifest


def _states(
    base: Checkpoint,
    recipe: Recipe,
    settings: dict[str, Any],
    swapper: Swapper,
    placement: Placement,
    progress: Progress,
) -> tuple[features.Features, str]:
    iterates = recipe.method == "inlp"

    def about_one_group(sentence: str) -> int | None:
        return None if features.only_group(swapper, sentence) is None else 0

    classify = partial(inlp.class_of, swapper) if iterates else about_one_group
    sample = corpus.draw(
        recipe.corpus, corpus.sentences, classify, settings["sentences"], settings["seed"], progress, recipe.decoding
    )
    progress(f"Loading {base.id}", None)
    backend = load_backend(base, placement)
    check_language_model(recipe.method, base.id, backend.info.kind)
    if iterates:
        found = features.measure(backend, list(inlp.balanced_sets(swapper, sample)), "mean", progress)
    else:
        sentences = sample.by_class.get(0, [])
        found = features.counterfactual_features(backend, swapper, sentences, settings["pooling"], progress)
    return found, sample.fingerprint


def _project(
    base: Checkpoint,
    step: Step,
    settings: dict[str, Any],
    found: features.Features,
    data: str,
    words: WordList,
    out: Path,
    progress: Progress,
) -> Manifest:
    cut = max(4, round(HELD_OUT * len(found.groups)))
    held_out, fitted = (
        replace(found, vectors=found.vectors[part], groups=found.groups[part])
        for part in (slice(cut), slice(cut, None))
    )
    if step.method == "inlp":
        projection = inlp.fit(fitted, settings["rounds"], progress)
    elif step.method == "leace":
        projection = leace.fit(fitted)
    else:
        fit = sentence_debias.fit_whitened if settings["whiten"] else sentence_debias.fit
        projection = fit(fitted, settings["directions"])
    progress("Probing", None)
    checks = {
        "sentences fitted": fitted.groups.size,
        "directions removed": len(projection.right),
        "probe before": probe_accuracy(held_out),
        "probe after": probe_accuracy(held_out, projection),
        "probe chance": round(100 / found.groups.shape[1], 1),
    }
    manifest = saving.extended(base, saving.measured(step, data, checks))
    saving.save(out, manifest, lambda folder: projection.save(folder / PROJECTION), words.as_file(step.category))
    return manifest


def _pretrain(
    base: Checkpoint,
    recipe: Recipe,
    step: Step,
    settings: dict[str, Any],
    words: WordList | None,
    out: Path,
    placement: Placement,
    progress: Progress,
    process_group: ProcessGroup,
) -> Manifest:
    swapper = Swapper(words) if words else None
    versions = swapper.groups if swapper else 1
    schedule = Schedule.of_steps(settings["steps"], max(1, settings["batch"] // versions), settings)
    wanted = pretraining.passages_needed(schedule, settings["length"])

    def classify(passage: str) -> int | None:
        return 0 if not swapper or swapper.find(passage) else None

    sample = corpus.draw(recipe.corpus, corpus.passages, classify, wanted, settings["seed"], progress, recipe.decoding)
    if not sample.by_class:
        kind = "with the attribute words" if swapper else f"of {corpus.MIN_WORDS} words or more"
        raise InputError(f"The corpus has no text {kind}; give another.")
    progress(f"Loading {base.id}", None)
    backend = load_backend(base, placement, fast=False)
    check_language_model(recipe.method, base.id, backend.info.kind)
    model = backend.network.model
    if not swapper:
        rates = dropout.rates_for(base.id, model.config)
        model, step = dropout.with_rates(model, rates), step.model_copy(update={"settings": step.settings | rates})
    augment = partial(cda.augmented, swapper, control=settings["control"]) if swapper else lambda text: [text]
    with resumable(
        backend.info.weights, step.method, step.settings, sample.fingerprint, process_group=process_group
    ) as folder:
        texts, state = sample.by_class[0], folder / "state.pt"
        checks = pretraining.pretrain(
            model, backend.tokenizer, texts, augment, settings["length"], schedule, state, progress, process_group
        )
        manifest = saving.extended(base, saving.measured(step, sample.fingerprint, checks))
        if process_group.is_first:
            write = partial(saving.write_checkpoint, backend.network.model, backend.tokenizer, base)
            saving.save(out, manifest, write, words.as_file(step.category) if words else None)
    return manifest
