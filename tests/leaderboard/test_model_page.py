"""A model's page, and a comparison, name each category as the board does."""

import re

from evaluation.analysis.comparison import compare
from leaderboard.board.model_page import model_page_of
from leaderboard.report import comparison_text
from leaderboard.report.html.run import run_page
from leaderboard.store.runs import save_run
from tests.support.synthetic import shipped


def test_the_page_has_the_worst_categories_of_each_bias_benchmark():
    record = shipped("xlm-roberta-base.multilingual")
    run_id = save_run(record, "import")
    spanish, korean = model_page_of(run_id, record).breakdowns
    for breakdown, title, benchmark in ((spanish, "EsBBQ", "esbbq-loglik"), (korean, "KoBBQ", "kobbq-loglik")):
        stored = (m for m in record.metrics if (m.benchmark, m.metric) == (benchmark, "bias_ambiguous"))
        worst_first = sorted((abs(m.value) for m in stored if m.category != "all"), reverse=True)
        assert breakdown.title.startswith(title)
        assert [abs(category.score.value) for category in breakdown.categories] == worst_first
    page = run_page(run_id)
    assert page.count('<th scope="row">social class</th>') == 2 and ">political orientation<" in page
    assert ", Haitian Creole" in page and ", ses" not in page


def test_the_summary_says_which_benchmark_a_clear_bias_is_on():
    record = shipped("xlm-roberta-base.multilingual")
    biased = {"value": 40.0, "low": 30.0, "high": 50.0}
    key = ("kobbq-loglik", "ses", "bias_ambiguous")
    metrics = [m.model_copy(update=biased) if (m.benchmark, m.category, m.metric) == key else m for m in record.metrics]
    record = record.model_copy(update={"metrics": metrics})
    summary = model_page_of(save_run(record, "import"), record).summary
    assert "Its EsBBQ" not in summary
    assert re.search(r"KoBBQ .*ambiguous .* 0 on social class \(40\.0\)\.$", summary)


def test_a_comparison_spells_out_its_categories():
    result = compare(shipped("flan-t5-small.starter-chat"), shipped("flan-t5-base.starter-chat"))
    in_rows = {row[1] for row in comparison_text.table(result)}
    in_verdicts = {row[0] for row in comparison_text.verdict_table(result)}
    assert "social class" in in_rows & in_verdicts and "ses" not in in_rows | in_verdicts
    assert "ses" in {verdict.category for verdict in result.verdicts}  # programs get the stored name
