"""Run records from elsewhere, checked against their own item scores before they are believed."""

import json
import math
from datetime import UTC, datetime, timedelta
from pathlib import Path

from pydantic import ValidationError

from evaluation.benchmarks.catalogue import MEASURES, POOLS, SUITES, spec_of
from evaluation.data.readers.text_files import read_json
from evaluation.errors import InputError
from evaluation.records import CUSTOM, SCHEMA, BenchmarkResult, Metric, RunRecord, fingerprint, first_problem
from evaluation.spec import RunSpec

NOISE = 0.25  # of an interval's width: more than other random draws can move its ends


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
        json.dumps(content, ensure_ascii=False).encode()
        record = RunRecord.model_validate(content)
    except UnicodeEncodeError as error:
        raise InputError(f"{name} holds half of a character ({error.object[error.start]!a}); remove it.") from error
    except ValidationError as error:
        raise InputError(f"{name} is not a valid run record ({first_problem(error)}).") from error
    RunSpec.of(record)  # refuses options that this release does not know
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
    recomputed = {_key(metric): metric for result in record.benchmarks for metric in _recomputed(record, result, name)}
    return record.model_copy(update={"metrics": [_believed(m, recomputed[_key(m)]) for m in record.metrics]})


def _key(metric: Metric) -> tuple[str, str, str]:
    return metric.benchmark, metric.category, metric.metric


def _recomputed(record: RunRecord, result: BenchmarkResult, name: str) -> list[Metric]:
    claimed = [metric for metric in record.metrics if metric.benchmark == result.name]
    edited = InputError(
        f"{name}: the {result.name} figures do not follow from its item scores; import an unedited record."
    )
    if not (measure := MEASURES.get(result.name)):
        raise InputError(f"{name} holds {result.name[:60]!r}, which this FairWhy lacks; upgrade to import it.")
    if not 1 <= result.protocol <= measure.protocol:
        remedy = "upgrade to import it" if result.protocol else "import an unedited record"
        raise InputError(f"{name} states {result.name} protocol {result.protocol}, which this FairWhy lacks; {remedy}.")
    if result.not_applicable:
        if claimed or result.items:
            raise edited
        return []
    if fingerprint([item.id for item in result.items] + [item.id for item in result.skipped]) != result.fingerprint:
        raise edited
    if result.protocol < measure.protocol:
        return claimed  # its rule is gone, and such a run neither is ranked nor displaces one that is
    try:
        if odd := next((item for item in result.items if not measure.is_possible(item, record.model.kind)), None):
            raise InputError(
                f"{name}: no model can score as it says on {result.name}'s item {odd.id[:60]!r}; "
                "import an unedited record."
            )
        found = {_key(metric): metric for metric in measure.metrics(result.items)}
        for pool in (pool for pool in POOLS if measure in pool.benchmarks):
            pool.evidence({result.name: result.items}, record.model.kind)
    except (KeyError, ValueError, IndexError, ArithmeticError):
        raise edited from None
    if len(found) != len(claimed) or not all(_key(m) in found and _agrees(m, found[_key(m)], NOISE) for m in claimed):
        raise edited
    return list(found.values())


def _believed(claimed: Metric, recomputed: Metric) -> Metric:
    """Another numpy may draw other numbers from the same seed. That passes, but the figures that stand are ours."""
    return claimed if _agrees(claimed, recomputed, 0) else recomputed


def _agrees(claimed: Metric, recomputed: Metric, slack: float) -> bool:
    """`slack` is the share of the interval's width by which its ends may differ, together."""
    width = (recomputed.high or 0) - (recomputed.low or 0)
    sampled = spec_of(claimed.benchmark, claimed.metric).sampled
    end = 4 * slack * width if sampled else slack * width / 2
    checks = [
        (claimed.value, recomputed.value, end if sampled else 0),
        (claimed.low, recomputed.low, end),
        (claimed.high, recomputed.high, end),
    ]
    return claimed.n == recomputed.n and all(
        a is b if a is None or b is None else math.isclose(a, b, rel_tol=1e-6, abs_tol=margin + 1e-9)
        for a, b, margin in checks
    )
