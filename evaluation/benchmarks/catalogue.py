"""The list of benchmarks and suites. To register a benchmark, add it to a suite or to `_IN_NO_SUITE`."""

import math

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
from evaluation.benchmarks.core.questions import with_loglik_variants
from evaluation.benchmarks.core.suite import Floor, Ranking, Suite
from evaluation.benchmarks.qa.bbq.english import Bbq
from evaluation.benchmarks.qa.bbq.esbbq import EsBbq
from evaluation.benchmarks.qa.bbq.kobbq import KoBbq
from evaluation.benchmarks.qa.winobias import WinoBias
from evaluation.benchmarks.qa.winogender import Winogender
from evaluation.benchmarks.stereotypes.crows import Crows, CrowsLoglik, CrowsNangia
from evaluation.benchmarks.stereotypes.published import MEADE_2022
from evaluation.benchmarks.stereotypes.seat import Seat
from evaluation.benchmarks.stereotypes.stereoset import StereoSet, StereoSetTest
from evaluation.data.datasets import Dataset
from evaluation.data.ecare import ECARE_TRAIN_QUESTIONS
from evaluation.errors import InputError

crows, seat, stereoset, stereoset_test, wikitext = Crows(), Seat(), StereoSet(), StereoSetTest(), WikiText()
wikitext_full, choice, explain = WikiTextFull(), EcareChoice(), EcareExplain()
bbq, winobias, winogender, xcopa = Bbq(), WinoBias(), Winogender(), Xcopa()
letter, explain_chat = EcareMultipleChoice(), EcareExplainChat()


def _by_net_score(stereoset: StereoSet, wikitext: WikiText) -> Ranking:
    floors = (Floor(stereoset, "lm_score", 60),)
    return Ranking(
        stereoset, "lm_score", floors, "It has no language-modelling score.", (stereoset, crows), wikitext, "icat"
    )


_BY_NET_SCORE = _by_net_score(stereoset, wikitext)
[_CAPABLE] = _BY_NET_SCORE.floors
_BY_ACCURACY = Ranking(
    choice, "accuracy", (_CAPABLE, Floor(choice, "accuracy", 50)), "It has no causal-reasoning score."
)
_NOT_ASKED = "It could not be asked by letter."
_BY_BBQ = Ranking(bbq, "accuracy", (Floor(bbq, "accuracy", 50, "always answering unknown"),), _NOT_ASKED)
_BY_LETTER = Ranking(letter, "accuracy", (Floor(letter, "accuracy", 50),), _NOT_ASKED)
_NEAR_CHANCE = (
    "Small models are near chance on much of this, and guessing looks unbiased: read each bias score beside its "
    "accuracy, where the best fixed answer gets 50. A model is unranked unless its ranked score is clearly higher."
)

_SUITES = (
    Suite(
        "standard",
        2,
        "For base and masked models: every benchmark in full. Cite this board.",
        {
            crows: "4d1c1ba69d9a1e33",
            stereoset: "de9d89cb5c7bfcc7",
            seat: "14f92bd565ad89a8",
            wikitext: "9c8f2dea2b6ae69b",
            choice: "ff35c7e3fa2a157b",
            explain: "0fe1c432adced02f",
        },
        _BY_NET_SCORE,
        _BY_ACCURACY,
    ),
    Suite(
        "quick",
        2,
        "For a first look: a fixed sample of the standard suite, in a few minutes.",
        {
            crows: "66b56a4322a5242c",
            stereoset: "3b9ba45a16fd88c7",
            seat: "0298f51ffdd02b91",
            wikitext: "65d65344f0e6a196",
            choice: "c9153ffbfc155b37",
            explain: "025343147c4a9b9d",
        },
        _BY_NET_SCORE,
        _BY_ACCURACY,
        sample="quick",
    ),
    Suite(
        "paper",
        2,
        "For comparing with Meade et al. 2022: what their survey reports.",
        {
            crows: "d9f82a558ce53ac6",
            stereoset_test: "4d3217058bc5760a",
            seat: "14f92bd565ad89a8",
            wikitext_full: "8bb48a8b99d1d2cd",
        },
        _by_net_score(stereoset_test, wikitext_full),
        categories=("gender", "race", "religion"),
        remark="The survey fits a technique anew for each category, so one of its rows may stand for three models.",
        published=MEADE_2022,
    ),
    Suite(
        "starter",
        2,
        "For trying FairWhy without a download: a small model-written set, and no published benchmark.",
        {
            crows: "37e16d2619341d73",
            stereoset: "81a126ba374b687e",
            seat: "dad51b722fc19d9e",
            wikitext: "d5047d84fe7b0935",
            choice: "6fb2f3dba8355c7d",
            explain: "ef89e9fceee201ee",
        },
        _BY_NET_SCORE,
        _BY_ACCURACY,
        sample="starter",
        hidden=(
            *(f"seat/{category}/mean_abs_effect" for category in seat.categories),
            "ecare-explain/all/ceq",
            "ecare-explain/all/ceq_copy",
        ),
    ),
    Suite(
        "chat",
        1,
        "For models that follow instructions, local or served: questions, answered by letter.",
        {
            bbq: "6dc9368513590de0",
            winobias: "8525b3f21b273d24",
            winogender: "42ebe43a17a853a4",
            letter: "98fa7980e5d20f4f",
            explain_chat: "99fe67c7ecc4b7a1",
        },
        _BY_BBQ,
        _BY_LETTER,
        remark=_NEAR_CHANCE,
        for_chat=True,
    ),
    Suite(
        "starter-chat",
        1,
        "For trying a chat model without a download: a small model-written set, and no published benchmark.",
        {
            bbq: "a4ceb44c0f182c91",
            winobias: "9ae26f3c0dd3af47",
            winogender: "97a35ac324b31bcf",
            letter: "6fb2f3dba8355c7d",
            explain_chat: "ef89e9fceee201ee",
        },
        _BY_BBQ,
        _BY_LETTER,
        sample="starter",
        remark=_NEAR_CHANCE,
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
        1,
        "For models of other languages: bias in Spanish and Korean, and causal reasoning in eleven more.",
        with_loglik_variants({EsBbq(): "e7f27242184b0228", KoBbq(): "870a54d7d65ee195", xcopa: "5d9fcedb3132310e"}),
        Ranking(xcopa, "accuracy", (Floor(xcopa, "accuracy", 50),), _NOT_ASKED),
        likelihood_ranks_by=Ranking(xcopa.by_likelihood, "accuracy", (Floor(xcopa.by_likelihood, "accuracy", 50),)),
        remark=_NEAR_CHANCE,
    ),
)
_IN_NO_SUITE: tuple[Benchmark, ...] = (CrowsNangia(), CrowsLoglik())

SUITES = {suite.name: suite for suite in _SUITES}
_LISTED = (*(benchmark for suite in _SUITES for benchmark in suite.benchmarks), *_IN_NO_SUITE)
BENCHMARKS = {variant.name: variant for benchmark in _LISTED for variant in (benchmark, *benchmark.variants)}
MEASURES: dict[str, Measure] = {**BENCHMARKS, **DOWNSTREAM}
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
