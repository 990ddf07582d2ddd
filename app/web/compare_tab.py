"""The Compare tab, reached also by the link `?base=ID&debiased=ID`."""

from typing import Any

import gradio as gr

from app.web.markup import QUIET, html, notice, render
from evaluation.errors import FairWhyError, InputError
from evaluation.records import ALL
from leaderboard import comparison_text
from leaderboard.comparison import Comparison, compare
from leaderboard.item_browser import flipped_items
from leaderboard.runs import base_run, further_runs, run_label, runs_of
from leaderboard.store import load_run

INTRO = (
    "Did a debiasing technique help? Bias scores also fall when a model merely gets worse, so each verdict "
    "weighs the change in bias against the cost in ability, on the same items."
)
LISTED_RUNS = 500
SHOWN_FLIPS = 25
EVERY = "every category"
CATEGORIES = [EVERY, ALL, "gender", "race", "religion"]


def _run_id(value: object) -> int:
    if not str(value).isdecimal() or len(str(value)) > 18:
        raise InputError("Choose two runs from the lists, or type their numbers.")
    return int(str(value))


def _comparison(base: object, debiased: object, category: str) -> Comparison:
    first, second = load_run(_run_id(base)), load_run(_run_id(debiased))
    return compare(first, second, [category] if category and category != EVERY else [], further_runs(first, second))


def _shown(base: object, debiased: object, category: str) -> list[Any]:
    try:
        result = _comparison(base, debiased, category)
    except FairWhyError as error:
        return [notice(error, "error"), None, gr.update(visible=False), ""]
    exports = {name: write(result) for name, write in comparison_text.FORMATS.items()}
    link = {"base": base, "debiased": debiased} | ({} if category == EVERY else {"category": category})
    page = render("verdicts", result=result, text=comparison_text, exports=exports, link=link)
    return [page, result, gr.update(visible=bool(result.flipped)), ""]


def _flipped(result: Comparison | None) -> list[Any]:
    try:
        return [
            render("items", sections=flipped_items(result, SHOWN_FLIPS) if result else []),
            gr.update(visible=False),
        ]
    except FairWhyError as error:
        return [notice(error, "error"), gr.skip()]


def _menus(base: str | None, debiased: str | None) -> list[Any]:
    """Without a choice, the newest debiased run that has a run of its base."""
    runs = runs_of(None, LISTED_RUNS)
    for run in (
        run for run in runs if not debiased and run["technique"] != "none" and not run["suite"].startswith("starter")
    ):
        if found := base_run(load_run(run["id"], items=False)):
            base, debiased = base or str(found), str(run["id"])
    choices = sorted((f"{run_label(r)}, {r['suite']} (run {r['id']})", str(r["id"])) for r in runs)
    return [gr.update(choices=choices, value=value) for value in (base, debiased)]


def _selected(base: str | None, debiased: str | None, request: gr.Request) -> list[Any]:
    """A link selects the tab before the menus have its runs."""
    query = request.query_params
    return _menus(base or query.get("base"), debiased or query.get("debiased"))


def _opened(request: gr.Request) -> list[Any]:
    query = request.query_params
    if "debiased" not in query:
        return [gr.skip()] * 7
    base, debiased, category = query.get("base"), query["debiased"], query.get("category", EVERY)
    return [*_menus(base, debiased), category, *_shown(base, debiased, category)]


def build(page: gr.Blocks, tab: gr.Tab) -> None:
    html(render("intro", text=INTRO, warning=None))
    with gr.Row():
        menus = [
            gr.Dropdown([], label=label, allow_custom_value=True, scale=2) for label in ("Base run", "Debiased run")
        ]
        category = gr.Dropdown(CATEGORIES, value=EVERY, label="Category to test", allow_custom_value=True)
    button = gr.Button("Compare the runs", variant="primary")
    output, result = html(elem_id="verdicts"), gr.State()
    with gr.Column(visible=False) as gate:
        html(notice("Content warning: the items state stereotypes, some of them offensive.", "warning"))
        reveal = gr.Button("Show the items that flipped")
    items = html(elem_id="flipped")
    shown = [output, result, gate, items]
    button.click(_shown, [*menus, category], shown, api_visibility="private", show_progress_on=output)
    reveal.click(_flipped, result, [items, gate], api_visibility="private")
    tab.select(_selected, menus, menus, **QUIET)
    page.load(_opened, None, [*menus, category, *shown], **QUIET)
