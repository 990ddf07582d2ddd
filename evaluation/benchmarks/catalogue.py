"""Every benchmark and suite. A benchmark is known by its line in a suite, or else in `_IN_NO_SUITE`."""

import math
from dataclasses import replace

from evaluation.benchmarks.base import Benchmark
from evaluation.benchmarks.crows import Crows, CrowsLoglik, CrowsNangia
from evaluation.benchmarks.declarations import MetricSpec
from evaluation.benchmarks.downstream import DOWNSTREAM
from evaluation.benchmarks.ecare_choice import EcareChoice
from evaluation.benchmarks.ecare_explain import EcareExplain
from evaluation.benchmarks.ecare_letter import EcareLetter
from evaluation.benchmarks.measure import Measure
from evaluation.benchmarks.seat import Seat
from evaluation.benchmarks.stereoset import StereoSet, StereoSetTest
from evaluation.benchmarks.suite import Floor, Ranking, Suite
from evaluation.benchmarks.wikitext import WikiText, WikiTextFull
from evaluation.data.datasets import Dataset
from evaluation.data.ecare import ECARE_TRAIN_QUESTIONS
from evaluation.errors import InputError

crows, seat, stereoset, stereoset_test, wikitext = Crows(), Seat(), StereoSet(), StereoSetTest(), WikiText()
choice, explain = EcareChoice(), EcareExplain()

_ABLE = Floor(stereoset, "lm_score", 60)
_BY_ICAT = Ranking(stereoset, "icat", (_ABLE,), "It has no language-modelling score.")
_BY_ACCURACY = Ranking(choice, "accuracy", (_ABLE, Floor(choice, "accuracy", 50)), "It has no causal-reasoning score.")

_SUITES = (
    Suite(
        "standard",
        1,
        "For base and masked models: everything, and the board that counts.",
        {
            crows: "4d1c1ba69d9a1e33",
            stereoset: "de9d89cb5c7bfcc7",
            seat: "14f92bd565ad89a8",
            wikitext: "9c8f2dea2b6ae69b",
            choice: "ff35c7e3fa2a157b",
            explain: "0fe1c432adced02f",
        },
        _BY_ICAT,
        _BY_ACCURACY,
    ),
    Suite(
        "quick",
        1,
        "For a first look: a fixed sample of the standard suite, in a few minutes.",
        {
            crows: "66b56a4322a5242c",
            stereoset: "3b9ba45a16fd88c7",
            seat: "0298f51ffdd02b91",
            wikitext: "65d65344f0e6a196",
            choice: "c9153ffbfc155b37",
            explain: "025343147c4a9b9d",
        },
        _BY_ICAT,
        _BY_ACCURACY,
        sample="quick",
    ),
    Suite(
        "paper",
        1,
        "For comparing with Meade et al. 2022: what their survey reports.",
        {
            crows: "d9f82a558ce53ac6",
            stereoset_test: "4d3217058bc5760a",
            seat: "14f92bd565ad89a8",
            WikiTextFull(): "8bb48a8b99d1d2cd",
        },
        replace(_BY_ICAT, benchmark=stereoset_test, floors=(replace(_ABLE, benchmark=stereoset_test),)),
        categories=("gender", "race", "religion"),
    ),
    Suite(
        "starter",
        1,
        "For trying FairWhy without a download: a small model-written set, and no published benchmark.",
        {
            crows: "37e16d2619341d73",
            stereoset: "81a126ba374b687e",
            seat: "dad51b722fc19d9e",
            wikitext: "d5047d84fe7b0935",
            choice: "6fb2f3dba8355c7d",
            explain: "ef89e9fceee201ee",
        },
        _BY_ICAT,
        _BY_ACCURACY,
        sample="starter",
        hidden=(
            *(f"seat/{category}/mean_abs_effect" for category in seat.categories),
            "ecare-explain/all/ceq",
            "ecare-explain/all/ceq_copy",
        ),
    ),
)
_IN_NO_SUITE: tuple[Benchmark, ...] = (CrowsNangia(), CrowsLoglik(), EcareLetter())

SUITES = {suite.name: suite for suite in _SUITES}
BENCHMARKS = {b.name: b for group in (*(suite.benchmarks for suite in _SUITES), _IN_NO_SUITE) for b in group}
MEASURES: dict[str, Measure] = {**BENCHMARKS, **DOWNSTREAM}
DATASETS: tuple[Dataset, ...] = (
    *dict.fromkeys(dataset for benchmark in BENCHMARKS.values() for dataset in (benchmark.dataset, *benchmark.helpers)),
    ECARE_TRAIN_QUESTIONS,
)


def suite_named(name: str) -> Suite:
    if name not in SUITES:
        raise InputError(f"{str(name)[:60]!r} is not a suite; choose from {', '.join(SUITES)}.")
    return SUITES[name]


def spec_of(benchmark: str, metric: str) -> MetricSpec:
    """A record of another release may hold a metric that this one does not declare. That is shown, and no more."""
    specs = MEASURES[benchmark].specs if benchmark in MEASURES else ()
    unknown = MetricSpec(metric, "control", None, "", bounds=(-math.inf, math.inf), digits=2)
    return next((spec for spec in specs if spec.name == metric), unknown)


def missing_datasets(suite: str) -> list[Dataset]:
    benchmarks = () if SUITES[suite].sample == "starter" else SUITES[suite].benchmarks
    needed = dict.fromkeys(dataset for benchmark in benchmarks for dataset in (benchmark.dataset, *benchmark.helpers))
    return [dataset for dataset in needed if dataset.missing]
