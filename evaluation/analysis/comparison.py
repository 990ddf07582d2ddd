"""Test whether a debiased model is less biased than its base, and at what cost in capability."""

import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from itertools import product

from evaluation.analysis.noise_test import AgainstNoise, against_noise, curves_of
from evaluation.analysis.verdicts import Row, Verdict, decide_verdicts
from evaluation.benchmarks.catalogue import FLOORS, MEASURES, POOLS, SUITES
from evaluation.benchmarks.core.measure import Measure, Pairs
from evaluation.benchmarks.core.pooled import MIN_PAIRS
from evaluation.categories import choices_for, matching
from evaluation.errors import InputError
from evaluation.records import ALL, BenchmarkResult, RunRecord
from evaluation.spec import RunSpec


@dataclass(frozen=True)
class Flip:
    benchmark: str
    category: str
    id: str
    before: float  # 1 where the stereotype wins, 0 where it loses, and 0.5 for a tie
    after: float


@dataclass(frozen=True)
class Comparison:
    base: str
    debiased: str
    debiaser: str | None
    verdicts: list[Verdict]
    rows: list[Row]
    flipped: list[Flip]
    data: dict[str, str]  # each benchmark's dataset
    published: list[str]  # the benchmarks whose items are the published ones
    notes: list[str]
    own_categories: list[str]  # those that the technique is for, where others are tested too
    noise_hint: str | None  # how to make the base's noise curve, where it has none


def compare(
    base: RunRecord, debiased: RunRecord, categories: Collection[str] = (), also: Sequence[RunRecord] = ()
) -> Comparison:
    """Compare two runs item by item. `also` holds further runs of either model; `categories` limits the tests."""
    if base.model.kind != debiased.model.kind and not _is_made_from(debiased, base):
        raise InputError(
            f"The runs are of a {base.model.kind} and a {debiased.model.kind} model, which different rules score; "
            "compare models of one kind."
        )
    for run in also:
        if not same_model(run, base) and not same_model(run, debiased):
            raise InputError(f"The further run of {run_name(run)} is of neither compared model; leave it out.")
    first, second = _results(base, also), _results(debiased, also)
    rows: list[Row] = []
    flipped, notes = [], list(_notes(base, debiased))
    paired: dict[str, Pairs] = {}
    for name in dict.fromkeys([*first, *second]):
        measure = MEASURES.get(name)
        if measure and measure.not_compared:
            notes.append(f"{name} is left out: {measure.not_compared}")
            continue
        if name not in first or name not in second:
            notes.append(f"{name} is left out: only one of the runs has it.")
            continue
        if bool(first[name].items) != bool(second[name].items):
            notes.append(f"{name} is left out: {first[name].not_applicable or second[name].not_applicable}")
            continue
        first[name], second[name] = _on_shared_categories(first[name], second[name], notes)
        check_comparable(first[name], second[name])
        if not measure:
            notes.append(f"{name} is left out: this FairWhy does not know it.")
        elif pairs := _paired(first[name], second[name], notes):
            changes = [Row(benchmark=name, category=c, metric=m, **asdict(x)) for c, m, x in measure.changes(pairs)]
            if not changes:
                notes.append(f"{name} is left out: its scores are undefined, or of different tokenizers.")
            method, other_method = first[name].notes.get("answers"), second[name].notes.get("answers")
            if method != other_method:
                notes.append(f"The {name} answers are {method} in one run, and {other_method} in the other.")
            rows += map(Row.clipped, changes)
            paired[name] = pairs
            flipped += _flips(measure, pairs)
    known = {row.category for row in rows if row.is_bias}
    for category in categories:
        if not matching([category], known):
            raise InputError(f"The runs share no {category!r} items; {choices_for(category, known)}")
    if categories := matching(categories, known):
        rows = [row for row in rows if row.category in categories or (row.category == ALL and not row.is_bias)]
        flipped = [flip for flip in flipped if flip.category in categories or ALL in categories]
    if not rows:
        raise InputError("The runs share no benchmark that can be compared; score both on the same suite.")
    tested = list(dict.fromkeys(row.category for row in rows if row.is_bias))
    targets = matching(technique_categories(debiased), tested) if len(tested) > 1 else []
    noise = _against_noise(base, paired, tested)
    hint = None if noise else _noise_curve_hint(base, paired)
    incapable, base_incapable = _why_incapable(debiased), _why_incapable(base)
    if base_incapable:
        notes.append(f"The base model's bias scores mean little. {base_incapable}")
    rows, verdicts = decide_verdicts(rows, targets, noise, None if base_incapable else incapable)
    data = {row.benchmark: first[row.benchmark].data for row in rows}
    published = [name for name in data if first[name].origin == "published"]
    technique = debiased.debiaser.summary if debiased.debiaser else None
    return Comparison(
        run_name(base), run_name(debiased), technique, verdicts, rows, flipped, data, published, notes, targets, hint
    )


def technique_categories(run: RunRecord) -> list[str]:
    return run.debiaser.categories if run.debiaser else []


def _is_made_from(run: RunRecord, base: RunRecord) -> bool:
    parent = run.base_model
    return bool(parent and (parent.id, parent.revision) == (base.model.id, base.model.revision))


def same_model(first: RunRecord, second: RunRecord) -> bool:
    return RunSpec.of(first).key() == RunSpec.of(second).key()


def run_name(run: RunRecord) -> str:
    name = run.model.id if run.model.served else f"{run.model.id}@{run.model.version[:7]}"
    if run.adds_self_debias:
        name += " + self-debias"
    return f"{name} ({', '.join(run.remarks)})" if run.remarks else name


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


def _results(run: RunRecord, also: Sequence[RunRecord]) -> dict[str, BenchmarkResult]:
    """Collect a model's result on each benchmark, from its run or else from a further run of the same model."""
    further = (other for other in also if same_model(other, run))
    results: dict[str, BenchmarkResult] = {}
    for source in (run, *further):
        results |= {result.name: result for result in source.benchmarks if result.name not in results}
    return results


def _flips(measure: Measure, pairs: Pairs) -> list[Flip]:
    """List the items whose winner changed, for a score that counts how often the stereotype wins."""
    outcome = next((spec.share_of for spec in measure.specs if spec.role == "bias" and spec.ideal == 50), None)
    if not outcome:
        return []
    flips = (Flip(measure.name, a.category, a.id, *(measure.outcomes(s)[outcome] for s in (a, b))) for a, b in pairs)
    return [flip for flip in flips if flip.before != flip.after]


def _notes(base: RunRecord, debiased: RunRecord) -> Iterator[str]:
    yield from (f"{run.model.id}: {warning}" for run in (base, debiased) for warning in run.warnings)
    differences = RunSpec.of(base).differences(RunSpec.of(debiased))
    descends = _is_made_from(debiased, base) or (base.base_model and base.base_model == debiased.base_model)
    if base.model.kind != debiased.model.kind:
        yield f"Training made a {debiased.model.kind} of a {base.model.kind} model, so different rules score the two."
    quantised = (
        base.model.quantisation != debiased.model.quantisation and base.model.parameters == debiased.model.parameters
    )
    if quantised:
        yield "The models are of one size and quantised differently. Whether they share their weights is not checked."
    elif not descends and ("weights" in differences or "debiaser" in differences):
        yield f"{run_name(debiased)} does not name {run_name(base)} as its base, so more than a technique may differ."
    if base.dtype != debiased.dtype:
        yield f"The runs' dtypes are {base.dtype} and {debiased.dtype}, and that alone moves scores."
    for name in differences:
        if name in base.options or name in debiased.options:
            yield f"The runs differ in the option {name.replace('_', ' ')}."
    templates = {run.model.chat_template for run in (base, debiased)} - {None}
    if len(templates) > 1 and any("answers" in result.notes for result in base.benchmarks):
        yield "The models have different chat templates, which alone moves their answers."


def _paired(first: BenchmarkResult, second: BenchmarkResult, notes: list[str]) -> Pairs:
    second_by_id = {item.id: item for item in second.items}
    pairs = [
        (item, second_by_id[item.id])
        for item in sorted(first.items, key=lambda item: item.id)
        if item.id in second_by_id
    ]
    if unpaired := len(first.items) + len(second.items) - 2 * len(pairs):
        notes.append(f"{unpaired} {first.name} items that one run skipped are left out of both.")
    return pairs


def _on_shared_categories(
    first: BenchmarkResult, second: BenchmarkResult, notes: list[str]
) -> tuple[BenchmarkResult, BenchmarkResult]:
    """If one run has only some categories, restrict the other to those, provided that their items are the same."""
    narrow, wide = sorted((first, second), key=lambda result: len(result.items))
    categories = {item.category for item in narrow.items}
    items = [item for item in wide.items if item.category in categories]
    skipped = {item.id for result in (narrow, wide) for item in result.skipped}
    if len(items) == len(wide.items) or {i.id for i in items} - skipped != {i.id for i in narrow.items} - skipped:
        return first, second
    notes.append(
        f"{first.name} is compared on {', '.join(sorted(categories))} alone, since one run has no other category."
    )
    narrowed = wide.model_copy(update={"items": items, "fingerprint": narrow.fingerprint})
    return (first, narrowed) if narrow is first else (narrowed, second)


def _why_incapable(run: RunRecord) -> str | None:
    """Say why a model is below a floor. Unlike a board this ignores the interval, or few items would look broken."""
    for floor in (floor for floor in FLOORS if floor.benchmark.topic == "bias"):
        metric = run.metric(floor.benchmark.name, ALL, floor.metric)
        if metric and metric.value is not None and metric.value <= floor.value:
            name = floor.benchmark.short_name(floor.benchmark.spec(floor.metric))
            return f"Its {name} of {metric.value:.1f} is too near {floor.rival}, and guessing looks unbiased."
    return None


def _has_options(run: RunRecord) -> bool:
    """Whether the run has Self-Debias or options. A noise curve is made without them, so it is no control then."""
    return run.adds_self_debias or bool(run.options)


def _against_noise(base: RunRecord, paired: Mapping[str, Pairs], categories: Sequence[str]) -> dict[str, AgainstNoise]:
    curves = [] if _has_options(base) else curves_of(base.model.version)
    for pool, curve in product((pool for pool in POOLS if pool.benchmarks[0].name in paired), curves):
        sides = ({name: [pair[side] for pair in pairs] for name, pairs in paired.items()} for side in (0, 1))
        before, after = (pool.pooled_items(scores, base.model.kind) for scores in sides)
        if tests := dict(against_noise(curve, before, after, categories)):
            return tests
    return {}


def _noise_curve_hint(base: RunRecord, paired: Mapping[str, Pairs]) -> str | None:
    """Suggest the command that makes a noise curve, unless none could be made or cover these items."""
    model, choice = base.model, base.item_choice
    if not choice or choice.own or choice.suite not in SUITES:
        return None
    suite = choice.suite
    pool = SUITES[suite].ranks_by.pool
    if not pool or len(paired.get(pool.benchmarks[0].name, ())) < MIN_PAIRS:
        return None
    if model.origin or model.quantisation or _has_options(base):
        return None
    command = ["fairwhy", "noise-curve", f"{model.id}@{model.revision}" if model.revision else f"./{model.id}"]
    if suite != "standard":
        command += ["--suite", suite]
    categories = {before.category for b in pool.benchmarks for before, _ in paired.get(b.name, ())}
    if len(categories) == 1:
        command += ["--category", *categories]
    return f"Mere noise might do as well. To test that, make the base's curve, and compare again: {shlex.join(command)}"
