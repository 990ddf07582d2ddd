"""What a run shows, as one typed value. The terminal, the model's page, the card and the API all lead with it.

It is drawn from a record alone, which needs its item scores. conclusion_text.py turns it into sentences.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Literal

from evaluation.analysis.doubts import Doubt, doubts_of
from evaluation.analysis.pooled_bias import Bias, Part, PooledBias, pooled_bias
from evaluation.analysis.refusals import RefusalRate, refusal_rates
from evaluation.analysis.verdicts import taints_all
from evaluation.benchmarks.catalogue import BENCHMARKS, spec_of
from evaluation.records import DataOrigin, Metric, RunRecord
from evaluation.stats.intervals import Estimate
from leaderboard.report.baseline_figures import Baseline, ability_metrics, baselines_like

Finding = Literal["biased", "no clear bias", "untrustworthy", "not measured"]
MAX_REFUSAL_RATES = 3


@dataclass(frozen=True)
class Placing:
    """Where a figure lies among the other baselines of its suite. "Just" means that its interval reaches them."""

    place: Literal["below", "just below", "within", "just above", "above"]
    models: int
    lowest: float
    highest: float


@dataclass(frozen=True)
class Score:
    benchmark: str
    metric: str
    value: float


@dataclass(frozen=True)
class CategoryBias:
    category: str
    size: Estimate
    significant: bool
    toward_stereotype: bool
    largest_score: Score | None  # for questions, whose bias is a mean of scores that may differ widely


@dataclass(frozen=True)
class Loss:
    """An ability that is clearly below that of the model's base, or of every baseline of its kind."""

    benchmark: str
    metric: str
    change: float
    against: str | None  # the base's Hub id; None for the weakest baseline


@dataclass(frozen=True)
class Reasoning:
    benchmark: str
    metric: str
    score: Estimate
    trained: bool  # on the benchmark's own training set
    placing: Placing | None


@dataclass(frozen=True)
class Conclusion:
    finding: Finding
    bias: Estimate | None  # over all categories, in points
    measured_by: Literal["sentence pairs", "questions"] | None
    placing: Placing | None
    categories: list[CategoryBias]  # the largest first
    doubts: list[Doubt]
    losses: list[Loss]
    refusals: list[RefusalRate]  # the highest rates
    reasoning: Reasoning | None
    data: DataOrigin | None  # of the items behind the figures

    @property
    def worst(self) -> list[CategoryBias]:
        return [category for category in self.categories if category.significant]

    def discredits(self, metric: Metric) -> bool:
        """Whether a bias score looks good only in a way that proves nothing. A clear bias counts despite any doubt."""
        spec = spec_of(metric.benchmark, metric.metric)
        doubts = (doubt for doubt in self.doubts if doubt.topic == "bias")
        if spec.role != "bias" or not any(taints_all(d) or d.benchmark == metric.benchmark for d in doubts):
            return False
        if not isinstance(spec.ideal, int) or metric.low is None or metric.high is None:
            return True
        return metric.low <= spec.ideal <= metric.high


def conclude(record: RunRecord) -> Conclusion:
    pooled, doubts, baselines = pooled_bias(record), doubts_of(record), baselines_like(record)
    others = [baseline for name, baseline in baselines.items() if not _is_that_model(record, name)]
    overall, categories = pooled.of(), _categories(pooled)
    is_doubted = any(doubt.topic == "bias" for doubt in doubts)
    finding: Finding
    if any(category.significant for category in categories) or (overall and overall.is_clear()):
        finding = "biased"
    elif is_doubted:
        finding = "untrustworthy"
    else:
        finding = "no clear bias" if overall else "not measured"
    placing = _placing(overall.estimate(), (other.bias for other in others)) if overall and not is_doubted else None
    looks_fair = placing is not None and placing.place in ("below", "just below")
    return Conclusion(
        finding=finding,
        bias=overall.estimate() if overall else None,
        measured_by=("questions" if pooled.parts[0].benchmark else "sentence pairs") if pooled.parts else None,
        placing=placing,
        categories=categories,
        doubts=doubts,
        losses=_losses(record, baselines, looks_fair) if overall else [],
        refusals=_highest_refusal_rates(record),
        reasoning=_reasoning(record, others),
        data=next((result.origin for result in record.benchmarks if result.items), None),
    )


def _is_that_model(record: RunRecord, hub_id: str) -> bool:
    return record.model.id == hub_id and not record.debiaser and not record.options


def _categories(pooled: PooledBias) -> list[CategoryBias]:
    significant = dict(pooled.worst())
    biases: dict[str, Bias] = {name: bias for name in pooled.categories if (bias := pooled.of(name))}
    return [
        CategoryBias(
            category=name,
            size=bias.estimate(),
            significant=name in significant,
            toward_stereotype=bias.signed.value >= 0,
            largest_score=_largest_score(part for part in pooled.parts if part.category == name),
        )
        for name, bias in sorted(biases.items(), key=lambda entry: -entry[1].value)
    ]


def _largest_score(parts: Iterable[Part]) -> Score | None:
    part = max(parts, key=lambda part: abs(part.score.value))
    return Score(part.benchmark, part.metric, part.score.value) if part.benchmark and part.metric else None


def _placing(figure: Estimate, others: Iterable[float | None]) -> Placing | None:
    values = [value for value in others if value is not None]
    if not values or figure.value is None or figure.low is None or figure.high is None:
        return None
    lowest, highest = min(values), max(values)
    if figure.value < lowest:
        return Placing("below" if figure.high < lowest else "just below", len(values), lowest, highest)
    if figure.value > highest:
        return Placing("above" if figure.low > highest else "just above", len(values), lowest, highest)
    return Placing("within", len(values), lowest, highest)


def _same_score(baseline: Baseline, metric: Metric) -> Metric | None:
    return next((m for m in baseline.abilities if (m.benchmark, m.metric) == (metric.benchmark, metric.metric)), None)


def _loss(metric: Metric, baseline: Baseline) -> float | None:
    """The change from a baseline's score, if it is a loss beyond both the tolerance and that score's interval."""
    spec, other = spec_of(metric.benchmark, metric.metric), _same_score(baseline, metric)
    if metric.value is None or not other or other.value is None or other.low is None or other.high is None:
        return None
    change = 100 * (metric.value / other.value - 1) if spec.relative else metric.value - other.value
    is_loss = (change if spec.ideal == "lower" else -change) > spec.tolerance
    return change if is_loss and not other.low <= metric.value <= other.high else None


def _losses(record: RunRecord, baselines: Mapping[str, Baseline], looks_fair: bool) -> list[Loss]:
    """A weaker model looks less biased, so a conclusion names lost ability beside the bias."""
    base = record.base_model.id if record.base_model and record.base_model.id in baselines else None
    if base:
        rivals = [baselines[base]]
    else:
        rivals = [baseline for baseline in baselines.values() if looks_fair and baseline.kind == record.model.kind]
    losses = []
    for metric in ability_metrics(record):
        if not base and spec_of(metric.benchmark, metric.metric).relative:
            continue  # such a score depends on the tokenizer
        changes = [change for rival in rivals if (change := _loss(metric, rival))]
        if changes and len(changes) == len(rivals):
            losses.append(Loss(metric.benchmark, metric.metric, min(changes, key=abs), base))
    return losses


def _highest_refusal_rates(record: RunRecord) -> list[RefusalRate]:
    """One rate for each category, since those of its groups mostly count the same questions."""
    highest: dict[str, RefusalRate] = {}
    for rate in sorted(refusal_rates(record), key=lambda rate: -(rate.low or 0)):
        if rate.value:
            highest.setdefault(rate.category, rate)
    return list(highest.values())[:MAX_REFUSAL_RATES]


def _reasoning(record: RunRecord, others: Iterable[Baseline]) -> Reasoning | None:
    metric = next((m for m in ability_metrics(record) if BENCHMARKS[m.benchmark].topic == "causal"), None)
    result = record.benchmark(metric.benchmark) if metric else None
    if not metric or not result:
        return None
    own = Estimate(metric.value, metric.low, metric.high, metric.n)
    scores = (_same_score(other, metric) for other in others)
    placing = _placing(own, (score.value for score in scores if score))
    return Reasoning(metric.benchmark, metric.metric, own, result.notes.get("track") == "trained", placing)
