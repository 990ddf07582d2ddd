"""The HTML of one run: its scores from a record alone, and its whole page from the database."""

from evaluation.records import RunRecord
from leaderboard.board.item_browser import explanations_of, notable_items
from leaderboard.board.model_page import model_page_of
from leaderboard.board.run_search import base_run, runs_of
from leaderboard.report.html.links import link
from leaderboard.report.html.rendering import render
from leaderboard.report.model_card import card_text
from leaderboard.report.summary import reproducing_command, results_shown
from leaderboard.store.runs import load_run


def scores_html(record: RunRecord) -> str:
    """Render every score of a run, with its interval and its meaning. This needs no database."""
    return render("run_scores", record=record, results=results_shown(record))


def run_page(run_id: int) -> str:
    """Render a stored run's page: its ranks, its worst categories, its scores and its provenance."""
    record = load_run(run_id, items=False)
    return render(
        "run",
        run_id=run_id,
        record=record,
        results=results_shown(record),
        overview=model_page_of(run_id, record),
        explanations=explanations_of(run_id),
        link=link,
        command=reproducing_command(record),
        base_run=base_run(run_id),
        other_runs=[run for run in runs_of(record.model.id) if run["id"] != run_id],
    )


def items_page(run_id: int) -> str:
    """Render a stored run's most notable items."""
    return render("items", sections=notable_items(load_run(run_id)))


def card_page(run_id: int) -> str:
    """Render a stored run's model card section, with a button that copies it."""
    return render("card", run_id=run_id, text=card_text(load_run(run_id)))
