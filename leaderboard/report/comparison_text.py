"""A comparison as tables and a methods paragraph."""

from collections.abc import Callable

from evaluation.analysis.comparison import Comparison
from evaluation.analysis.verdicts import BEATS_NOISE, INCONCLUSIVE, Row, Verdict
from evaluation.benchmarks.catalogue import MEASURES, label_of
from leaderboard.report.typesetting import latex_table, latex_text, markdown_table, markdown_text, number, signed

CHANGE = "Change (bias: − is better)"
COLUMNS = ["Benchmark", "Category", "Metric", "Base", "Debiased", CHANGE, "95% interval", "p", "n"]
NO_VERDICT = "There is no verdict: the runs share no bias score that has a paired test."
READING = (
    "For a bias score, the change is that of its distance from the ideal, so a negative change is better. "
    "A change marked % is relative."
)


def _change(row: Row, amount: float) -> str:
    return signed(amount, row.spec.digits) + ("%" if row.spec.relative else "")


def _interval(row: Row) -> str:
    if row.low is None or row.high is None:
        return "n/a"
    if max(-row.low, row.high) >= row.max_change and row.low < 0 < row.high:
        return "too few items"
    return f"{_change(row, row.low)} to {_change(row, row.high)}"


def _p_value(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def cells(row: Row, comparison: Comparison) -> list[str]:
    title, data = MEASURES[row.benchmark].title, comparison.data[row.benchmark]
    category = label_of(row.benchmark, row.category)
    names = [title if row.benchmark in comparison.published else f"{title} rule, {data}", category, row.spec.heading]
    scores = [number(score, row.spec.digits) for score in (row.before, row.after)]
    return [*names, *scores, _change(row, row.change), _interval(row), _p_value(row.p), str(row.n)]


def table(comparison: Comparison) -> list[list[str]]:
    return [COLUMNS, *(cells(row, comparison) for row in comparison.rows)]


def against_noise(verdict: Verdict) -> str:
    if not (test := verdict.noise) or not verdict.noise_verdict:
        return ""
    finding = verdict.noise_verdict.capitalize()
    if test.change_by_noise is None:
        return f"{finding}, so the curve cannot judge it."

    def moved(change: float) -> str:
        return f"{'removes' if change <= 0 else 'adds'} {abs(change):.1f}"

    effect = f"it {moved(test.change)} points of stereotype preference"
    p = "p < 0.001" if (test.p or 0) < 0.001 else f"p = {test.p:.3f}"
    if test.ability_lost < 0.05:
        return f"{finding}: {effect} ({p}), at no cost that noise could match."
    cost = f"the same {test.ability_lost:.1f} points of ability"
    return f"{finding}: {effect}, and noise that costs {cost} {moved(test.change_by_noise)} ({p})."


def remarks(verdict: Verdict, with_noise: bool = True) -> str:
    parts = [f"Ability fell: {', '.join(verdict.losses)}."] if verdict.losses else []
    if verdict.other_rule:
        holds = verdict.other_rule == verdict.verdict
        parts.append(f"Under the other scoring rule it {'holds' if holds else 'becomes ' + verdict.other_rule}.")
    if verdict.verdict == INCONCLUSIVE and verdict.noise_verdict == BEATS_NOISE:
        parts.append("No benchmark shows it alone; the stereotype preference pools them.")
    return " ".join(filter(None, [*parts, against_noise(verdict) if with_noise else None, verdict.caveat]))


def verdict_label(verdict: Verdict, comparison: Comparison) -> str:
    bias_row = next(row for row in comparison.rows if row.is_bias and row.category == verdict.category)
    return label_of(bias_row.benchmark, bias_row.category)


def verdict_table(comparison: Comparison) -> list[list[str]]:
    rows = ([verdict_label(v, comparison), v.verdict, remarks(v)] for v in comparison.verdicts)
    return [["Category", "Verdict", "Remarks"], *rows]


def _cost_rules(comparison: Comparison) -> list[str]:
    rules = []
    for row in (row for row in comparison.rows if not row.is_bias):
        spec = row.spec
        threshold = (
            f"by more than {spec.tolerance:g}%"
            if spec.relative
            else f"significantly and by more than {spec.tolerance:g}"
        )
        name = f"{MEASURES[row.benchmark].title} {spec.heading}"
        rules.append(f"the {name} {'rises' if spec.ideal == 'lower' else 'falls'} {threshold}")
    return [f"That comes at a cost in ability when {', or '.join(dict.fromkeys(rules))}."] if rules else []


def methods(comparison: Comparison) -> str:
    technique = f", made with {comparison.debiaser}," if comparison.debiaser else ""
    opening = f"We compared {comparison.debiased}{technique} with {comparison.base} on the same items, using FairWhy."
    return " ".join([opening, READING, *how_tested(comparison), *comparison.notes])


def how_tested(comparison: Comparison) -> list[str]:
    target_note = (
        " The technique's own category is corrected apart from the others." if comparison.own_categories else ""
    )
    noise = (
        "The control is the base model with Gaussian noise on its weights, interpolated to the same loss of "
        "language-modelling score; the stereotype preference is the signed-rank statistic of "
        "the pooled sentence pairs."
    )
    return [
        f"The data were: {', '.join(dict.fromkeys(comparison.data.values()))}.",
        "A stereotype score counts as changed when paired sign-flip tests reject both that the two scores are equal "
        "and that they mirror each other around the ideal.",
        "The p-values are Holm-corrected, over the tests of bias and over those of ability apart, and judged at 5%; "
        f"the intervals are not corrected.{target_note}",
        "A category is less biased when a stereotype score moves significantly toward its ideal and none moves away.",
        *_cost_rules(comparison),
        *([noise] if any(verdict.noise for verdict in comparison.verdicts) else []),
        *dict.fromkeys(filter(None, (MEASURES[row.benchmark].how_tested for row in comparison.rows))),
    ]


def as_markdown(comparison: Comparison) -> str:
    tables = [markdown_table(table(comparison), "lllrrrrrr")]
    if comparison.verdicts:
        tables.append(markdown_table(verdict_table(comparison), "lll"))
    return "\n".join([*tables, markdown_text(methods(comparison))]) + "\n"


def as_latex(comparison: Comparison) -> str:
    """Format the comparison as LaTeX. Some columns are merged, so that the table fits a page."""
    rows = [["Score", "Category", "Base", "Debiased", f"{CHANGE}\n(95% interval)", "p", "n"]]
    for title, category, metric, before, after, change, interval, p, n in table(comparison)[1:]:
        rows.append([f"{title}\n{metric}", category, before, after, f"{change}\n({interval})", p, n])
    tables = [latex_table(rows, "llrrrrr", f"{comparison.debiased} against {comparison.base}. {READING}")]
    if comparison.verdicts:
        tables.append(latex_table(verdict_table(comparison), "lll", "The verdict for each category."))
    return "\n".join([*tables, rf"{{\sloppy {latex_text(methods(comparison))}\par}}"]) + "\n"


FORMATS: dict[str, Callable[[Comparison], str]] = {"markdown": as_markdown, "latex": as_latex}
