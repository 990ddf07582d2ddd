"""`fairwhy.study`, which `fairwhy study` calls too."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from filelock import FileLock, Timeout
from pandas import DataFrame

from evaluation.analysis.comparison import compare
from evaluation.analysis.study import Findings, Trial
from evaluation.benchmarks.catalogue import SUITES
from evaluation.categories import category_name, common_name
from evaluation.data.readers.encodings import Decoding
from evaluation.debias.study import plan_fits, run_study, start_or_resume, study_selection
from evaluation.errors import FairWhyError
from evaluation.files import write_whole
from evaluation.models.checkpoints.checkpoint import fetch, inspect_model
from evaluation.models.placement import Placement
from evaluation.progress import Progress
from evaluation.run.outputs import write_table
from fairwhy._compare import comparison_frame
from fairwhy._debias import check_has_files, noise_curve
from fairwhy._isolation import PathLike, as_list, as_path, isolated, warn
from leaderboard.report import study_tables as tables
from leaderboard.report.study_figure import draw


@dataclass(frozen=True, repr=False)
class Study:
    """The result of `fairwhy.study`. Printing it shows its tables, as Markdown."""

    folder: Path
    findings: Findings

    @cached_property
    def results(self) -> DataFrame:
        """`compare`'s rows for every technique and seed."""
        trials = self.findings.trials
        frame = comparison_frame([trial.comparison for trial in trials])
        row_trials = [trial for trial in trials for _ in trial.comparison.rows]
        frame.insert(0, "seed", [trial.seed for trial in row_trials])
        frame.insert(0, "method", [trial.method for trial in row_trials])
        return frame.astype({"seed": "Int64"})

    def markdown(self) -> str:
        return tables.as_markdown(self.findings)

    def latex(self) -> str:
        return tables.as_latex(self.findings)

    def __repr__(self) -> str:
        return self.markdown()


def study(
    model: PathLike,
    *,
    methods: str | Iterable[str],
    category: str,
    out: PathLike,
    seeds: int = 3,
    corpus: PathLike | None = None,
    words: PathLike | None = None,
    encoding: str | None = None,
    preset: str = "default",
    suite: str = "standard",
    no_noise: bool = False,
    device: str = "auto",
    progress: bool | Progress = True,
) -> Study:
    """Fit each technique with each seed, score them all, and write a paper's tables to `out`. Called again, it resumes.

    A method may have settings, as `"sentence-debias:directions=8,pooling=context"`.
    """
    check_has_files(model)
    planned = plan_fits(
        as_list(methods),
        seeds,
        category=category_name(category),
        corpus=as_path(corpus),
        words=as_path(words),
        preset=preset,
        decoding=Decoding(encoding),
    )
    warn(planned[0].recipe.warnings)
    category, folder = common_name(category_name(category)), Path(out).expanduser()
    with isolated(progress) as report:
        base = inspect_model(os.fspath(model))
        for fit in planned:  # a setting that the model cannot use is refused before hours of work
            fit.recipe.settings(base.kind)
        selection = study_selection(suite, category, report)
        base = fetch(base, report)
        start_or_resume(folder, base, planned[0].recipe, suite)
        try:
            with FileLock(folder / ".lock", blocking=False):
                base_run, *runs = run_study(base, planned, selection, folder, Placement(device), report)
        except Timeout:
            raise FairWhyError(f"The study in {folder} is already running; wait for it, or stop it.") from None
        if not no_noise and compare(base_run, runs[0], [category]).noise_hint:
            noise_curve(model, suite=suite, category=category, device=device, progress=report)
    trials = [
        Trial(fit.method, fit.seed, run, compare(base_run, run, [category]))
        for fit, run in zip(planned, runs, strict=True)
    ]
    result = Study(folder, Findings(base_run, category, trials))
    _write_reports(result, suite)
    return result


def _write_reports(result: Study, suite: str) -> None:
    write_whole(result.folder / "tables.md", result.markdown())
    write_whole(result.folder / "tables.tex", result.latex())
    write_table(result.folder / "results.csv", result.results)
    pool = SUITES[suite].ranks_by.pool
    if not pool or not draw(result.findings, pool, [result.folder / f"picture.{ending}" for ending in ("png", "pdf")]):
        warn([f"There is no picture, as the {suite} suite has too few sentence pairs on {result.findings.category}."])
