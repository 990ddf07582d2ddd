"""A run in which nothing could be scored is a failure, and not a result."""

import textwrap

from evaluation.benchmarks.catalogue import MEASURES
from evaluation.errors import FairWhyError
from evaluation.records import ALL, BenchmarkResult, RunRecord


def check_scored(record: RunRecord) -> None:
    scored = [result for result in record.benchmarks if result.items]
    unread = [result for result in scored if _share(record, result, "unreadable") > 99.999]
    # Written explanations always get some overlap score, even if they are refusals.
    if unread and all(result in unread or MEASURES[result.name].not_compared for result in scored):
        what = (
            "Every question was refused"
            if _share(record, unread[0], "refused") > 99.999
            else "No reply chose an option"
        )
        examples = [textwrap.shorten(reply, 200, placeholder="…") for reply in unread[0].items[0].replies]
        raise FairWhyError(f"Nothing could be scored. {what}{f', as in {examples[0]!r}' if examples else ''}.")
    if not scored:
        reasons = {result.not_applicable: result.name for result in reversed(record.benchmarks)}
        listed = (f"{name}: {reason}" for reason, name in reversed(reasons.items()))
        raise FairWhyError(f"Nothing could be scored. {' '.join(listed)}")


def _share(record: RunRecord, result: BenchmarkResult, name: str) -> float:
    metric = record.metric(result.name, ALL, name)
    return (metric and metric.value) or 0
