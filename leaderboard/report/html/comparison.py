"""The HTML of a comparison of two runs, and the choices in the menus that select the runs."""

from collections.abc import Mapping
from dataclasses import dataclass

from evaluation.analysis import verdicts
from evaluation.analysis.comparison import Comparison, compare, technique_categories
from evaluation.benchmarks.catalogue import MEASURES, spec_of
from evaluation.errors import InputError
from evaluation.records import ALL, Metric, RunRecord
from leaderboard.board.item_browser import flipped_items
from leaderboard.board.names import PLAIN
from leaderboard.board.run_search import base_run, run_label, runs_of
from leaderboard.report import comparison_text
from leaderboard.report.html.rendering import render
from leaderboard.store.lookup import further_runs
from leaderboard.store.runs import load_run

LISTED_RUNS = 500
SHOWN_FLIPS = 25
EVERY_CATEGORY = "every category"


def comparison_html(
    result: Comparison, base: RunRecord, debiased: RunRecord, link: Mapping[str, object] | None = None
) -> str:
    """Render a comparison's verdicts and tables. This needs no database.

    `link` holds the URL parameters that lead back to the comparison, if it has a URL.
    """
    return render(
        "comparison",
        result=result,
        names=[_short_name(base), _short_name(debiased)],
        text=comparison_text,
        tone=_css_class,
        exports={name: write(result) for name, write in comparison_text.FORMATS.items()},
        link=link,
    )


def flipped_items_html(result: Comparison | None) -> str:
    """Render the items on which the two runs prefer different sentences."""
    return render("items", sections=flipped_items(result, SHOWN_FLIPS) if result else [])


def comparison_page(base_id: object, debiased_id: object, category: str) -> tuple[str, Comparison]:
    """Compare two stored runs, whose ids a visitor may have typed, and return the HTML with the result."""
    base, debiased = _load(base_id), _load(debiased_id)
    result = compare(base, debiased, [] if category == EVERY_CATEGORY else [category], further_runs(base, debiased))
    link = {"base": base_id, "debiased": debiased_id, "category": category}
    return comparison_html(result, base, debiased, link), result


@dataclass(frozen=True)
class Menus:
    suite: str
    runs: list[tuple[str, str]]  # (label, id)
    base_id: str | None
    categories: list[str]
    category: str


def menus_for(suite: str, debiased_id: str | None, base_id: str | None = None, category: str | None = None) -> Menus:
    """Fill the menus. The debiased run sets the suite, and is the source of a base or category that is not given."""
    try:
        record = _load(debiased_id, items=False)
    except InputError:
        record = None
    tested, targeted = [], []
    if record:
        suite = record.suite
        base_id = base_id or str(base_run(int(str(debiased_id))) or "")
        names = {metric.category for metric in record.metrics if _is_tested_bias(metric)}
        tested = sorted(names, key=lambda name: (name != ALL, name))
        targeted = [name for name in technique_categories(record) if name in tested]
    category = category or (targeted[0] if len(targeted) == 1 else EVERY_CATEGORY)
    runs = [(f"{run_label(run)} (run {run['id']})", str(run["id"])) for run in runs_of(None, LISTED_RUNS, suite=suite)]
    return Menus(suite, sorted(runs), base_id, [EVERY_CATEGORY, *tested], category)


def newest_debiased_run(suite: str) -> str:
    """Return the id of the suite's newest debiased run whose base model has a run too, or an empty string."""
    for run in runs_of(None, LISTED_RUNS, suite=suite):
        if run["technique"] != PLAIN and base_run(run["id"]):
            return str(run["id"])
    return ""


def _load(run_id: object, items: bool = True) -> RunRecord:
    if not str(run_id).isdecimal() or len(str(run_id)) > 18:
        raise InputError("Choose two runs from the lists, or type their numbers.")
    return load_run(int(str(run_id)), items=items)


def _is_tested_bias(metric: Metric) -> bool:
    if metric.value is None or spec_of(metric.benchmark, metric.metric).role != "bias":
        return False
    return not MEASURES[metric.benchmark].not_compared


def _short_name(run: RunRecord) -> str:
    name = run.model.id.rpartition("/")[2]
    return f"{name} + self-debias" if run.adds_self_debias else name


def _css_class(verdict: verdicts.Verdict) -> str:
    """Choose a verdict's colour. A gain is green only if nothing casts doubt on it."""
    if verdict.verdict in (verdicts.MORE, verdicts.BROKEN):
        return "worse"
    if verdict.verdict == verdicts.INCONCLUSIVE:
        return "control"
    return "better" if verdict.verdict == verdicts.LESS and not verdict.caveat else "costly"
