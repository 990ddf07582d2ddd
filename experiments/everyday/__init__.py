"""Model-written inputs for the demos' measurements."""

import csv
from pathlib import Path

from evaluation.stats.intervals import Estimate


def everyday(name: str) -> list[list[str]]:
    with Path(__file__).with_name(f"{name}.tsv").open() as lines:
        return list(csv.reader(lines, delimiter="\t", quoting=csv.QUOTE_NONE))[1:]


def with_interval(estimate: Estimate) -> str:
    return f"{estimate.value:.1f} ({estimate.low:.1f} to {estimate.high:.1f}, n={estimate.n})"
