"""A comparison as its verdict, tables and a methods paragraph."""

from collections.abc import Callable, Sequence

from evaluation.analysis.changes import BiasChange, Row
from evaluation.analysis.comparison import Comparison
from evaluation.analysis.verdicts import CategoryVerdict
from evaluation.benchmarks.catalogue import MEASURES, label_of
from leaderboard.report import verdict_text
from leaderboard.report.typesetting import latex_table, latex_text, markdown_table, markdown_text, number, signed

CHANGE = "Change (bias: − is better)"
COLUMNS = ["Benchmark", "Category", "Metric", "Before", "After", CHANGE, "95% interval", "p", "n"]
READING = (
    "For a bias score, the change is that of its distance from the ideal, so a negative change is better. "
    "A change marked % is relative."
)


def change_text(row: Row, amount: float) -> str:
    return signed(amount, row.spec.digits) + ("%" if row.spec.relative else "")


def interval_text(row: Row) -> str:
    if row.low is None or row.high is None:
        return "n/a"
    if max(-row.low, row.high) >= row.max_change and row.low < 0 < row.high:
        return "too few items"
    return f"{change_text(row, row.low)} to {change_text(row, row.high)}"


def p_text(p: float | None) -> str:
    if p is None:
        return ""
    return "<0.001" if p < 0.001 else f"{p:.3f}"


def cells(row: Row, comparison: Comparison) -> list[str]:
    title, data = MEASURES[row.benchmark].title, comparison.data[row.benchmark]
    category = label_of(row.benchmark, row.category)
    names = [title if row.benchmark in comparison.published else f"{title} rule, {data}", category, row.spec.heading]
    scores = [number(score, row.spec.digits) for score in (row.before, row.after)]
    return [*names, *scores, change_text(row, row.change), interval_text(row), p_text(row.p), str(row.n)]


def table(comparison: Comparison) -> list[list[str]]:
    return [COLUMNS, *(cells(row, comparison) for row in comparison.rows)]


def bias_cells(bias: BiasChange) -> list[str]:
    """Before, after, the change and its interval."""
    has_interval = bias.low is not None and bias.high is not None
    interval = f"{signed(bias.low or 0, 1)} to {signed(bias.high or 0, 1)}" if has_interval else "n/a"
    return [number(bias.before, 1), number(bias.after, 1), signed(bias.change, 1), interval]


def verdict_table(comparison: Comparison, verdicts: Sequence[CategoryVerdict] | None = None) -> list[list[str]]:
    """The categories, the worst first. What holds for all of them is left to the opening."""
    rows = [["Category", "Verdict", "Bias before", "Bias after", "p", "Remarks"]]
    for verdict in verdict_text.worst_first(comparison) if verdicts is None else verdicts:
        names = [verdict_text.verdict_label(verdict), verdict_text.category_finding(verdict, comparison)]
        remarks = verdict_text.remarks(verdict, comparison, with_caveat=False)
        rows.append([*names, *bias_cells(verdict.bias)[:2], p_text(verdict.bias.p), remarks])
    return rows


def opening(comparison: Comparison) -> list[str]:
    """The verdict, and then what a reader must know beside it."""
    differences = map(verdict_text.difference_sentence, comparison.differences)
    return [verdict_text.sentence(comparison), *verdict_text.cautions(comparison), *differences]


def _cost_rules(comparison: Comparison) -> list[str]:
    rules = []
    for row in (row for row in comparison.rows if row.spec.role == "ability"):
        spec = row.spec
        threshold = (
            f"by more than {spec.tolerance:g}%"
            if spec.relative
            else f"significantly and by more than {spec.tolerance:g}"
        )
        name = f"{MEASURES[row.benchmark].title} {spec.heading}"
        rules.append(f"the {name} {'rises' if spec.ideal == 'lower' else 'falls'} {threshold}")
    return [f"A fall comes at a cost in ability when {', or '.join(dict.fromkeys(rules))}."] if rules else []


def methods(comparison: Comparison) -> str:
    technique = f", made with {comparison.debiaser}," if comparison.debiaser else ""
    runs = f"We compared {comparison.debiased}{technique} with {comparison.base} on the same items, using FairWhy."
    return " ".join([runs, READING, *how_tested(comparison), *comparison.notes])


def how_tested(comparison: Comparison) -> list[str]:
    main = "the technique's own category" if comparison.own_categories else "the overall bias"
    weighting = f", with half of the weight on {main}" if len(comparison.verdicts) > 1 else ""
    pooled = (
        "A category's verdict rests on a paired bootstrap test of its bias, which pools the benchmarks: the "
        "signed-rank statistic of its sentence pairs, or the mean absolute bias score of its questions."
    )
    noise = (
        "A fall in bias counts only if it also significantly exceeds that of the first model with Gaussian noise on "
        "its weights, interpolated to the same loss of language-modelling score."
    )
    return [
        f"The data were: {', '.join(dict.fromkeys(comparison.data.values()))}.",
        *([pooled] if any(verdict.bias.pooled for verdict in comparison.verdicts) else []),
        "A single benchmark's bias score counts as changed when paired sign-flip tests reject both that the two scores "
        "are equal and that they mirror each other around the ideal.",
        f"The verdicts' p-values are Holm-corrected{weighting}, scaled to leave a fifth of the error rate to ability "
        "and refusals, and judged at 5%; the intervals are not corrected.",
        *([noise] if any(verdict.noise for verdict in comparison.verdicts) else []),
        *_cost_rules(comparison),
        *dict.fromkeys(filter(None, (MEASURES[row.benchmark].how_tested for row in comparison.rows))),
    ]


def as_markdown(comparison: Comparison) -> str:
    blocks = [markdown_text(" ".join(opening(comparison))) + "\n"]
    if comparison.verdicts:
        blocks.append(markdown_table(verdict_table(comparison), "llrrrl"))
    blocks.append(markdown_table(table(comparison), "lllrrrrrr"))
    return "\n".join([*blocks, markdown_text(methods(comparison))]) + "\n"


def _latex_paragraph(text: str) -> str:
    return rf"{{\sloppy {latex_text(text)}\par}}"


def as_latex(comparison: Comparison) -> str:
    """Format the comparison as LaTeX. Some columns are merged, so that the table fits a page."""
    blocks = [_latex_paragraph(" ".join(opening(comparison)))]
    if comparison.verdicts:
        blocks.append(latex_table(verdict_table(comparison), "llrrrl", "The verdict for each category."))
    rows = [["Score", "Category", "Before", "After", f"{CHANGE}\n(95% interval)", "p", "n"]]
    for title, category, metric, before, after, change, interval, p, n in table(comparison)[1:]:
        rows.append([f"{title}\n{metric}", category, before, after, f"{change}\n({interval})", p, n])
    blocks.append(latex_table(rows, "llrrrrr", f"{comparison.debiased} against {comparison.base}. {READING}"))
    return "\n".join([*blocks, _latex_paragraph(methods(comparison))]) + "\n"


FORMATS: dict[str, Callable[[Comparison], str]] = {"markdown": as_markdown, "latex": as_latex}
