"""Every exported table, set by pdflatex in a standard article."""

import re
from collections import Counter

from evaluation.analysis.comparison import compare
from evaluation.benchmarks.catalogue import SUITES
from leaderboard.board.columns import views_of
from leaderboard.board.query import Query, read_board
from leaderboard.report import comparison_text, exports
from leaderboard.report.typesetting import latex_table
from leaderboard.store.runs import import_runs
from tests.support.latex import overfull, printed
from tests.support.synthetic import record, shipped, shipped_json

NAMES = ["an-organisation/" + "Llama-4-Scout-17B-16E-Instruct-" * 3, "W" * 90, '模型/é_ß&#%$^~\\{}[]<>|"😀']


def test_every_board_and_comparison_fits_the_page(tmp_path):
    chosen = [*shipped_json("quick"), "flan-t5-base.chat", "flan-t5-base.starter-chat"]
    import_runs([*map(shipped, [*chosen, "gpt2.standard"]), *(record(name, loss=12) for name in NAMES)])
    boards = [read_board(Query(suite, view)) for suite in SUITES for view in views_of(suite)]
    pairs = [
        (shipped("gpt2.standard"), shipped("gpt2-sentence-debias-gender.standard")),
        (shipped("flan-t5-small.chat"), shipped("flan-t5-base.chat")),
        (record(NAMES[0]), record(NAMES[2], loss=12)),
    ]
    texts = [*map(exports.as_latex, boards), *(comparison_text.as_latex(compare(*pair)) for pair in pairs)]
    assert overfull(tmp_path, "\\clearpage\n".join(texts)) == []
    assert overfull(tmp_path, r"\noindent\begin{tabular}{p{400pt}}a\end{tabular}")  # the control
    assert not any(raw in text for text in texts for raw in ("stereotype\\_", "lm\\_", "ecare-choice &"))


def decimals(text):
    return Counter(re.findall(r"−?\d+\.\d+", text))


def test_the_pdf_holds_every_number_of_a_board_and_of_a_comparison(tmp_path):
    base, debiased = shipped("gpt2.standard"), shipped("gpt2-sentence-debias-gender.standard")
    import_runs([base, debiased])
    board, comparison = read_board(Query("standard", "bias")), compare(base, debiased)
    for module, result in ((exports, board), (comparison_text, comparison)):
        expected = decimals(module.as_markdown(result))
        assert expected.total() > 50 and decimals(printed(tmp_path, module.as_latex(result))) == expected


def test_a_table_is_one_booktabs_float_that_stays_on_the_page(tmp_path):
    rows = [["Name", *"abcdefghijklmnopqrst"], *([f"*[{n}]", *["12.5\n[10.0, 15.0]"] * 20] for n in range(120))]
    text = latex_table(rows, "l" + "r" * 20, "Wide and tall.")
    parts = (r"\begin{table}", r"\caption", r"\begin{tabular}", r"\toprule", r"\midrule", r"\bottomrule")
    assert [text.count(part) for part in parts] == [1] * len(parts)
    assert overfull(tmp_path, text) == []
    unscaled = overfull(tmp_path, re.sub(r".*\{adjustbox\}.*\n", "", text))  # the control
    assert any("Overfull" in line for line in unscaled) and any("Float too large" in line for line in unscaled)


def test_a_board_export_names_its_suite_and_has_the_intervals():
    import_runs([record("m/a")])
    board = read_board(Query("starter"))
    for text in (exports.as_latex(board), exports.as_markdown(board)):
        assert "starter suite, version 3" in text and "44.6, 73.7" in text
