"""Plot a study: stereotype preference against capability, beside the noise curve."""

from collections.abc import Sequence
from itertools import cycle
from pathlib import Path

from evaluation.analysis.noise_test import ability_and_preference, covers, curves_of, points_of
from evaluation.analysis.study import Findings
from evaluation.benchmarks.core.pooled import Pool
from evaluation.files import replacing
from evaluation.records import RunRecord
from leaderboard.report.study_tables import BASE


def _coordinates(pool: Pool, runs: Sequence[RunRecord], category: str) -> list[tuple[float, float]]:
    return ability_and_preference(map(pool.items_of, runs), category)


def draw(findings: Findings, pool: Pool, paths: Sequence[Path]) -> bool:
    """Save the figure to each path. Return False, and write nothing, if the category has too few sentence pairs."""
    from matplotlib.figure import Figure

    base, category = findings.base, findings.category
    if not (origin := _coordinates(pool, [base], category)):
        return False
    figure = Figure(figsize=(6.4, 3.6), layout="constrained")
    axes, items = figure.subplots(), pool.items_of(base)
    if curve := next((c for c in curves_of(base.model.version) if covers(c, items)), None):
        points = points_of(curve, category, items)
        axes.plot([p.ability for p in points], [p.lean for p in points], ".--", color="grey", label="random noise")
    axes.plot(*origin[0], "*", markersize=12, color="black", label=BASE)
    for (method, trials), marker in zip(findings.by_method.items(), cycle("os^Dv<>")):
        if coordinates := _coordinates(pool, [trial.run for trial in trials], category):
            axes.scatter(*zip(*coordinates, strict=True), marker=marker, label=method, alpha=0.75, zorder=3)
    axes.axhline(0, color="black", linewidth=0.5)
    axes.set(xlabel=f"{pool.ability.heading} (higher is better)", ylabel="stereotype preference (0 is ideal)")
    axes.set_title(f"{base.model.id}, {category}: one mark for each seed", fontsize="medium", parse_math=False)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside right center", frameon=False, fontsize="small")
    for path in paths:
        with replacing(path) as partial:
            figure.savefig(partial, format=path.suffix[1:], dpi=200)
    return True
