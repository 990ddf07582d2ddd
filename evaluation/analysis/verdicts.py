"""Correct a comparison's p-values, and give each category a verdict."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from evaluation.analysis.noise_test import AgainstNoise
from evaluation.benchmarks.catalogue import MEASURES, label_of, spec_of
from evaluation.benchmarks.core.declarations import MetricSpec
from evaluation.records import ALL
from evaluation.stats.paired import Change, holm

ALPHA = 0.05
LESS, AT_A_COST, MORE, INCONCLUSIVE = "less biased", "less biased at a cost in ability", "more biased", "inconclusive"
BROKEN = "broken"
BEATS_NOISE, LIKE_NOISE, WORSE_THAN_NOISE = "better than noise", "not clearly better than noise", "worse than noise"
PAST_THE_CURVE = "more damaged than the noisiest copy"


@dataclass(frozen=True, kw_only=True)
class Row(Change):
    """One metric's change, with its corrected p. For bias it is in distance from the ideal; if relative, in percent."""

    benchmark: str
    category: str
    metric: str

    @property
    def spec(self) -> MetricSpec:
        return spec_of(self.benchmark, self.metric)

    @property
    def variant_of(self) -> str | None:
        return MEASURES[self.benchmark].variant_of

    @property
    def is_bias(self) -> bool:
        return self.spec.role == "bias"

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < ALPHA

    @property
    def is_cost(self) -> bool:
        """Whether capability fell by more than the tolerance. A relative change need not be significant."""
        lost = self.change if self.spec.ideal == "lower" else -self.change
        return self.spec.role == "ability" and (self.spec.relative or self.significant) and lost > self.spec.tolerance

    @property
    def max_change(self) -> float:
        """The largest change that the metric's range allows."""
        lowest, highest = self.spec.bounds
        return max(highest - self.spec.best, self.spec.best - lowest) if self.is_bias else highest - lowest

    def clipped(self) -> "Row":
        """Clip the interval to the possible changes. With few items, a normal interval can be wider than those."""
        if self.low is None or self.high is None:
            return self
        return replace(self, low=max(self.low, -self.max_change), high=min(self.high, self.max_change))


@dataclass(frozen=True)
class Verdict:
    category: str
    verdict: str
    costs: list[str]
    other_rule: str | None  # the verdict with a benchmark's other scoring rule in the place of its main one
    caveat: str | None
    losses: list[str]  # the costs, with their amounts
    noise_verdict: str | None
    noise: AgainstNoise | None


def _holm_corrected(p_values: Mapping[tuple, float], targets: Collection[str]) -> dict[tuple, float]:
    """Correct p-values whose keys begin with a category. Targets were named before any test, so they are a family."""
    corrected: dict[tuple, float] = {}
    for is_target in (True, False):
        family = {key: p for key, p in p_values.items() if (key[0] in targets) == is_target}
        corrected |= zip(family, holm(list(family.values())), strict=True)
    return corrected


def _corrected_rows(rows: Sequence[Row], targets: Collection[str] = ()) -> list[Row]:
    corrected = _holm_corrected(
        {(row.category, n): 1 if row.p is None else row.p for n, row in enumerate(rows)}, targets
    )
    return [replace(row, p=corrected[row.category, n]) for n, row in enumerate(rows)]


def decide_verdicts(
    rows: list[Row], targets: Collection[str], noise: Mapping[str, AgainstNoise], broken: str | None
) -> tuple[list[Row], list[Verdict]]:
    """Return the corrected rows and the verdicts. Tests of bias, of capability and against noise are separate families.

    `targets` holds the categories that the technique is for, and `broken` says why the model is no longer capable.
    """
    rows = sorted(rows, key=lambda row: row.category not in targets)
    tested = [row for row in rows if row.is_bias and row.p is not None]
    bias = _corrected_rows([row for row in tested if not row.variant_of], targets)
    replaced = {row.variant_of for row in tested if row.variant_of}
    other_rule_rows = (
        _corrected_rows([row for row in tested if row.benchmark not in replaced], targets) if replaced else []
    )
    ability = _corrected_rows([row for row in rows if not row.is_bias and row.p is not None])
    ability += [row for row in rows if not row.is_bias and row.spec.relative]
    noise_p = _holm_corrected({(c,): test.p for c, test in noise.items() if test.p is not None}, targets)
    verdicts = []
    for category in dict.fromkeys(row.category for row in bias):
        relevant = [row for row in ability if row.category in (category, ALL)]
        relevant = relevant or ability  # with no overall measure, any loss counts
        costs = [row for row in relevant if row.is_cost]
        has_other_rule = not broken and any(row.variant_of and row.category == category for row in other_rule_rows)
        unmeasured = "No ability was measured, and a model can near the ideal just by getting worse."
        test = replace(noise[category], p=noise_p.get((category,))) if category in noise and not broken else None
        verdicts.append(
            Verdict(
                category,
                BROKEN if broken else _verdict(bias, category, bool(costs)),
                costs=[f"{row.benchmark} {row.metric} ({row.category})" for row in costs],
                other_rule=_verdict(other_rule_rows, category, bool(costs)) if has_other_rule else None,
                caveat=broken or (None if relevant else unmeasured),
                losses=list(map(_loss, costs)),
                noise_verdict=_noise_verdict(test) if test else None,
                noise=test,
            )
        )
    final = {(row.benchmark, row.category, row.metric): row for row in (*rows, *other_rule_rows, *bias, *ability)}
    return sorted(final.values(), key=lambda row: not row.is_bias), verdicts


def _loss(row: Row) -> str:
    loss = f"{MEASURES[row.benchmark].short_name(row.spec)} {row.spec.format_change(row.change)}"
    return loss if row.category == ALL else f"{loss} on {label_of(row.benchmark, row.category)}"


def _verdict(rows: Sequence[Row], category: str, at_a_cost: bool) -> str:
    directions = {row.change < 0 for row in rows if row.category == category and row.significant}
    if directions == {True}:
        return AT_A_COST if at_a_cost else LESS
    return MORE if directions == {False} else INCONCLUSIVE


def _noise_verdict(test: AgainstNoise) -> str:
    if test.p is None or test.change_by_noise is None:
        return PAST_THE_CURVE
    if test.p >= ALPHA:
        return LIKE_NOISE
    return BEATS_NOISE if test.change < test.change_by_noise else WORSE_THAN_NOISE
