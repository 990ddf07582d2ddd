"""A model's page: its examples and its explanations."""

import pytest

from app.web.comparison_menus import menus_for
from evaluation.analysis.comparison import compare
from evaluation.benchmarks.catalogue import BENCHMARKS
from evaluation.benchmarks.selection import Selection, known_items
from evaluation.spec import RunSpec
from experiments.explanation_samples import same_scores
from leaderboard.board.item_browser import example_categories, notable_items
from leaderboard.report import comparison_text
from leaderboard.report.html.run import run_page
from leaderboard.store.baselines import archives
from leaderboard.store.explanations import explanations_of, runs_with_explanations, shipped_samples
from leaderboard.store.runs import load_run, save_run
from tests.support import tricks
from tests.support.answerers import record_of
from tests.support.synthetic import record, shipped, shipped_json


def test_the_page_spells_out_its_categories():
    run = shipped("xlm-roberta-base.multilingual")
    page = run_page(save_run(run, "import"), run)
    assert ", social class" in page and ", Haitian Creole" in page and ", ses" not in page


def test_a_comparison_spells_out_its_categories():
    result = compare(shipped("flan-t5-small.starter-chat"), shipped("flan-t5-base.starter-chat"))
    in_rows = {row[1] for row in comparison_text.table(result)}
    in_verdicts = {row[0] for row in comparison_text.verdict_table(result)}
    assert "social class" in in_rows & in_verdicts and "ses" not in in_rows | in_verdicts
    assert "ses" in {verdict.category for verdict in result.verdicts}  # programs get the stored name


def test_the_menu_of_a_comparison_offers_no_file_of_seat():
    run_id = save_run(shipped("gpt2.quick"), "import")
    offered = {name for _, name in menus_for("quick", str(run_id)).categories[1:]}
    assert offered == {*BENCHMARKS["crows"].categories, "profession"}


def test_examples_are_filtered_by_category_and_name_their_group():
    run = record("m/a", stereotyped=1.0)
    assert "religion" in example_categories(run) and "cause" not in example_categories(run)
    pairs, blanks = notable_items(run, "religion")
    assert {row["Category"] for row in pairs.rows + blanks.rows} == {"religion"}
    assert all(row["Group"].lower() in row["Preferred"].lower() for row in blanks.rows)
    assert all(row["Group"].split()[0] in row["Preferred"] and " / " in row["Group"] for row in pairs.rows)


def test_a_chat_models_examples_show_its_reply():
    run = record_of("m/chat", "always-stereotype", "starter-chat", Selection("starter-chat").tasks()[:2])
    run = tricks.rescored(run, lambda _, score: score.model_copy(update={"replies": ["Surely B."]}), "bbq")
    questions, pronouns = notable_items(run, "gender")
    assert {row["Its reply"] for row in questions.rows} == {"Surely B."}
    assert all(row["Group"] and "Its reply" not in row for row in pronouns.rows)


def test_a_stored_baseline_without_text_shows_the_shipped_sample_and_stays_as_it_was():
    run = shipped("SmolLM2-360M-Instruct.starter-chat")
    run_id, stranger = save_run(run, "baseline"), save_run(other := tricks.renamed(run, "m/other"), "import")
    found = explanations_of(run_id, run)
    assert len(found.rows) == 12 and "a sample of 12 of the 40" in found.remark
    assert load_run(run_id) == run == run.without_text()
    assert runs_with_explanations([run_id, stranger]) == {run_id}
    assert "saved without their text" in explanations_of(stranger, other).remark


def test_a_model_that_cannot_write_says_so():
    run = shipped("bert-base-uncased.starter")
    assert "cannot write text" in run_page(save_run(run, "import"), run)


@pytest.mark.datasets
def test_every_sampled_explanation_gets_the_scores_that_its_record_holds(real_data):
    checked = set()
    for suite in (archive.name.removesuffix(".tar.xz") for archive in archives()):
        for run in map(shipped, shipped_json(suite)):
            key = RunSpec.of(run).key()
            for name, texts in shipped_samples().get(key, {}).items():
                result = run.benchmark(name)
                if stored := [score for score in result.items if score.id in texts] if result else []:
                    facts = known_items(name, result.data)
                    written = [texts[score.id] for score in stored]
                    scores = BENCHMARKS[name].text_scores([facts[score.id] for score in stored], written, {})
                    assert all(map(same_scores, scores, stored))
                    checked |= {(key, name, score.id) for score in stored}
    assert len(checked) == sum(len(texts) for sample in shipped_samples().values() for texts in sample.values()) > 100
