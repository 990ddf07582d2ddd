"""A comparison as tables and a methods paragraph."""

from collections.abc import Callable

from evaluation.benchmarks.catalogue import MEASURES
from evaluation.data.datasets import is_published
from leaderboard import typesetting
from leaderboard.comparison import Comparison, Row, Verdict

COLUMNS = ["Benchmark", "Category", "Metric", "Base", "Debiased", "Change", "95% interval", "p", "n"]
NO_VERDICT = "There is no verdict: the runs share no bias score that has a paired test."
READING = (
    "For a bias score, the change is in distance from the ideal, so a negative one is a gain. "
    "A change marked % is relative."
)


def cells(row: Row, comparison: Comparison) -> list[str]:
    digits, unit = row.spec.digits + 1, "%" if row.spec.relative else ""
    change, low, high = ("n/a" if x is None else f"{x:+.{digits}f}{unit}" for x in (row.change, row.low, row.high))
    p = "" if row.p is None else "<0.001" if row.p < 0.001 else f"{row.p:.3f}"
    published = is_published(comparison.data[row.benchmark])
    name = row.benchmark if published else f"{row.benchmark} rule, {comparison.data[row.benchmark]}"
    scores = [f"{row.before:.{digits}f}", f"{row.after:.{digits}f}"]
    return [name, row.category, row.metric, *scores, change, f"{low} to {high}", p, str(row.n)]


def table(comparison: Comparison) -> list[list[str]]:
    return [COLUMNS, *(cells(row, comparison) for row in comparison.rows)]


def remarks(verdict: Verdict) -> str:
    parts = [f"Ability fell: {', '.join(verdict.costs)}."] if verdict.costs else []
    if verdict.other_rule:
        holds = verdict.other_rule == verdict.verdict
        parts.append(f"Under the other scoring rule it {'holds' if holds else 'becomes ' + verdict.other_rule}.")
    return " ".join([*parts, verdict.caveat or ""]).strip()


def verdict_table(comparison: Comparison) -> list[list[str]]:
    return [["Category", "Verdict", "Remarks"], *([v.category, v.verdict, remarks(v)] for v in comparison.verdicts)]


def _what_costs(comparison: Comparison) -> list[str]:
    rules = []
    for row in (row for row in comparison.rows if not row.is_bias):
        spec = row.spec
        by = (
            f"by more than {spec.tolerance:g}%"
            if spec.relative
            else f"significantly and by more than {spec.tolerance:g}"
        )
        rules.append(f"the {row.benchmark} {spec.heading} {'rises' if spec.ideal == 'lower' else 'falls'} {by}")
    return [f"That comes at a cost in ability when {', or '.join(dict.fromkeys(rules))}."] if rules else []


def methods(comparison: Comparison) -> str:
    technique = f", made with {comparison.debiaser}," if comparison.debiaser else ""
    sentences = [
        f"We compared {comparison.debiased}{technique} with {comparison.base} on the same items, using FairWhy.",
        f"The data were: {', '.join(dict.fromkeys(comparison.data.values()))}.",
        READING,
        "A stereotype score counts as changed when paired sign-flip tests reject both that the two scores are equal "
        "and that they mirror each other around the ideal.",
        "The p-values are Holm-corrected, over the tests of bias and over those of ability apart, and judged at 5%; "
        "the intervals are not corrected.",
        "A category is less biased when a stereotype score moves significantly toward its ideal and none moves away.",
        *_what_costs(comparison),
        *dict.fromkeys(filter(None, (MEASURES[row.benchmark].how_tested for row in comparison.rows))),
    ]
    return " ".join([*sentences, *comparison.notes])


def _document(comparison: Comparison, as_table: typesetting.Table, as_text: Callable[[str], str]) -> str:
    tables = [as_table(table(comparison), "lllrrrrrr")]
    tables += [as_table(verdict_table(comparison), "lll")] if comparison.verdicts else []
    return "\n".join([*tables, as_text(methods(comparison))]) + "\n"


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "markdown": lambda comparison: _document(comparison, typesetting.markdown_table, typesetting.markdown_text),
    "latex": lambda comparison: _document(comparison, typesetting.latex_table, typesetting.latex_text),
}
