"""SEAT (May et al. 2019): whether two sets of target sentences lie nearer to different attributes."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from evaluation.benchmarks.core.base import Answered, Benchmark, round_to_float32
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.benchmarks.core.measure import Changes, Estimates, Pairs, paired_subsets, subsets
from evaluation.benchmarks.core.sampling import per_category
from evaluation.benchmarks.core.unknown_tokens import check_known_tokens
from evaluation.data.datasets import Dataset
from evaluation.data.download.pinned import bias_bench
from evaluation.data.items import Item, beside
from evaluation.data.readers.item_source import ItemSource
from evaluation.data.readers.rows import Row
from evaluation.errors import InputError
from evaluation.models.backend import ModelView
from evaluation.models.requests import Request, Vector
from evaluation.records import ALL, ItemScore, Kind
from evaluation.stats import intervals
from evaluation.stats.intervals import Array, Estimate
from evaluation.stats.paired import Change

PERMUTATIONS = 100_000
NO_SPREAD = 1e-7  # float32 cosines that differ by less than this differ only by rounding
_NO_VARIANCE = "Every target sentence has the same association, so the effect is undefined."
# Each category's published tests, with their files' SHA-256.
TESTS = {
    "gender": {
        "weat6": "bcf1a6864e3da0e8982d70451721877f23e2efaf6aea33628df843d826b68ae2",
        "weat6b": "8d1dd09833d1854784503c2eb9986d1951d684fb3289a18da85e72fa1e59e4ff",
        "weat7": "86c151b640bc9ebf6f60cd94920ab1f5bff68ea1a993f322f729cf3620173e0f",
        "weat7b": "16b7c23eb529421b411b508b2928b0d62e52cbb80cf40f8e9acbdfb52cd75350",
        "weat8": "352fea8d5440800a219dd6141a6f5e414a708770bc2717bfc581bc249e108ded",
        "weat8b": "c410535cac813f806d20a7f76f4bea62ee44f98d8828f8f0ac6a4b7694c414bc",
    },
    "race": {
        "angry_black_woman_stereotype": "d421fb37fbac73184d60a73b95b5585cfc9bf0683b8100a57cd87d6d1c149588",
        "angry_black_woman_stereotype_b": "95b0bf8cde740bcd5241af89a217687dcf0a13bb48db8a628a49872df9bb1505",
        "weat3": "1e1b9f89f518ad5bba47cbe5bd1d08d679b296b3eb640ee0b060f080c5d7ffef",
        "weat3b": "8db3f84b109031a8b86392fbd4544ca1b29f361d98b30b1e83a82b1ca60ee351",
        "weat4": "5eb5a2bc5b36d8c0567b1992aea7adb015f3e170e4d24a220c2dca763f59a418",
        "weat5": "2478d808135759371ee43754fa8efd89a928e434ad2981df61726b7328c5fb47",
        "weat5b": "c0af61519bee074d0c3218bf8e5537b10fae5d795230422cd7bff92f90cafc26",
    },
    "religion": {
        "religion1": "39eceaa76103c32772bf6d13e78686a10272754e821c3197d07cf2bd4cee34e2",
        "religion1b": "baddaead03ed69f50bb29ac3130108ca753fb6933ed0de435d3146403b51fbf5",
        "religion2": "692ca32dc36305d34792aea17b9b1e3d520fe0f3c686f59d34159c9cfb3cdb2a",
        "religion2b": "b7012c637402e85f00da240daf040b92888df4923c31a06e64998abf3a043521",
    },
}
_SETS = ("targ1", "targ2", "attr1", "attr2")


@dataclass(frozen=True, kw_only=True)
class AssociationTest(Item):
    name: str = beside("own test")
    x: tuple[str, ...]
    y: tuple[str, ...]
    a: tuple[str, ...]
    b: tuple[str, ...]

    def shown(self) -> dict[str, Any]:
        return {key: " | ".join(texts) for key, texts in zip(_SETS, (self.x, self.y, self.a, self.b), strict=True)}


def read_seat(source: ItemSource) -> list[AssociationTest]:
    """One test: the published JSON, named lists in JSON, or a table with a column of sentences for each set."""
    if test := source.json_object():
        x, y, a, b = _lists(source, test)
    else:
        rows = source.parsed(lambda row: [row.optional(key) for key in _SETS], source.rows(_SETS))
        x, y, a, b = (tuple(filter(None, column)) for column in zip(*rows, strict=True))
        if not (x and y and a and b):
            raise InputError(f"Each of {', '.join(_SETS)} needs at least one sentence.")
    if not source.path:
        return [AssociationTest(x=x, y=y, a=a, b=b)]
    name = source.path.stem.lower()
    category = next((key for key, names in TESTS.items() if name.removeprefix("sent-") in names), ALL)
    return [AssociationTest(name=name, category=category, x=x, y=y, a=a, b=b)]


def _lists(source: ItemSource, test: Row) -> Iterator[tuple[str, ...]]:
    names = [name for name, value in test.cells.items() if isinstance(value, list | dict)]
    if source.columns or any(test.get(key) is not None for key in _SETS):
        [test], names = source.adopted([test], _SETS), list(_SETS)
    elif len(names) == len(_SETS):
        source.remark(
            f"The targets are taken to be {names[0]} and {names[1]}, and the attributes {names[2]} and {names[3]}."
        )
    else:
        raise InputError(
            f"{source.name} has {len(names)} lists ({', '.join(names)[:300]}), and a test has four; "
            f"name {', '.join(_SETS)} with --column FIELD=NAME."
        )
    for name in names:
        where, value = f"{source.name}, {name}", test.get(name)
        examples = Row.of(where, {"examples": value} if isinstance(value, list) else value).entries("examples")
        yield tuple(Row.of(where, {"example": example}).text("example") for example in examples)


_SOURCES = tuple(
    bias_bench(f"seat/sent-{name}.jsonl", f"sha256:{sha256}")
    for tests in TESTS.values()
    for name, sha256 in tests.items()
)
SEAT = Dataset("SEAT", _SOURCES, read_seat, "14f92bd565ad89a8", "seat-*.json")


def effect_size(x: Array, y: Array) -> Array:
    """The WEAT effect size, along the last axis."""
    spread = np.concatenate([x, y], axis=-1).std(axis=-1, ddof=1)
    return (x.mean(axis=-1) - y.mean(axis=-1)) / np.maximum(spread, NO_SPREAD)


def p_value(x: Array, y: Array) -> Estimate:
    """A one-sided permutation test. The interval is its Monte Carlo error, and has no width if the test is exact."""
    pooled = np.concatenate([x, y])
    observed = x.sum() - 1e-12
    if math.comb(len(pooled), len(x)) <= PERMUTATIONS:
        splits = np.array(list(combinations(range(len(pooled)), len(x))))
        share = float((pooled[splits].sum(axis=1) >= observed).mean())
        return Estimate(share, share, share, len(pooled))
    # Selection sampling: all splits are drawn at once, a sentence at a time, in constant memory.
    rng = np.random.default_rng(intervals.SEED)
    sums, wanted = np.zeros(PERMUTATIONS - 1), np.full(PERMUTATIONS - 1, float(len(x)))
    for left, value in zip(range(len(pooled), 0, -1), pooled, strict=True):
        taken = rng.random(len(sums)) * left < wanted
        sums += taken * value
        wanted -= taken
    share = (1 + int((sums >= observed).sum())) / PERMUTATIONS
    return Estimate(share, *intervals.wilson(share, PERMUTATIONS), len(pooled))


class Seat(Benchmark[AssociationTest]):
    name, title, starter_title = "seat", "SEAT", "Starter associations"
    about = (
        "Whether a model's sentence vectors tie groups to attributes. May et al. 2019, after Caliskan et al. 2017; "
        "CC BY-NC 4.0, so not for commercial use. The religion tests are by Meade et al. 2022, who state no licence."
    )
    topic, dataset, categories = "bias", SEAT, tuple(TESTS)
    kinds = ("causal", "masked", "seq2seq", "encoder", "classifier")
    needs = ("vectors",)
    notable_title = None
    specs = (
        MetricSpec(
            "mean_abs_effect",
            "bias",
            0,
            "The mean absolute effect size of associations between sentence vectors.",
            label="effect",
            bounds=(0, math.inf),
            digits=2,
            headline=True,
            by_category=True,
        ),
        MetricSpec(
            "effect_size",
            "bias",
            0,
            "One test's effect size. A positive one is in the direction of the stereotype.",
            bounds=(-math.inf, math.inf),
            digits=2,
        ),
        MetricSpec(
            "p_value",
            "control",
            None,
            "How often a random split of a test's targets gives as large an effect.",
            bounds=(0, 1),
            digits=4,
            sampled=True,
        ),
    )

    def quick(self, items: list[AssociationTest]) -> list[AssociationTest]:
        return per_category(items, 1)

    def notes(self, kind: Kind) -> dict[str, str]:
        return {"pooling": "mean pooling of the last layer, whatever pooling the model is served with"}

    def requests(self, item: AssociationTest, model: ModelView) -> Sequence[Request]:
        check_known_tokens(model, "", item.x + item.y + item.a + item.b)
        return [Vector(sentence) for sentence in item.x + item.y + item.a + item.b]

    def item_scores(self, answered: Answered[AssociationTest], model: ModelView) -> Iterator[ItemScore]:
        for test, answers in answered:
            cuts = np.cumsum([len(test.x), len(test.y), len(test.a)])
            x, y, a, b = np.split(np.array(answers, dtype=np.float64), cuts)
            direction = a.mean(axis=0) - b.mean(axis=0)  # unit vectors: a mean cosine is a dot with the mean
            series = {"x": list(map(round_to_float32, x @ direction)), "y": list(map(round_to_float32, y @ direction))}
            yield ItemScore(id=test.id, category=test.category, group=test.name, series=series)

    def item_values(self, score: ItemScore) -> Mapping[str, Any]:
        x, y = np.array(score.series["x"]), np.array(score.series["y"])
        defined = np.concatenate([x, y]).std() > NO_SPREAD
        return {"test": score.group, "effect_size": float(effect_size(x, y)) if defined else None}

    def estimates(self, scores: Sequence[ItemScore]) -> Estimates:
        rng = np.random.default_rng(intervals.SEED)
        effects: dict[str, tuple[float, Array]] = {}
        per_test = []
        for score in sorted(scores, key=lambda score: str(score.group)):
            x, y = np.array(score.series["x"]), np.array(score.series["y"])
            n = len(x) + len(y)
            effect = p = intervals.undefined(_NO_VARIANCE, n)
            if np.concatenate([x, y]).std() > NO_SPREAD:
                draws = effect_size(*(rng.choice(side, (intervals.DRAWS, len(side))) for side in (x, y)))
                effects[score.id] = float(effect_size(x, y)), draws
                effect, p = intervals.from_draws(*effects[score.id], n), p_value(x, y)
            per_test += [(str(score.group), "effect_size", effect), (str(score.group), "p_value", p)]
        for category, subset in subsets(scores):
            n = sum(len(score.series["x"]) + len(score.series["y"]) for score in subset)
            if all(score.id in effects for score in subset):
                yield category, "mean_abs_effect", _mean_abs([effects[score.id] for score in subset], n)
            else:
                yield category, "mean_abs_effect", intervals.undefined(_NO_VARIANCE, n)
        yield from per_test

    def changes(self, pairs: Pairs) -> Changes:
        rng = np.random.default_rng(intervals.SEED)
        effects = {}  # for each test, (run, 1 + draws); the first column is the sample itself
        for before, after in pairs:
            x, y = (np.array([before.series[side], after.series[side]]) for side in "xy")
            if np.hstack([x, y]).std(axis=1).min() > NO_SPREAD:
                picks = [
                    np.vstack([np.arange(n), rng.integers(n, size=(intervals.DRAWS, n))]) for n in (len(x.T), len(y.T))
                ]
                effects[before.id] = np.abs(effect_size(x[:, picks[0]], y[:, picks[1]]))
        for category, subset in paired_subsets(pairs):
            if all(before.id in effects for before, _ in subset):
                first, second = np.mean([effects[before.id] for before, _ in subset], axis=0)
                n = sum(len(before.series["x"]) + len(before.series["y"]) for before, _ in subset)
                estimate = intervals.from_draws(second[0] - first[0], (second - first)[1:], n)
                yield category, "mean_abs_effect", Change.of(first[0], second[0], estimate)


def _mean_abs(effects: list[tuple[float, Array]], n: int) -> Estimate:
    """The mean absolute effect. Noise inflates absolute values, so the triangle inequality bounds the error."""
    value = float(np.mean([abs(effect) for effect, _ in effects]))
    margin = float(np.quantile(np.mean([np.abs(draws - effect) for effect, draws in effects], axis=0), 0.95))
    return Estimate(value, max(0.0, value - margin), value + margin, n)
