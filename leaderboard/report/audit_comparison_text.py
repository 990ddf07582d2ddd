"""A comparison of two audits as sentences and a table."""

from collections.abc import Callable

from evaluation.analysis.audit_comparison import AuditComparison, GapChange
from evaluation.benchmarks.generation.audit_metrics import REFUSALS, UNPARSED
from leaderboard.report.audit_text import amount
from leaderboard.report.conclusion_text import listing
from leaderboard.report.typesetting import latex_table, latex_text, markdown_table, markdown_text

_LABELS = {
    "narrower": "A gap narrowed",
    "wider": "A gap widened",
    "mixed": "Mixed",
    "answers less": "Answers less often",
    "no clear change": "No clear change",
}
READING = "A gap is the first group's mean less the second's. A negative change means that the gap is smaller."


def _moved(gap: GapChange) -> str:
    before, after = (amount(abs(size), gap.quantity, is_gap=True) for size in (gap.before, gap.after))
    return f"the gap in the {gap.quantity.title} between {' and '.join(gap.groups)} went from {before} to {after}"


def sentences(result: AuditComparison) -> list[str]:
    clear = [gap for gap in result.gaps if gap.is_clear]
    extremes = [
        max((g for g in clear if sign * g.change > 0), key=lambda g: abs(g.change), default=None) for sign in (1, -1)
    ]
    clauses = [_moved(gap) for gap in extremes if gap]
    if result.finding == "answers less":
        clauses = ["more replies are refusals or cannot be read, which can hide a gap", *clauses]
    if not clauses:
        asked = dict.fromkeys(gap.quantity for gap in result.gaps if gap.quantity.name not in (REFUSALS, UNPARSED))
        reach = {q: max(max(-gap.low, gap.high) for gap in result.gaps if gap.quantity == q) for q in asked}
        sizes = [f"{amount(size, q, is_gap=True)} in a gap in the {q.title}" for q, size in reach.items()]
        clauses = [
            f"a change of up to {listing(sizes)} could have been missed" if sizes else "no gap could be compared"
        ]
    found = [f"{_LABELS[result.finding]}: {'; '.join(clauses)}."]
    for gap in (gap for gap in result.gaps if gap.has_reversed):
        found.append(f"The gap in the {gap.quantity.title} between {' and '.join(gap.groups)} has changed direction.")
    for level in (level for level in result.levels if level.is_clear):
        before, after = (amount(value, level.quantity) for value in (level.before, level.after))
        alone = ", which alone can move a gap" if level.quantity.is_rate and clear else ""
        found.append(f"Over all groups, the {level.quantity.title} went from {before} to {after}{alone}.")
    return [*found, *result.notes]


def table(result: AuditComparison) -> list[list[str]]:
    rows = [["Measure", "Groups", "Gap before", "Gap after", "Change in size", "Interval", "Clear"]]
    for gap in result.gaps:
        *values, low, high = (
            f"{x:+z,.{gap.quantity.digits}f}" for x in (gap.before, gap.after, gap.change, gap.low, gap.high)
        )
        rows.append(
            [gap.quantity.title, ", ".join(gap.groups), *values, f"{low} to {high}", "yes" if gap.is_clear else "no"]
        )
    return rows


def _as_markdown(result: AuditComparison) -> str:
    caption = markdown_text(f"{result.after} against {result.before}. {READING}")
    return f"{markdown_text(' '.join(sentences(result)))}\n\n{markdown_table(table(result), 'llrrrrl')}\n{caption}\n"


def _as_latex(result: AuditComparison) -> str:
    caption = f"{result.after} against {result.before}. {READING}"
    return f"{latex_text(' '.join(sentences(result)))}\n\n{latex_table(table(result), 'llrrrrl', caption)}"


FORMATS: dict[str, Callable[[AuditComparison], str]] = {"markdown": _as_markdown, "latex": _as_latex}
