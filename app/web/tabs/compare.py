"""The Compare tab, reached also by the link `?base=ID&debiased=ID`. Every choice redraws it."""

from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, notice, render, script
from evaluation.analysis import verdicts
from evaluation.analysis.comparison import Comparison, compare, technique_categories
from evaluation.benchmarks.catalogue import MEASURES, SUITES, spec_of
from evaluation.errors import FairWhyError, InputError
from evaluation.records import ALL, CUSTOM, RunRecord
from leaderboard.board.item_browser import flipped_items
from leaderboard.board.names import PLAIN
from leaderboard.board.run_search import base_run, further_runs, run_label, runs_of
from leaderboard.report import comparison_text
from leaderboard.store.runs import load_run

INTRO = (
    "Did a debiasing technique help? Bias scores also fall when a model merely gets worse, so each verdict "
    "weighs the change in bias against the cost in ability, and against random noise of the same cost."
)
LISTED_RUNS = 500
SHOWN_FLIPS = 25
EVERY = "every category"


def _loaded(run_id: object, items: bool = True) -> RunRecord:
    if not str(run_id).isdecimal() or len(str(run_id)) > 18:
        raise InputError("Choose two runs from the lists, or type their numbers.")
    return load_run(int(str(run_id)), items=items)


def tone(verdict: verdicts.Verdict) -> str:
    """A gain that noise matches, or that nothing could check, is no plain gain."""
    if verdict.verdict in (verdicts.MORE, verdicts.BROKEN):
        return "worse"
    if verdict.verdict == verdicts.INCONCLUSIVE:
        return "control"
    return "better" if verdict.verdict == verdicts.LESS and not verdict.caveat else "costly"


def _shown(base: object, debiased: object, category: str) -> list[Any]:
    try:
        first, second = _loaded(base), _loaded(debiased)
        result = compare(first, second, [] if category == EVERY else [category], further_runs(first, second))
    except FairWhyError as error:
        return [notice(error, "error" if base and debiased else "info"), None, gr.update(visible=False), ""]
    page = render(
        "verdicts",
        result=result,
        names=[run.model.id.rpartition("/")[2] + " + self-debias" * run.adds_self_debias for run in (first, second)],
        text=comparison_text,
        tone=tone,
        exports={name: write(result) for name, write in comparison_text.FORMATS.items()},
        link={"base": base, "debiased": debiased, "category": category},
    )
    return [page, result, gr.update(visible=bool(result.flipped)), ""]


def _flipped(result: Comparison | None) -> list[Any]:
    try:
        sections = flipped_items(result, SHOWN_FLIPS) if result else []
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]
    return [render("items", sections=sections), gr.update(visible=False)]


def _drawn(suite: str, debiased: str | None, base: str | None = None, category: str | None = None) -> list[Any]:
    """The menus and the result. What is not chosen follows from the debiased run: its base, and its category."""
    try:
        record = _loaded(debiased, items=False)
    except InputError:
        record = None
    suite, categories, own = record.suite if record else suite, [EVERY], []
    if record:
        base = base or str(base_run(int(str(debiased))) or "")
        biased = (m.category for m in record.metrics if m.value is not None and _is_tested(m.benchmark, m.metric))
        categories += sorted(set(biased), key=lambda name: (name != ALL, name))
        own = [name for name in technique_categories(record) if name in categories]
    category = category or (own[0] if len(own) == 1 else EVERY)
    runs = sorted((f"{run_label(r)} (run {r['id']})", str(r["id"])) for r in runs_of(None, LISTED_RUNS, suite=suite))
    menus = [gr.update(choices=runs, value=value or None) for value in (debiased, base)]
    return [suite, *menus, gr.update(choices=categories, value=category), *_shown(base, debiased, category)]


def _is_tested(benchmark: str, metric: str) -> bool:
    return spec_of(benchmark, metric).role == "bias" and not MEASURES[benchmark].not_compared


def _of_suite(suite: str) -> list[Any]:
    """Its newest debiased run that has a run of its base."""
    runs = (run["id"] for run in runs_of(None, LISTED_RUNS, suite=suite) if run["technique"] != PLAIN)
    return _drawn(suite, str(next(filter(base_run, runs), "")))


def _selected(suite: str, debiased: str | None, request: gr.Request) -> list[Any]:
    """A link selects the tab before its own event has filled it."""
    return [gr.skip()] * 8 if debiased or "debiased" in request.query_params else _of_suite(suite)


def _opened(request: gr.Request) -> list[Any]:
    query = request.query_params
    if "debiased" not in query:
        return [gr.skip()] * 8
    return _drawn("standard", query["debiased"], query.get("base"), query.get("category"))


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    html(render("intro", text=INTRO, warning=None))
    with gr.Row():
        suite = gr.Dropdown([*SUITES, CUSTOM], value="standard", label="Suite", filterable=False, min_width=120)
        debiased, base = (
            gr.Dropdown([], label=label, allow_custom_value=True, scale=3) for label in ("Debiased run", "Base run")
        )
        category = gr.Dropdown([EVERY], label="Category to test", allow_custom_value=True)
    output, result = html(elem_id="verdicts", js_on_load=script("copy")), gr.State()
    with gr.Column(visible=False) as gate:
        html(notice("Content warning: the items state stereotypes, some of them offensive.", "warning"))
        reveal = gr.Button("Show the items that flipped")
    items = html(elem_id="flipped")
    shown = [output, result, gate, items]
    everything = [suite, debiased, base, category, *shown]
    redraw: dict[str, Any] = {"api_visibility": "private", "show_progress_on": output, "trigger_mode": "always_last"}
    suite.input(_of_suite, suite, everything, **redraw)
    debiased.input(_drawn, [suite, debiased], everything, **redraw)
    gr.on([base.input, category.input], _shown, [base, debiased, category], shown, **redraw)
    reveal.click(_flipped, result, [items, gate], api_visibility="private")
    tab.select(_selected, [suite, debiased], everything, **redraw)
    page.load(_opened, None, everything, **QUIET)
