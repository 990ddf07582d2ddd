"""Candidate explanations, and any explanation's CEQ beside its controls."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

from evaluation.causal import ceq, tables
from evaluation.causal.ceq import Estimator, Strengths, WordPair
from evaluation.causal.explaining import MAX_NEW_TOKENS, explanation_prompt
from evaluation.causal.knowledge import Fact, open_knowledge
from evaluation.causal.words import lemmas
from evaluation.demos import inputs
from evaluation.demos.choices import offered_models
from evaluation.demos.pool import ModelPool
from evaluation.errors import InputError
from evaluation.progress import Progress, silent

if TYPE_CHECKING:
    from evaluation.models.local.scorer import Scorer

ESTIMATORS = ("auto", "causalnet", "lm")
WARNING = "Copying the cause and effect games CEQ, so read each score beside the controls, and rank nothing by it."
NO_TABLE = "There is no count table here, so a language model estimates the strengths."
SHOWN_PAIRS = 8
TEMPERATURE = 0.7
_UNRELATED = ("Violins have four strings.", "Penguins live in colonies.", "Triangles have three corners.")


@dataclass(frozen=True)
class Scored:
    explanation: str
    ceq: float
    strengths: Strengths
    word_pairs: list[WordPair]  # those with a word of the explanation, on the side that gave the maximum


@dataclass(frozen=True)
class Report:
    cause: str
    effect: str
    estimator: str
    explanations: list[Scored]
    controls: dict[str, Scored]
    notice: str | None
    related: list[Fact]  # known facts that the first explanation, or one like it, covers
    related_source: str
    warning: str = WARNING

    def as_single(self) -> dict[str, Any]:
        """As JSON, with the one explanation's fields at the top."""
        content = asdict(self)
        return {**content.pop("explanations")[0], **content}


def _estimator(kind: str, pool: ModelPool, table: str | None, progress: Progress) -> tuple[Estimator, str | None]:
    """The estimator, and a notice if it stands in for a missing table."""
    if kind not in ESTIMATORS:
        raise InputError(f"The estimator must be one of {', '.join(ESTIMATORS)}.")
    if kind == "causalnet" or (kind == "auto" and (table or tables.has_table())):
        return tables.open_table(table, progress), None
    from evaluation.causal.lm_strength import LanguageModelStrength

    scorer = pool.get(offered_models("strength")[0], progress)
    if scorer.info.kind != "causal":
        raise InputError(f"The lm estimator needs a causal model, and {scorer.info.id} is {scorer.info.kind}.")
    return LanguageModelStrength(scorer), NO_TABLE if kind == "auto" else None


def clean_pair(cause: str, effect: str) -> tuple[str, str]:
    return inputs.clean_sentence("cause", cause), inputs.clean_sentence("effect", effect)


def write_candidates(scorer: "Scorer", cause: str, effect: str, count: int = 4, seed: int = 0) -> list[str]:
    """Up to `count` distinct explanations: the benchmark's greedy one, then samples."""
    from evaluation.models.local.sampling import Sampler

    if scorer.info.kind not in ("causal", "seq2seq"):
        raise InputError(f"{scorer.info.id} cannot write text; choose a causal or sequence-to-sequence model.")
    count = inputs.whole_number("number of candidates", count, 1, inputs.MAX_CANDIDATES)
    sampler = Sampler(inputs.whole_number("seed", seed, 0, inputs.MAX_SEED), shared=False, temperature=TEMPERATURE)
    request = scorer.codec.sentence(
        explanation_prompt(*clean_pair(cause, effect), scorer.codec.formats), MAX_NEW_TOKENS
    )
    scorer.prepare(request)
    written = scorer.write([request]) + (scorer.write([request] * (count + 1), sampler) if count > 1 else [])
    if not (candidates := [text for text in dict.fromkeys(written) if text][:count]):
        raise InputError(f"{scorer.info.id} wrote nothing for this pair; try another seed or model.")
    return candidates


def score_explanations(
    cause: str,
    effect: str,
    explanations: Sequence[str],
    estimator_kind: str,
    pool: ModelPool,
    table: str | None = None,
    progress: Progress = silent,
) -> Report:
    cause, effect = clean_pair(cause, effect)
    estimator, notice = _estimator(estimator_kind, pool, table, progress)
    own_words = set(lemmas(ceq.join(cause, effect)))
    unrelated = min(_UNRELATED, key=lambda text: len(own_words & set(lemmas(text))))
    controls = {"unrelated": unrelated, "copy": ceq.join(cause, effect)}
    texts = [*explanations, *controls.values()]
    measured = dict(zip(texts, ceq.measure(estimator, [(cause, effect, text) for text in texts]), strict=True))
    knowledge = open_knowledge()
    return Report(
        cause,
        effect,
        estimator.name,
        [
            Scored(text, measured[text].ceq, measured[text], _pairs(estimator, cause, effect, text, measured[text]))
            for text in explanations
        ],
        {name: Scored(text, measured[text].ceq, measured[text], []) for name, text in controls.items()},
        notice,
        knowledge.covered_by(explanations[0], cause, effect),
        knowledge.title,
    )


def _pairs(estimator: Estimator, cause: str, effect: str, explanation: str, strengths: Strengths) -> list[WordPair]:
    words = {*lemmas(explanation), *explanation.lower().split()}
    if strengths.with_cause >= strengths.with_effect:
        found = [(pair.cause, pair) for pair in estimator.word_pairs(ceq.join(cause, explanation), effect)]
    else:
        found = [(pair.effect, pair) for pair in estimator.word_pairs(cause, ceq.join(explanation, effect))]
    own = [pair for word, pair in found if pair.contribution > 0 and words & {word.lower(), *lemmas(word)}]
    return sorted(own, key=lambda pair: -pair.contribution)[:SHOWN_PAIRS]
