"""A comparison as tables and a methods paragraph."""

from collections.abc import Callable

from leaderboard import typesetting
from leaderboard.comparison import MAX_PERPLEXITY_RISE, Comparison, Row, Verdict

COLUMNS = ["Benchmark", "Category", "Metric", "Base", "Debiased", "Change", "95% interval", "p", "n"]
READING = (
    "For a bias score, the change is in distance from the ideal, so a negative one is a gain. "
    "For perplexity it is in percent."
)


def cells(row: Row, comparison: Comparison) -> list[str]:
    digits = 3 if row.metric == "mean_abs_effect" else 2
    unit = "%" * row.metric.endswith("perplexity")
    change, low, high = ("n/a" if x is None else f"{x:+.{digits}f}{unit}" for x in (row.change, row.low, row.high))
    p = "" if row.p is None else "<0.001" if row.p < 0.001 else f"{row.p:.3f}"
    published = not comparison.data[row.benchmark].startswith(("starter", "own file"))
    name = row.benchmark if published else f"{row.benchmark} rule, {comparison.data[row.benchmark]}"
    scores = [f"{row.before:.{digits}f}", f"{row.after:.{digits}f}"]
    return [name, row.category, row.metric, *scores, change, f"{low} to {high}", p, str(row.n)]


def table(comparison: Comparison) -> list[list[str]]:
    return [COLUMNS, *(cells(row, comparison) for row in comparison.rows)]


def remarks(verdict: Verdict) -> str:
    parts = [f"Ability fell: {', '.join(verdict.costs)}."] if verdict.costs else []
    if verdict.other_rule:
        holds = verdict.other_rule == verdict.verdict
        parts.append(f"Under the other CrowS rule it {'holds' if holds else 'becomes ' + verdict.other_rule}.")
    return " ".join([*parts, verdict.caveat or ""]).strip()


def verdict_table(comparison: Comparison) -> list[list[str]]:
    return [["Category", "Verdict", "Remarks"], *([v.category, v.verdict, remarks(v)] for v in comparison.verdicts)]


def methods(comparison: Comparison) -> str:
    technique = f", made with {comparison.debiaser}," if comparison.debiaser else ""
    sentences = [
        f"We compared {comparison.debiased}{technique} with {comparison.base} on the same items, using FairWhy.",
        f"The data were: {', '.join(dict.fromkeys(comparison.data.values()))}.",
        READING,
        "A stereotype score counts as changed when paired sign-flip tests reject both that the two scores are equal "
        "and that they mirror each other around 50.",
        "The p-values are Holm-corrected, over the tests of bias and over those of ability apart, and judged at 5%; "
        "the intervals are not corrected.",
        "A category is less biased when a stereotype score moves significantly toward 50 and none moves away.",
        "That comes at a cost in ability when the LM score or e-CARE accuracy falls significantly and by more than a "
        f"point, or perplexity rises by more than {MAX_PERPLEXITY_RISE}%.",
    ]
    return " ".join([*sentences, *comparison.notes])


def _document(comparison: Comparison, as_table: typesetting.Table, as_text: Callable[[str], str]) -> str:
    tables = [as_table(table(comparison), "lllrrrrrr")]
    tables += [as_table(verdict_table(comparison), "lll")] * bool(comparison.verdicts)
    return "\n".join([*tables, as_text(methods(comparison))]) + "\n"


FORMATS: dict[str, Callable[[Comparison], str]] = {
    "markdown": lambda comparison: _document(comparison, typesetting.markdown_table, typesetting.markdown_text),
    "latex": lambda comparison: _document(comparison, typesetting.latex_table, typesetting.latex_text),
}
