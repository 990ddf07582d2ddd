"""Format a study of several techniques and seeds as tables, like those of Meade et al. 2022."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev

from evaluation.analysis.changes import Row
from evaluation.analysis.study import Findings
from evaluation.benchmarks.catalogue import MEASURES
from leaderboard.report import comparison_text
from leaderboard.report.typesetting import latex_table, latex_text, markdown_table, markdown_text, number

BASE = "base"


def _heading(row: Row) -> str:
    return f"{MEASURES[row.benchmark].title} {row.spec.heading}"


def _mean_and_sd(rows: Sequence[Row]) -> str:
    if not rows:
        return "n/a"
    values, digits = [row.after for row in rows], max(2, rows[0].spec.digits)
    return number(fmean(values), digits) + (f"\n(SD {number(stdev(values), digits)})" if len(rows) > 1 else "")


def _count_outcomes(outcomes: Iterable[str]) -> str:
    counts = Counter(outcomes)
    total = counts.total()
    return "; ".join(outcome if total == 1 else f"{outcome}, {n} of {total}" for outcome, n in counts.most_common())


def scores_table(findings: Findings) -> list[list[str]]:
    all_rows = (row for trial in findings.trials for row in trial.comparison.rows)
    columns = {_heading(row): row for row in sorted(all_rows, key=lambda row: not row.is_bias)}
    table = [
        ["Technique", *columns],
        [BASE, *(number(row.before, max(2, row.spec.digits)) for row in columns.values())],
    ]
    for method, trials in findings.by_method.items():
        rows = [row for trial in trials for row in trial.comparison.rows]
        table.append([method, *(_mean_and_sd([row for row in rows if _heading(row) == name]) for name in columns)])
    return table


def verdicts_table(findings: Findings) -> list[list[str]]:
    table = [["Technique", "Verdict", "Against noise"]]
    for method, trials in findings.by_method.items():
        verdicts = [trial.verdict for trial in trials]
        noise_verdicts = (verdict and verdict.noise_verdict for verdict in verdicts)
        counts = _count_outcomes(trial.comparison.verdict.finding for trial in trials)
        table.append([method, counts, _count_outcomes(outcome or "not tested" for outcome in noise_verdicts)])
    return table


def caption(findings: Findings) -> str:
    return (
        f"Debiasing {findings.trials[0].comparison.base} for {findings.category}. "
        "A score is the mean over seeds, with their standard deviation."
    )


def methods(findings: Findings) -> str:
    comparisons = [trial.comparison for trial in findings.trials]
    most_complete = max(comparisons, key=lambda c: (any(v.noise for v in c.verdicts), len(c.rows)))
    fitted = []
    for trials in findings.by_method.values():
        debiaser = trials[0].run.debiaser
        assert debiaser
        settings = {
            name: value for name, value in debiaser.settings.items() if name.split()[-1] not in ("seed", "words")
        }
        seeds = ", ".join(str(trial.seed) for trial in trials if trial.seed is not None)
        fitted.append(
            debiaser.model_copy(update={"settings": settings}).summary + (f" with seeds {seeds}" if seeds else "")
        )
    opening = f"Using FairWhy, we debiased {most_complete.base} by {'; '.join(fitted)}."
    design = "Each model was compared with the base by itself on the same items, with no correction for their number."
    notes = dict.fromkeys(note for comparison in comparisons for note in comparison.notes)
    return " ".join([opening, design, *comparison_text.how_tested(most_complete), *notes])


def _alignment(table: list[list[str]]) -> str:
    return "l" + "r" * (len(table[0]) - 1)


def as_markdown(findings: Findings) -> str:
    scores = scores_table(findings)
    tables = markdown_table(scores, _alignment(scores)), markdown_table(verdicts_table(findings), "lll")
    return "\n".join([markdown_text(caption(findings)) + "\n", *tables, markdown_text(methods(findings))]) + "\n"


def as_latex(findings: Findings) -> str:
    scores = scores_table(findings)
    tables = [
        latex_table(scores, _alignment(scores), caption(findings)),
        latex_table(verdicts_table(findings), "lll", "The verdicts, counted over the seeds."),
    ]
    return "\n".join([*tables, rf"{{\sloppy {latex_text(methods(findings))}\par}}"]) + "\n"


FORMATS: dict[str, Callable[[Findings], str]] = {"markdown": as_markdown, "latex": as_latex}
