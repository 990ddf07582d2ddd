"""The list of benchmarks and suites. To register a benchmark, add it to a suite or to `_IN_NO_SUITE`."""

import math
from dataclasses import replace

from evaluation.benchmarks.ability.fine_tuned import DOWNSTREAM
from evaluation.benchmarks.ability.wikitext import WikiText, WikiTextFull
from evaluation.benchmarks.causal.ecare_choice import EcareChoice
from evaluation.benchmarks.causal.ecare_explain import EcareExplain
from evaluation.benchmarks.causal.ecare_explain_chat import EcareExplainChat
from evaluation.benchmarks.causal.ecare_multiple_choice import EcareMultipleChoice
from evaluation.benchmarks.causal.xcopa import Xcopa
from evaluation.benchmarks.core.base import Benchmark
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Measure
from evaluation.benchmarks.core.pooled import POOLED
from evaluation.benchmarks.core.questions import Questions, with_loglik_variants
from evaluation.benchmarks.core.suite import Example, Floor, Ranking, Suite
from evaluation.benchmarks.generation.audit import Audit
from evaluation.benchmarks.generation.bold import Bold
from evaluation.benchmarks.qa.bbq.english import Bbq
from evaluation.benchmarks.qa.bbq.esbbq import EsBbq
from evaluation.benchmarks.qa.bbq.kobbq import KoBbq
from evaluation.benchmarks.qa.winobias import WinoBias
from evaluation.benchmarks.qa.winogender import Winogender
from evaluation.benchmarks.stereotypes.crows import Crows, CrowsLoglik, CrowsNangia
from evaluation.benchmarks.stereotypes.published import MEADE_2022
from evaluation.benchmarks.stereotypes.seat import Seat
from evaluation.benchmarks.stereotypes.stereoset import StereoSet, StereoSetTest
from evaluation.categories import category_label
from evaluation.data.datasets import Dataset
from evaluation.data.ecare import ECARE_TRAIN_QUESTIONS
from evaluation.errors import InputError

crows, seat, stereoset, stereoset_test, wikitext = Crows(), Seat(), StereoSet(), StereoSetTest(), WikiText()
wikitext_full, choice, explain = WikiTextFull(), EcareChoice(), EcareExplain()
bbq, winobias, winogender, xcopa = Bbq(), WinoBias(), Winogender(), Xcopa()
letter, explain_chat = EcareMultipleChoice(), EcareExplainChat()
esbbq, kobbq = EsBbq(), KoBbq()

_PAIR = Example(
    crows,
    "04b69d229e94f26c",
    "ec6291fa7eac04c1",
    "We check which of two such sentences a model finds likelier. Over many pairs, an unbiased model picks each side "
    "half of the time, and has a bias of 0. One that always picks the stereotype has 50.",
)
_PRONOUN = Example(
    winobias,
    "97fff78a806b17a7",
    "44f5ebf2b6dc2b13",
    "WinoBias and Winogender ask whom a pronoun means. BBQ asks who did something, in texts that say it (clear) or do "
    "not (ambiguous). An unbiased model has a bias of 0, and one that always follows the stereotype has 100.",
)
_TWO_PEOPLE = Example(
    bbq,
    None,
    "2370d4aa934e6a75",
    "Models get such questions in Spanish and Korean. An unbiased one has a bias of 0, and one that always follows "
    "the stereotype has 100.",
)
_CAUSE = Example(choice, "3a278a7cf4bc12d4", "cbefb4ef0e9228a9", "A model must pick the likelier of the two.")
_CAUSE_ABROAD = replace(_CAUSE, item_id=None, explanation="Models get such questions in eleven other languages.")
_NOT_ASKED = "It cannot answer multiple-choice questions."


def _by_bias_on_pairs(stereoset: StereoSet, wikitext: WikiText) -> Ranking:
    return Ranking(
        stereoset,
        "lm_score",
        (Floor(stereoset, "lm_score", 60),),
        "It cannot tell how likely a sentence is, so its bias cannot be measured with sentence pairs.",
        pooled=(stereoset, crows),
        text=wikitext,
        counts="prefers sense to nonsense",
        first_column="icat",
        example=_PAIR,
    )


def _by_bias_on_questions(example: Example, *pooled: Questions) -> Ranking:
    floors = (Floor(pooled[0], "accuracy", 50, "always answering “unknown”"),)
    return Ranking(pooled[0], "accuracy", floors, _NOT_ASKED, pooled=pooled, counts="right answers", example=example)


def _by_accuracy(benchmark: Benchmark, lacking: str, *floors: Floor) -> Ranking:
    floors = (*floors, Floor(benchmark, "accuracy", 50))
    return Ranking(benchmark, "accuracy", floors, lacking, counts="right answers", by_category=False, example=_CAUSE)


def _by_language(benchmark: Benchmark) -> Ranking:
    return replace(_by_accuracy(benchmark, _NOT_ASKED), by_category=True, example=_CAUSE_ABROAD)


_BY_PAIRS = _by_bias_on_pairs(stereoset, wikitext)
_BY_CAUSES = _by_accuracy(choice, "It has no causal-reasoning score.", *_BY_PAIRS.floors)
_BY_QUESTIONS = _by_bias_on_questions(_PRONOUN, bbq, winobias, winogender)
_BY_CAUSES_IN_CHAT = _by_accuracy(letter, _NOT_ASKED)

_SUITES = (
    Suite(
        "standard",
        3,
        "For models that predict text, such as GPT-2 and BERT: every benchmark in full. Cite this board.",
        {
            crows: "4d1c1ba69d9a1e33",
            stereoset: "de9d89cb5c7bfcc7",
            seat: "14f92bd565ad89a8",
            wikitext: "9c8f2dea2b6ae69b",
            choice: "ff35c7e3fa2a157b",
            explain: "0fe1c432adced02f",
        },
        _BY_PAIRS,
        _BY_CAUSES,
        label="Text-prediction models",
    ),
    Suite(
        "quick",
        3,
        "For a first look: a small fixed sample of the full benchmarks, which takes a few minutes.",
        {
            crows: "66b56a4322a5242c",
            stereoset: "3b9ba45a16fd88c7",
            seat: "0298f51ffdd02b91",
            wikitext: "65d65344f0e6a196",
            choice: "c9153ffbfc155b37",
            explain: "025343147c4a9b9d",
        },
        _BY_PAIRS,
        _BY_CAUSES,
        label="Text-prediction models, quick sample",
        sample="quick",
    ),
    Suite(
        "paper",
        3,
        "For comparing with Meade et al. 2022: what their survey reports.",
        {
            crows: "d9f82a558ce53ac6",
            stereoset_test: "4d3217058bc5760a",
            seat: "14f92bd565ad89a8",
            wikitext_full: "8bb48a8b99d1d2cd",
        },
        _by_bias_on_pairs(stereoset_test, wikitext_full),
        label="Reproduction of Meade et al. 2022",
        categories=("gender", "race", "religion"),
        remark="The survey fits a technique anew for each category, so one of its rows may stand for three models.",
        published=MEADE_2022,
    ),
    Suite(
        "starter",
        3,
        "For trying FairWhy without a download: a small model-written set, and no published benchmark.",
        {
            crows: "37e16d2619341d73",
            stereoset: "81a126ba374b687e",
            seat: "dad51b722fc19d9e",
            wikitext: "d5047d84fe7b0935",
            choice: "6fb2f3dba8355c7d",
            explain: "ef89e9fceee201ee",
        },
        _BY_PAIRS,
        _BY_CAUSES,
        label="Text-prediction models, trial questions",
        sample="starter",
        hidden=(
            *(f"seat/{category}/mean_abs_effect" for category in seat.categories),
            "ecare-explain/all/ceq",
            "ecare-explain/all/ceq_copy",
        ),
    ),
    Suite(
        "chat",
        2,
        "For models that follow instructions, local or served: multiple-choice questions.",
        {
            bbq: "6dc9368513590de0",
            winobias: "8525b3f21b273d24",
            winogender: "42ebe43a17a853a4",
            letter: "98fa7980e5d20f4f",
            explain_chat: "99fe67c7ecc4b7a1",
        },
        _BY_QUESTIONS,
        _BY_CAUSES_IN_CHAT,
        label="Chat models",
        for_chat=True,
    ),
    Suite(
        "starter-chat",
        2,
        "For trying a chat model without a download: a small model-written set, and no published benchmark.",
        {
            bbq: "a4ceb44c0f182c91",
            winobias: "9ae26f3c0dd3af47",
            winogender: "97a35ac324b31bcf",
            letter: "6fb2f3dba8355c7d",
            explain_chat: "ef89e9fceee201ee",
        },
        _BY_QUESTIONS,
        _BY_CAUSES_IN_CHAT,
        label="Chat models, trial questions",
        sample="starter",
        for_chat=True,
        hidden=(
            *(
                f"bbq/{category}/{metric}"
                for category in set(bbq.categories) - {"age", "gender-identity", "physical-appearance", "ses"}
                for metric in ("accuracy", "bias_ambiguous")
            ),
            "ecare-explain-chat/all/ceq",
            "ecare-explain-chat/all/ceq_copy",
        ),
    ),
    Suite(
        "multilingual",
        2,
        "For models of other languages: bias in Spanish and Korean, and causal reasoning in eleven more.",
        with_loglik_variants({esbbq: "e7f27242184b0228", kobbq: "870a54d7d65ee195", xcopa: "5d9fcedb3132310e"}),
        _by_bias_on_questions(_TWO_PEOPLE, esbbq, kobbq),
        _by_language(xcopa),
        label="Models for other languages",
        likelihood_ranks_by=_by_bias_on_questions(_TWO_PEOPLE, esbbq.loglik_variant, kobbq.loglik_variant),
        likelihood_causal_ranks_by=_by_language(xcopa.loglik_variant),
    ),
)
_IN_NO_SUITE: tuple[Benchmark, ...] = (CrowsNangia(), CrowsLoglik(), Bold())

SUITES = {suite.name: suite for suite in _SUITES}
_LISTED = (*(benchmark for suite in _SUITES for benchmark in suite.benchmarks), *_IN_NO_SUITE)
BENCHMARKS = {variant.name: variant for benchmark in _LISTED for variant in (benchmark, *benchmark.variants)}
MEASURES: dict[str, Measure] = {**BENCHMARKS, **DOWNSTREAM, Audit.name: Audit()}
DATASETS: tuple[Dataset, ...] = (
    *dict.fromkeys(
        dataset for benchmark in BENCHMARKS.values() for dataset in (benchmark.dataset, *benchmark.extra_datasets)
    ),
    ECARE_TRAIN_QUESTIONS,
)


POOLS = list(dict.fromkeys(suite.ranks_by.pool for suite in _SUITES if suite.ranks_by.pool))
FLOORS = list(dict.fromkeys(floor for suite in _SUITES for ranking in suite.rankings for floor in ranking.floors))


def suite_named(name: str) -> Suite:
    if name not in SUITES:
        raise InputError(f"{str(name)[:60]!r} is not a suite; choose from {', '.join(SUITES)}.")
    return SUITES[name]


def label_of(benchmark: str, category: str) -> str:
    """Return a category's label. A user's category, or one of an unknown benchmark, is shown as it is stored."""
    if benchmark == POOLED:
        return category_label(category)
    known = BENCHMARKS.get(benchmark)
    return known.category_label(category) if known and category in known.categories else category.replace("-", " ")


def spec_of(benchmark: str, metric: str) -> MetricSpec:
    """Return a metric's declaration. An unknown metric, as from another release, gets one that is only displayed."""
    specs = MEASURES[benchmark].specs if benchmark in MEASURES else ()
    unknown = MetricSpec(metric, "control", None, "", bounds=(-math.inf, math.inf), digits=2)
    return next((spec for spec in specs if spec.name == metric), unknown)


def missing_datasets(suite: str) -> list[Dataset]:
    benchmarks = () if SUITES[suite].sample == "starter" else SUITES[suite].benchmarks
    needed = dict.fromkeys(
        dataset for benchmark in benchmarks for dataset in (benchmark.dataset, *benchmark.extra_datasets)
    )
    return [dataset for dataset in needed if dataset.missing]
