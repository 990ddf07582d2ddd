"""Run a debiasing technique on a base model, and save the result as a model folder."""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

from evaluation.debias.attribute_words import WordList, load_words
from evaluation.debias.context import FeatureCache, FitContext
from evaluation.debias.recipe import Recipe
from evaluation.debias.technique import Fitted
from evaluation.errors import InputError
from evaluation.models.checkpoints import saving
from evaluation.models.checkpoints.checkpoint import Checkpoint, fetch
from evaluation.models.checkpoints.kinds import check_language_model
from evaluation.models.checkpoints.manifest import PROJECTION, Step, as_arguments, stated_output
from evaluation.models.local.projection import Projection
from evaluation.models.local.transformers_backend import TransformersBackend
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.run.distributed import ALONE, ProcessGroup

_OUTPUT_TYPES = {"weights": TransformersBackend, "projection": Projection, "prompts": list}


def apply_technique(
    base: Checkpoint,
    recipe: Recipe,
    out: Path,
    placement: Placement,
    progress: Progress,
    process_group: ProcessGroup = ALONE,
    feature_cache: FeatureCache | None = None,
) -> None:
    """Fit the recipe's technique, and write the new folder `out`. Fits that share a `feature_cache` reuse states."""
    technique = recipe.technique
    check_language_model(technique.name, base.id, base.kind)
    if process_group.size > 1 and not technique.distributed:
        raise InputError(f"{technique.name} runs in one process; start it without a launcher.")
    saving.check_start(base, out, needs_base=technique.produces != "weights")
    settings = recipe.settings(base.kind)
    words = load_words(str(recipe.category), recipe.words, recipe.decoding) if technique.needs_words else None
    if words and technique.needs_groups:
        words.check_groups()
    base = fetch(base, progress)
    with ExitStack() as until_saved:
        context = FitContext(
            base=base,
            recipe=recipe,
            settings=settings,
            words=words,
            step=_manifest_step(base, recipe, settings, words, out),
            placement=process_group.placed(placement) if technique.distributed else placement,
            progress=progress,
            process_group=process_group,
            feature_cache={} if feature_cache is None else feature_cache,
            until_saved=until_saved,
        )
        fitted = technique.fit(context)
        if not isinstance(fitted.output, _OUTPUT_TYPES[technique.produces]):
            returned = type(fitted.output).__name__
            raise TypeError(f"{technique.name} declares produces={technique.produces!r}, but returned a {returned}")
        if process_group.is_first:
            _save(context, fitted, out)


def _manifest_step(
    base: Checkpoint, recipe: Recipe, settings: dict[str, Any], words: WordList | None, out: Path
) -> Step:
    technique = recipe.technique
    inputs = {
        "category": recipe.common_category if technique.needs_category else None,
        "corpus": recipe.corpus.resolve().name if recipe.corpus and technique.needs_corpus else None,
        "words": recipe.words.name if recipe.words and words else None,
        "encoding": recipe.decoding.encoding,
    }
    stored = {}
    for setting in technique.settings:
        value = settings[setting.name]
        if value is not None and value is not False and not setting.variant:  # a variant shows in the method's name
            stored[setting.name] = value
    if words:
        stored["words"] = words.fingerprint
    method = technique.stored_name(settings)
    options = as_arguments(inputs | settings | {"out": out.name})
    return Step(
        method=method,
        produces=stated_output(method, technique.produces),
        base=saving.base_of(base, out),
        category=inputs["category"],
        settings=stored,
        arguments=["debias", technique.name, saving.reference(base), *options],
    )


def _save(context: FitContext, fitted: Fitted, out: Path) -> None:
    output = fitted.output

    def write_tensors(folder: Path) -> None:
        if isinstance(output, Projection):
            output.save(folder / PROJECTION)
        elif isinstance(output, TransformersBackend):
            saving.write_checkpoint(output.network.model, output.tokenizer, context.base, folder)

    step = saving.measured(context.step, context.corpus_fingerprint, fitted.checks)
    manifest = saving.extended(context.base, step, prompts=output if isinstance(output, list) else None)
    saving.save(out, manifest, write_tensors, context.words.as_file(step.category) if context.words else None)
