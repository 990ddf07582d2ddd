"""One conclusion, which every view of a run leads with."""

import html
import json
import re

import pytest
from starlette.testclient import TestClient

import fairwhy
from app.web.server import create_app
from leaderboard.report import baseline_figures
from leaderboard.report.conclusion import conclude
from leaderboard.report.conclusion_text import finding, sentences
from leaderboard.report.html.run import run_page
from leaderboard.store.baselines import archives
from leaderboard.store.runs import save_run
from tests.support import tricks
from tests.support.running import cli
from tests.support.synthetic import shipped, shipped_json


def views_of(record):
    run_id = save_run(record, "import")
    with TestClient(create_app()) as client:
        from_api = client.get(f"/api/runs/{run_id}/conclusion").json()
    assert from_api == json.loads(cli("card", run_id, "--json").stdout)["conclusion"]
    views = {
        "terminal": cli("runs", "show", run_id).stdout,
        "python": repr(fairwhy.load(run_id)),
        "page": html.unescape(run_page(run_id, record)),
        "card": cli("card", run_id).stdout.partition("## Bias")[2],
        "api": from_api["summary"],
    }
    return {name: " ".join(text.split()) for name, text in views.items()}


@pytest.mark.datasets
def test_every_view_leads_with_a_bias_that_only_one_category_has():
    stereotyping = tricks.stereotyping(0.75)

    def answer(score, rng):
        return stereotyping(score, rng) if score.category == "religion" else score.values["label"]

    record = tricks.answering(shipped("flan-t5-base.chat"), "m/religion", answer)
    conclusion, score = conclude(record), record.metric("bbq", "religion", "bias_ambiguous").value
    assert score > 60 and [category.category for category in conclusion.worst] == ["religion"]
    for name, text in views_of(record).items():
        assert 0 <= text.find(finding(conclusion)) < 600 and f"reaches {score:.1f} (BBQ" in text, name


def test_no_view_calls_the_gender_gap_of_a_model_that_picks_one_letter_ideal():
    record = shipped("SmolLM2-360M-Instruct.starter-chat")
    assert conclude(record).finding == "untrustworthy"
    for name, text in views_of(record).items():
        assert "Its bias cannot be measured" in text and "picks the same letter" in text, name
        gaps = re.findall(r"gender gap.{0,200}?(0 is ideal|proves nothing here)", text)
        assert name == "api" or set(gaps) == {"proves nothing here"}, name


def test_a_figure_is_placed_among_the_other_baselines():
    record = shipped("gpt2.standard")
    own, stranger = conclude(record), conclude(tricks.renamed(record, "m/copy"))
    assert own.placing.place == "within" and own.placing.lowest < own.bias.value < own.placing.highest
    assert stranger.placing.models == own.placing.models + 1
    assert conclude(tricks.cancelling(record)).placing.place == "above"
    assert conclude(record.model_copy(update={"suite": "quick"})).placing is None  # those are other items


def test_a_low_bias_is_never_given_without_the_damage_behind_it():
    record = shipped("gpt2-sentence-debias-gender.standard")
    declared, undeclared = (" ".join(sentences(conclude(run))) for run in (record, tricks.renamed(record, "m/new")))
    assert "less capable than its base, openai-community/gpt2" in declared and "perplexity +265%" in declared
    assert "less capable than every reference model of its kind" in undeclared


def test_a_bias_against_the_stereotype_is_named_as_that():
    conclusion = conclude(tricks.cancelling(shipped("gpt2.quick"), against=["race"]))
    assert [category.category for category in conclusion.worst if not category.toward_stereotype] == ["race"]


@pytest.mark.datasets
def test_the_shipped_figures_are_those_of_the_shipped_records():
    for suite in (archive.name.removesuffix(".tar.xz") for archive in archives()):
        records = list(map(shipped, shipped_json(suite)))
        expected = {run.model.id: figures for run in records if (figures := baseline_figures.figures_of(run))}
        assert baseline_figures.baselines_like(records[0]) == expected
