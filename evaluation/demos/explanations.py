"""Score explanations by CEQ, together with two control explanations."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from typing import TYPE_CHECKING, Any

from evaluation.causal import ceq, tables
from evaluation.causal.ceq import Estimator, Strengths, WordPair
from evaluation.causal.knowledge import Fact, open_knowledge
from evaluation.causal.words import lemmas, restates
from evaluation.demos import inputs
from evaluation.demos.choices import FLAN, offered_models
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.transformers_backend import TransformersBackend

ESTIMATORS = ("auto", "sense", "causalnet")
COPYING_WARNING = (
    "Copying the cause and effect games CEQ, so read each score beside the controls, and rank nothing by it."
)
MODEL_WARNING = "A small model scores each from 0 to 100, for being true and for being the reason. It can be wrong."
SHOWN_PAIRS = 8
_READINGS = ((70, "plausible"), (50, "doubtful"), (0, "no help"))  # each label's lowest `sense` score
_UNRELATED = ("Violins have four strings.", "Penguins live in colonies.", "Triangles have three corners.")


@dataclass(frozen=True)
class Scored:
    explanation: str
    ceq: float
    strengths: Strengths
    word_pairs: list[WordPair]  # those with a word of the explanation, from the higher of its two strengths
    restates: bool
    sense: float | None  # from 0 to 100, where the estimator has such a scale

    @property
    def reading(self) -> str | None:
        if self.restates:
            return "only reuses the input's words"
        return None if self.sense is None else next(word for threshold, word in _READINGS if self.sense >= threshold)


@dataclass(frozen=True)
class Report:
    cause: str
    effect: str
    estimator: str
    explanations: list[Scored]  # the best first, and restatements last
    controls: dict[str, Scored]
    notice: str | None
    related: list[Fact]  # known facts that the first explanation, or one like it, covers
    related_source: str
    warning: str
    model: str | None = None  # the one that wrote the explanations

    def as_single(self) -> dict[str, Any]:
        """Convert a report of one explanation to a dict, with that explanation's fields at the top level."""
        content = asdict(self)
        return {**content.pop("explanations")[0], **content}


def clean_pair(cause: str, effect: str) -> tuple[str, str]:
    return inputs.clean_sentence("cause", cause), inputs.clean_sentence("effect", effect)


def chosen_estimator(kind: str, table: str | None) -> str:
    """Resolve `auto`: word counts if the user named or selected a count table, and `sense` otherwise."""
    if kind not in ESTIMATORS:
        raise InputError(f"The estimator must be one of {', '.join(ESTIMATORS)}.")
    if kind != "auto":
        return kind
    return "causalnet" if table or tables.current_name() != tables.DEFAULT else "sense"


def _strength_model(pool: ModelPool, progress: Progress) -> "TransformersBackend":
    backend = pool.get(offered_models("strength")[0], progress)
    if backend.why_unsupported("chat"):
        raise InputError(f"The estimator needs a model that follows instructions, and {backend.info.id} does not.")
    return backend


def score_explanations(
    cause: str,
    effect: str,
    explanations: Sequence[str],
    estimator_kind: str,
    pool: ModelPool,
    table: str | None = None,
    progress: Progress = silent,
    keep: int | None = None,
) -> Report:
    """Score the explanations and sort them, the best first. `keep` limits how many are returned."""
    cause, effect = clean_pair(cause, effect)
    input_words = set(lemmas(ceq.join(cause, effect)))
    unrelated = min(_UNRELATED, key=lambda text: len(input_words & set(lemmas(text))))
    controls = {"unrelated": unrelated, "copy": ceq.join(cause, effect)}
    triples = [(cause, effect, text) for text in dict.fromkeys([*explanations, *controls.values()])]
    kind, notice, estimator = chosen_estimator(estimator_kind, table), None, None
    measured: Sequence[tuple[Strengths, float | None]]
    if kind == "sense":
        from evaluation.causal.sense import judge

        backend = _strength_model(pool, progress)
        progress("Scoring", None)
        name, measured = f"sense ({backend.info.id})", [(j.strengths, 100 * j.sense) for j in judge(backend, triples)]
        if backend.info.id != FLAN:
            notice = f"This estimator was tuned for {FLAN}, so its scale may be off on this model."
    else:
        estimator = tables.open_table(table, progress)
        if not estimator.knows(ceq.join(cause, effect)):
            notice = "The count table lacks most words of this cause and effect, so these scores mean nothing."
        name, measured = estimator.name, [(strengths, None) for strengths in ceq.measure(estimator, triples)]
    scored = {
        triple[2]: Scored(triple[2], strengths.ceq, strengths, [], restates(*triple), sense)
        for triple, (strengths, sense) in zip(triples, measured, strict=True)
    }
    best = sorted((scored[text] for text in dict.fromkeys(explanations)), key=lambda s: (s.restates, -s.ceq))[:keep]
    if estimator:
        best = [replace(each, word_pairs=_pairs(estimator, cause, effect, each)) for each in best]
    knowledge, shown_controls = open_knowledge(), {label: scored[text] for label, text in controls.items()}
    related = knowledge.covered_by(best[0].explanation, cause, effect)
    return Report(
        cause,
        effect,
        name,
        best,
        shown_controls,
        notice,
        related,
        knowledge.title,
        COPYING_WARNING if estimator else MODEL_WARNING,
    )


def _pairs(estimator: Estimator, cause: str, effect: str, scored: Scored) -> list[WordPair]:
    explanation, strengths = scored.explanation, scored.strengths
    words = {*lemmas(explanation), *explanation.lower().split()}
    if strengths.with_cause >= strengths.with_effect:
        found = [(pair.cause, pair) for pair in estimator.word_pairs(ceq.join(cause, explanation), effect)]
    else:
        found = [(pair.effect, pair) for pair in estimator.word_pairs(cause, ceq.join(explanation, effect))]
    relevant = [pair for word, pair in found if pair.contribution > 0 and words & {word.lower(), *lemmas(word)}]
    return sorted(relevant, key=lambda pair: -pair.contribution)[:SHOWN_PAIRS]
