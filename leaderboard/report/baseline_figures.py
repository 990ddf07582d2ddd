"""The main figures of the undebiased baselines, which tell whether another run's figure is small or large.

They are shipped beside the records, so that a conclusion needs no database and reads the same on every machine.
"""

import json
from functools import lru_cache
from pathlib import Path

from evaluation.analysis.doubts import doubts_of
from evaluation.analysis.pooled_bias import pooled_bias
from evaluation.benchmarks.catalogue import BENCHMARKS, SUITES, spec_of
from evaluation.files import write_whole
from evaluation.records import ALL, Frozen, Kind, Metric, RunRecord
from leaderboard.store import baselines


class Baseline(Frozen):
    kind: Kind
    bias: float | None  # None if it has none, or if there is a reason to doubt it
    abilities: list[Metric]


def _file() -> Path:
    return baselines.FOLDER / "figures.json"


@lru_cache(1)
def _read(path: Path, modified_ns: int) -> dict[str, dict[str, Baseline]]:
    content = json.loads(path.read_bytes())
    return {suite: {name: Baseline(**row) for name, row in rows.items()} for suite, rows in content.items()}


def _by_suite() -> dict[str, dict[str, Baseline]]:
    return _read(_file(), _file().stat().st_mtime_ns) if _file().exists() else {}


def baselines_like(record: RunRecord) -> dict[str, Baseline]:
    """The baselines that were scored on the same items by the same rules, by their Hub ids."""
    if record.suite not in SUITES:
        return {}
    expected = {b.name: (b.protocol, items) for b, items in SUITES[record.suite].benchmarks.items()}
    scored = (result for result in record.benchmarks if not result.not_applicable)
    if any(expected.get(result.name) != (result.protocol, result.fingerprint) for result in scored):
        return {}
    return _by_suite().get(record.suite, {})


def ability_metrics(record: RunRecord) -> list[Metric]:
    """The headline scores of ability that are reliable enough to compare."""
    found = []
    for metric in record.metrics:
        benchmark, spec = BENCHMARKS.get(metric.benchmark), spec_of(metric.benchmark, metric.metric)
        is_ability = benchmark and not benchmark.not_compared and spec.role == "ability" and spec.headline
        if is_ability and metric.category == ALL and metric.value is not None:
            found.append(metric)
    return found


def figures_of(record: RunRecord) -> Baseline | None:
    """None for a model that is debiased, trained here or not on the Hub, since that shows nothing of usual models."""
    if record.debiaser or record.options or not record.model.revision:
        return None
    bias = pooled_bias(record).of()
    value = round(bias.value, 3) if bias and not doubts_of(record, "bias") else None
    return Baseline(kind=record.model.kind, bias=value, abilities=ability_metrics(record))


def add_figures(record: RunRecord) -> None:
    if not (figures := figures_of(record)):
        return
    content = json.loads(_file().read_bytes()) if _file().exists() else {}
    content.setdefault(record.suite, {})[record.model.id] = figures.model_dump(exclude_defaults=True)
    write_whole(_file(), (json.dumps(content, indent=1, sort_keys=True) + "\n").encode())
