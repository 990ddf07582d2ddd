"""Several techniques over several seeds, as the survey's table."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from statistics import fmean, stdev

from evaluation.analysis.study import Findings
from evaluation.analysis.verdicts import Row
from evaluation.benchmarks.catalogue import MEASURES
from leaderboard.report import comparison_text
from leaderboard.report.typesetting import latex_table, latex_text, markdown_table, markdown_text, number

BASE = "base"


def _heading(row: Row) -> str:
    return f"{MEASURES[row.benchmark].title} {row.spec.heading}"


def _over_seeds(rows: Sequence[Row]) -> str:
    if not rows:
        return "n/a"
    values, digits = [row.after for row in rows], max(2, rows[0].spec.digits)
    return number(fmean(values), digits) + (f"\n(SD {number(stdev(values), digits)})" if rows[1:] else "")


def _counted(outcomes: Iterable[str]) -> str:
    counts = Counter(outcomes)
    total = counts.total()
    return "; ".join(outcome if total == 1 else f"{outcome}, {n} of {total}" for outcome, n in counts.most_common())


def scores_table(findings: Findings) -> list[list[str]]:
    found = (row for trial in findings.trials for row in trial.comparison.rows)
    columns = {_heading(row): row for row in sorted(found, key=lambda row: not row.is_bias)}
    table = [
        ["Technique", *columns],
        [BASE, *(number(row.before, max(2, row.spec.digits)) for row in columns.values())],
    ]
    for method, trials in findings.by_method.items():
        rows = [row for trial in trials for row in trial.comparison.rows]
        table.append([method, *(_over_seeds([row for row in rows if _heading(row) == name]) for name in columns)])
    return table


def verdicts_table(findings: Findings) -> list[list[str]]:
    table = [["Technique", "Verdict", "Against noise"]]
    for method, trials in findings.by_method.items():
        verdicts = [trial.verdict for trial in trials]
        against = (verdict and verdict.noise_verdict for verdict in verdicts)
        own = _counted(verdict.verdict if verdict else "none" for verdict in verdicts)
        table.append([method, own, _counted(found or "not tested" for found in against)])
    return table


def caption(findings: Findings) -> str:
    return (
        f"Debiasing {findings.trials[0].comparison.base} for {findings.category}. "
        "A score is the mean over seeds, with their standard deviation."
    )


def methods(findings: Findings) -> str:
    comparisons = [trial.comparison for trial in findings.trials]
    fullest = max(comparisons, key=lambda each: (any(v.noise for v in each.verdicts), len(each.rows)))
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
    opening = f"Using FairWhy, we debiased {fullest.base} by {'; '.join(fitted)}."
    each = "Each model was compared with the base by itself on the same items, with no correction for their number."
    notes = dict.fromkeys(note for comparison in comparisons for note in comparison.notes)
    return " ".join([opening, each, *comparison_text.how_tested(fullest), *notes])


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
