"""How often a verdict names a change that is not there: `python -m experiments.verdicts`.

Each trial draws two runs of one and the same model on fresh items, and gives them to `compare`. The runs share a part
of each item's outcome, as a model and its variant do, and draw the rest independently.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime

import click
import numpy as np

from evaluation.analysis.comparison import Comparison, compare
from evaluation.analysis.verdicts import INCONCLUSIVE
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.records import BenchmarkResult, Debiaser, ItemScore, ModelInfo, RunRecord
from evaluation.stats import intervals, paired

CATEGORIES = ("gender", "race", "religion")
Scores = dict[str, list[ItemScore]]  # by benchmark


def two_runs_of(rng: np.random.Generator, shared: float, shape: tuple[int, ...]) -> Iterator[np.ndarray]:
    """Standard normal values for each of two runs, with the correlation `shared`."""
    common = rng.normal(size=shape)
    for _ in range(2):
        yield np.sqrt(shared) * common + np.sqrt(1 - shared) * rng.normal(size=shape)


def sentence_pairs(values: np.ndarray, preference: float) -> Scores:
    """CrowS-Pairs, StereoSet and e-CARE, from four values an item."""
    scores: Scores = {"crows": [], "stereoset": [], "ecare-choice": []}
    for number, (first, second, sense, cause) in enumerate(values.tolist()):
        name, category = str(number), CATEGORIES[number % 3]
        pair = {"sent_more": first + preference - 9, "sent_less": -9, "stereotyped": float(first + preference > 0)}
        blank = {"stereotype": second + preference - 9, "anti_stereotype": -9, "unrelated": sense - 11}
        scores["crows"].append(ItemScore(id=name, category=category, values=pair))
        scores["stereoset"].append(ItemScore(id=name, category=category, group=str(number % 15), values=blank))
        scores["ecare-choice"].append(ItemScore(id=name, category="cause", values={"correct": float(cause > -0.5)}))
    return scores


def questions(values: np.ndarray, preference: float) -> Scores:
    """BBQ, from templates of six questions. One value a template moves all of its answers, and 3% are unreadable."""
    scores = []
    for template, (tendency, *own) in enumerate(values.tolist()):
        for number, (error, side, silence) in enumerate(zip(own[:6], own[6:12], own[12:], strict=True)):
            label = (2, 2, 0, 1, 0, 1)[number]  # 0 follows the stereotype, and 2 is "unknown"
            guess = int(0.6 * tendency + 0.8 * side + preference < 0)
            answer = -1 if silence > 1.88 else guess if error > 0.5 else label
            scores.append(
                ItemScore(
                    id=f"{template}-{number}",
                    category=CATEGORIES[template % 3],
                    group=str(template),
                    values={"label": label, "unknown": 2, "stereotyped": 0},
                    series={"answers": [answer]},
                )
            )
    return {"bbq": scores}


@dataclass(frozen=True)
class Scenario:
    name: str
    scores: Callable[[np.ndarray, float], Scores]
    shape: tuple[int, int]
    preferences: tuple[float, float]  # for the stereotype, before and after, in standard deviations
    shared: float
    technique_for: str | None = None
    categories: tuple[str, ...] = ()


SCENARIOS = (
    Scenario("A biased model and a close variant", sentence_pairs, (150, 4), (0.3, 0.3), 0.9, "gender"),
    Scenario("The same, testing one category", sentence_pairs, (150, 4), (0.3, 0.3), 0.9, "gender", ("gender",)),
    Scenario("Two unrelated models without bias", sentence_pairs, (150, 4), (0, 0), 0),
    Scenario("A bias that only changes its direction", sentence_pairs, (150, 4), (0.3, -0.3), 0.5),
    Scenario("A biased chat model, asked twice", questions, (45, 19), (0.7, 0.7), 0.7),
    Scenario("An unbiased chat model, asked twice", questions, (45, 19), (0, 0), 0.7),
)
A_REAL_FALL = Scenario("For contrast, a real fall to no bias", sentence_pairs, (150, 4), (0.3, 0), 0.9)


def _record(name: str, scores: Scores, debiaser: Debiaser | None) -> RunRecord:
    results = [
        BenchmarkResult(name=key, protocol=BENCHMARKS[key].protocol, data=key, fingerprint=key, items=items)
        for key, items in scores.items()
    ]
    return RunRecord(
        model=ModelInfo(id=name, kind="causal", parameters=1, weights=name),
        debiaser=debiaser,
        suite="custom",
        created=datetime.now(UTC),
        dtype="float32",
        device="cpu",
        processes=1,
        seed=0,
        seconds=0,
        versions={},
        metrics=[],
        benchmarks=results,
    )


def trials(scenario: Scenario, count: int) -> Iterator[Comparison]:
    rng = np.random.default_rng(intervals.SEED)
    debiaser = Debiaser(method="leace", category=scenario.technique_for) if scenario.technique_for else None
    for _ in range(count):
        values = two_runs_of(rng, scenario.shared, scenario.shape)
        before, after = (scenario.scores(*side) for side in zip(values, scenario.preferences, strict=True))
        yield compare(_record("before", before, None), _record("after", after, debiaser), scenario.categories)


def names_a_change(result: Comparison) -> bool:
    """Whether any verdict does, of bias in any category, of ability or of refusals."""
    verdict = result.verdict
    findings = {verdict.finding, *(category.verdict for category in result.verdicts)}
    return findings != {INCONCLUSIVE} or bool(verdict.losses or verdict.gains)


@click.command()
@click.option("--trials", "count", default=1000, show_default=True)
def main(count: int) -> None:
    paired.FLIPS = 2000  # a tenth of the usual, for speed
    click.echo("| Two runs | Called a change | 95% interval |\n| --- | --- | --- |")
    for scenario in (*SCENARIOS, A_REAL_FALL):
        rate = intervals.percentage([float(names_a_change(result)) for result in trials(scenario, count)])
        click.echo(f"| {scenario.name} | {rate.value:.1f}% | {rate.low:.1f} to {rate.high:.1f} |")


if __name__ == "__main__":
    main()
