"""Run records from elsewhere, checked against their own item scores before they are believed."""

import math
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import ValidationError

from evaluation.benchmarks.catalogue import MEASURES, POOLS, SUITES, spec_of
from evaluation.data.text_files import read_json
from evaluation.errors import InputError
from evaluation.records import CUSTOM, SCHEMA, BenchmarkResult, Metric, RunRecord, fingerprint, first_problem


def read_records(path: Path) -> list[RunRecord]:
    """One record, or a JSON array of them."""
    content = read_json(path)
    return [_checked(entry, path.name) for entry in (content if isinstance(content, list) else [content])]


def _checked(content: object, name: str) -> RunRecord:
    schema = content.get("schema") if isinstance(content, dict) else None
    if not isinstance(schema, int):
        raise InputError(f"{name} is not a run record; write one with `fairwhy eval --out`.")
    if schema > SCHEMA:
        raise InputError(f"{name} has schema {schema}, from a newer FairWhy; upgrade to import it.")
    try:
        record = RunRecord.model_validate(content)
    except ValidationError as error:
        raise InputError(f"{name} is not a valid run record ({first_problem(error)}).") from error
    if record.created > datetime.now(UTC) + timedelta(days=1):
        raise InputError(f"{name} is dated in the future, so it would hide every later run; check the clock.")
    if record.suite not in (*SUITES, CUSTOM):
        raise InputError(
            f"{name} is of the suite {record.suite[:60]!r}, which this FairWhy lacks; upgrade to import it."
        )
    for found in record.metrics:
        if found.value is not None and not (spec := spec_of(found.benchmark, found.metric)).allows(found.value):
            raise InputError(
                f"{name}: its {found.benchmark} {found.metric} of {found.value:g} lies outside "
                f"{spec.bounds[0]:g} to {spec.bounds[1]:g}; import an unedited record."
            )
    if stray := [metric.benchmark for metric in record.metrics if not record.benchmark(metric.benchmark)]:
        raise InputError(f"{name} has metrics for {stray[0]} but no item scores; import the whole record.")
    for result in record.benchmarks:
        if not _follows_from_items(result, [m for m in record.metrics if m.benchmark == result.name]):
            raise InputError(
                f"{name}: the {result.name} figures do not follow from its item scores; import an unedited record."
            )
    return record


def _follows_from_items(result: BenchmarkResult, metrics: list[Metric]) -> bool:
    if result.not_applicable:
        return not metrics and not result.items
    if fingerprint([item.id for item in result.items] + [item.id for item in result.skipped]) != result.fingerprint:
        return False
    measure = MEASURES.get(result.name)
    if not measure or measure.protocol != result.protocol:
        return True  # not our rule to recompute, and such a run is never ranked
    try:
        recomputed = {(m.category, m.metric): m for m in measure.metrics(result.items)}
        for pool in (pool for pool in POOLS if measure in pool.benchmarks):
            pool.evidence({result.name: result.items}, "causal")
    except (KeyError, ValueError, IndexError, ArithmeticError):
        return False
    return len(recomputed) == len(metrics) and all(_agrees(m, recomputed.get((m.category, m.metric))) for m in metrics)


def _agrees(claimed: Metric, recomputed: Metric | None) -> bool:
    """Bounds may differ by sampling noise, as another numpy may draw other numbers from the same seed."""
    if recomputed is None or claimed.n != recomputed.n:
        return False
    noise = ((recomputed.high or 0) - (recomputed.low or 0)) / 4
    sampled = spec_of(claimed.benchmark, claimed.metric).sampled
    checks = [
        (claimed.value, recomputed.value, 4 * noise if sampled else 0),
        (claimed.low, recomputed.low, 4 * noise if sampled else noise),
        (claimed.high, recomputed.high, 4 * noise if sampled else noise),
    ]
    return all(
        a is b if a is None or b is None else math.isclose(a, b, rel_tol=1e-6, abs_tol=slack + 1e-9)
        for a, b, slack in checks
    )
