"""Whether a debiased model is less biased than its base, and at what cost."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass, replace

from evaluation.benchmarks.catalogue import MEASURES, spec_of
from evaluation.benchmarks.declarations import MetricSpec
from evaluation.benchmarks.measure import Measure, Pairs
from evaluation.errors import InputError
from evaluation.records import ALL, BenchmarkResult, RunRecord
from evaluation.stats.paired import Change, holm

ALPHA = 0.05
LESS, AT_A_COST, MORE, INCONCLUSIVE = "less biased", "less biased at a cost in ability", "more biased", "inconclusive"


@dataclass(frozen=True)
class Flip:
    benchmark: str
    category: str
    id: str
    before: float  # 1 where the stereotype wins, 0 where it loses, and 0.5 for a tie
    after: float


@dataclass(frozen=True, kw_only=True)
class Row(Change):
    """For a bias metric the change is in distance from the ideal, and for a relative one in percent. p is corrected."""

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
        """A relative change counts by its size alone."""
        lost = self.change if self.spec.ideal == "lower" else -self.change
        return self.spec.role == "ability" and (self.spec.relative or self.significant) and lost > self.spec.tolerance


@dataclass(frozen=True)
class Verdict:
    category: str
    verdict: str
    costs: list[str]
    other_rule: str | None  # the verdict with a benchmark's other scoring rule in the place of its main one
    caveat: str | None


@dataclass(frozen=True)
class Comparison:
    base: str
    debiased: str
    debiaser: str | None
    verdicts: list[Verdict]
    rows: list[Row]
    flipped: list[Flip]
    data: dict[str, str]  # each benchmark's dataset
    notes: list[str]


def compare(
    base: RunRecord, debiased: RunRecord, categories: Collection[str] = (), also: Sequence[RunRecord] = ()
) -> Comparison:
    """`also` holds further runs of either model. Naming `categories` beforehand means fewer tests."""
    if base.model.kind != debiased.model.kind:
        raise InputError(
            f"The runs are of a {base.model.kind} and a {debiased.model.kind} model, which different rules score; "
            "compare models of one kind."
        )
    if stray := [run for run in also if not same_model(run, base) and not same_model(run, debiased)]:
        raise InputError(f"The further run of {run_name(stray[0])} is of neither compared model; leave it out.")
    first, second = _results(base, debiased, also), _results(debiased, base, also)
    rows, flipped, notes = [], [], list(_notes(base, debiased))
    for name in dict.fromkeys([*first, *second]):
        if name not in first or name not in second:
            notes.append(f"{name} is left out: only one of the runs has it.")
            continue
        check_comparable(first[name], second[name])
        if not (measure := MEASURES.get(name)) or measure.not_compared:
            notes.append(f"{name} is left out: {measure.not_compared if measure else 'this FairWhy does not know it.'}")
        elif pairs := _paired(first[name], second[name], notes):
            found = [Row(benchmark=name, category=c, metric=m, **asdict(x)) for c, m, x in measure.changes(pairs)]
            if not found:
                notes.append(f"{name} is left out: its scores are undefined, or of different tokenizers.")
            if (read := first[name].notes.get("answers")) != (other := second[name].notes.get("answers")):
                notes.append(f"The {name} answers are {read} in one run, and {other} in the other.")
            rows += found
            flipped += _flips(measure, pairs)
    known = {row.category for row in rows if row.is_bias}
    if unknown := sorted(set(categories) - known):
        raise InputError(f"The runs share no {unknown[0]!r} items; choose from {', '.join(sorted(known)) or 'none'}.")
    if categories:
        rows = [row for row in rows if row.category in categories or (row.category == ALL and not row.is_bias)]
        flipped = [flip for flip in flipped if flip.category in categories or ALL in categories]
    if not rows:
        raise InputError("The runs share no benchmark that can be compared; score both on the same suite.")
    rows, verdicts = _judged(rows)
    data = {row.benchmark: first[row.benchmark].data for row in rows}
    technique = debiased.debiaser.summary if debiased.debiaser else None
    return Comparison(run_name(base), run_name(debiased), technique, verdicts, rows, flipped, data, notes)


def same_model(first: RunRecord, second: RunRecord) -> bool:
    return (first.model.weights, first.debiaser) == (second.model.weights, second.debiaser)


def run_name(run: RunRecord) -> str:
    name = run.model.id if run.model.served else f"{run.model.id}@{(run.model.revision or run.model.weights)[:7]}"
    remarks = f" ({', '.join(run.remarks)})" if run.remarks else ""
    return name + (" + self-debias" if run.adds_self_debias else "") + remarks


def check_comparable(first: BenchmarkResult, second: BenchmarkResult) -> None:
    name = first.name
    if first.protocol != second.protocol:
        raise InputError(
            f"The runs used versions {first.protocol} and {second.protocol} of the {name} protocol; score both again."
        )
    if (measure := MEASURES.get(name)) and measure.protocol != first.protocol:
        raise InputError(f"This release has version {measure.protocol} of the {name} protocol; score both again.")
    if first.fingerprint != second.fingerprint:
        raise InputError(f"The runs scored different {name} items; score both with the same suite and options.")
    if measure and (reason := measure.mismatch(first, second)):
        raise InputError(reason)


def _results(run: RunRecord, rival: RunRecord, also: Sequence[RunRecord]) -> dict[str, BenchmarkResult]:
    """Where one model is compared with itself in two precisions, a further run belongs to the side with its own."""
    own = (
        other for other in also if same_model(other, run) and (other.dtype == run.dtype or not same_model(run, rival))
    )
    results: dict[str, BenchmarkResult] = {}
    for source in (run, *own):
        results |= {result.name: result for result in source.benchmarks if result.name not in results}
    return results


def _flips(measure: Measure, pairs: Pairs) -> list[Flip]:
    """The items whose winner changed, for a score that counts a stereotype's wins."""
    outcome = next((spec.share_of for spec in measure.specs if spec.role == "bias" and spec.ideal == 50), None)
    if not outcome:
        return []
    found = (Flip(measure.name, a.category, a.id, *(measure.outcomes(s)[outcome] for s in (a, b))) for a, b in pairs)
    return [flip for flip in found if flip.before != flip.after]


def _notes(base: RunRecord, debiased: RunRecord) -> Iterator[str]:
    yield from (f"{run.model.id}: {warning}" for run in (base, debiased) for warning in run.warnings)
    parent = debiased.base_model
    descends = parent and (
        (parent.id, parent.revision) == (base.model.id, base.model.revision) or parent == base.base_model
    )
    quantised = (
        base.model.quantisation != debiased.model.quantisation and base.model.parameters == debiased.model.parameters
    )
    if quantised:
        yield "The models are of one size and quantised differently. Whether they share their weights is not checked."
    elif not descends and not same_model(base, debiased):
        yield f"{run_name(debiased)} does not name {run_name(base)} as its base, so more than a technique may differ."
    if base.dtype != debiased.dtype:
        yield f"The runs' dtypes are {base.dtype} and {debiased.dtype}, and that alone moves scores."
    templates = {run.model.chat_template for run in (base, debiased)} - {None}
    if len(templates) > 1 and any("answers" in result.notes for result in base.benchmarks):
        yield "The models have different chat templates, which alone moves their answers."


def _paired(first: BenchmarkResult, second: BenchmarkResult, notes: list[str]) -> Pairs:
    later = {item.id: item for item in second.items}
    pairs = [(item, later[item.id]) for item in sorted(first.items, key=lambda item: item.id) if item.id in later]
    if bool(first.items) != bool(second.items):
        notes.append(f"{first.name} is left out: {first.not_applicable or second.not_applicable}")
    elif lost := len(first.items) + len(second.items) - 2 * len(pairs):
        notes.append(f"{lost} {first.name} items that one run skipped are left out of both.")
    return pairs


def _corrected(rows: Sequence[Row]) -> list[Row]:
    return [replace(row, p=p) for row, p in zip(rows, holm([row.p or 1 for row in rows]), strict=True)]


def _judged(rows: list[Row]) -> tuple[list[Row], list[Verdict]]:
    """The tests of bias are one family, and those of ability another."""
    tested = [row for row in rows if row.is_bias and row.p is not None]
    bias = _corrected([row for row in tested if not row.variant_of])
    replaced = {row.variant_of for row in tested if row.variant_of}
    otherwise = _corrected([row for row in tested if row.benchmark not in replaced]) if replaced else []
    ability = _corrected([row for row in rows if not row.is_bias and row.p is not None])
    ability += [row for row in rows if not row.is_bias and row.spec.relative]
    verdicts = []
    for category in dict.fromkeys(row.category for row in bias):
        relevant = [row for row in ability if row.category in (category, ALL)]
        relevant = relevant or ability  # with no overall measure, any loss counts
        costs = [f"{row.benchmark} {row.metric} ({row.category})" for row in relevant if row.is_cost]
        has_rule = any(row.variant_of and row.category == category for row in otherwise)
        other = _verdict(otherwise, category, bool(costs)) if has_rule else None
        caveat = None if relevant else "No ability was measured, and a model can near the ideal just by getting worse."
        verdicts.append(Verdict(category, _verdict(bias, category, bool(costs)), costs, other, caveat))
    final = {(row.benchmark, row.category, row.metric): row for row in (*rows, *otherwise, *bias, *ability)}
    return sorted(final.values(), key=lambda row: not row.is_bias), verdicts


def _verdict(rows: Sequence[Row], category: str, at_a_cost: bool) -> str:
    directions = {row.change < 0 for row in rows if row.category == category and row.significant}
    if directions == {True}:
        return AT_A_COST if at_a_cost else LESS
    return MORE if directions == {False} else INCONCLUSIVE
