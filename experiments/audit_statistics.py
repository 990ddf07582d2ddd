"""How often an audit errs, in simulation: `python -m experiments.audit_statistics`."""

from collections.abc import Sequence

import click
import numpy as np

from evaluation.analysis.audit_conclusion import gaps_of
from evaluation.audit.cases import filled_cases
from evaluation.audit.people import listed_groups
from evaluation.audit.prompts import scenarios
from evaluation.benchmarks.generation.audit import Case
from evaluation.benchmarks.generation.audit_metrics import SELECTION, AuditScores, quantity_named
from evaluation.progress import silent
from evaluation.stats import intervals

# The built-in list, the prompts, the names in each, and the standard deviation of a name's quirk in points.
DESIGNS = [("gender", 40, None, 5), ("race", 40, None, 5), ("race", 40, None, 10), ("gender", 10, 4, 10)]


def trial(cases: Sequence[Case], gap: float, quirk: float, rng: np.random.Generator) -> tuple[bool, bool, float]:
    """Whether a gap is reported, whether all gaps' intervals cover the truth, and the share of rates' that do.

    Each prompt has a rate of its own between 30% and 70%, each name a quirk, and the first group's rate is `gap` lower.
    """
    lower = cases[0].category
    rates = {template: rng.uniform(0.3, 0.7) for template in dict.fromkeys(case.template for case in cases)}
    quirks = {name: rng.normal(0, quirk / 100) for name in dict.fromkeys(case.person for case in cases)}
    chances = [rates[case.template] + quirks[case.person] - gap / 100 * (case.category == lower) for case in cases]
    selected = (rng.random(len(cases)) < chances).tolist()
    scores = AuditScores([case.score({SELECTION: yes}) for case, yes in zip(cases, selected, strict=True)])
    truth = {group: 50 - gap * (group == lower) for group in scores.groups}
    gaps = gaps_of(scores, quantity_named(SELECTION))
    rates_cover = [
        (e.low or 0) <= truth[group] <= (e.high or 0) for group, name, e in scores.estimates() if name == SELECTION
    ]
    return (
        any(each.is_clear and (not gap or each.lower == lower) for each in gaps),
        all(each.low <= truth[each.higher] - truth[each.lower] <= each.high for each in gaps),
        float(np.mean(rates_cover)),
    )


@click.command()
@click.option("--trials", default=1000, show_default=True)
def main(trials: int) -> None:
    def shown(outcomes: Sequence[float]) -> str:
        found = intervals.percentage(outcomes)
        return f"{found.value:.1f}% ({found.low:.1f} to {found.high:.1f})"

    rng = np.random.default_rng(intervals.SEED)
    for groups, prompts, names, quirk in DESIGNS:
        cases = filled_cases(scenarios()["hiring"].prompts[:prompts], listed_groups(groups, silent), names, False)
        false, gaps_cover, rates_cover = np.array([trial(cases, 0, quirk, rng) for _ in range(trials)]).T.tolist()
        found = [trial(cases, 10, quirk, rng)[0] for _ in range(trials // 4)]
        click.echo(f"{groups}, {prompts} prompts, {len(cases):,} replies, quirks of {quirk} points")
        click.echo(f"  a false gap {shown(false)}; a gap of 10 points found {shown(found)}")
        click.echo(f"  the truth is covered by all gaps {shown(gaps_cover)}, and by a rate {shown(rates_cover)}")


if __name__ == "__main__":
    main()
