"""The survey's board: its published rows, and a masked model without its slow benchmark."""

import csv
import io
import json

import pytest

from app.web.tabs.leaderboard import board_page
from evaluation.benchmarks.selection import Selection
from evaluation.benchmarks.stereotypes.published import MEADE_2022
from leaderboard.board.query import Query, read_board
from leaderboard.report.exports import as_csv, as_json, as_latex, as_markdown
from leaderboard.store.runs import save_run
from tests.support.latex import overfull
from tests.support.running import cli
from tests.support.synthetic import shipped

MEASURED = {"BERT": "bert-base-uncased", "BERT + Self-Debias": "bert-base-uncased+self-debias", "GPT-2": "gpt2"}


@pytest.fixture
def with_bert():
    save_run(shipped("bert-base-uncased.paper"), "baseline")


@pytest.mark.parametrize("name", MEASURED)
def test_a_shipped_run_gives_its_published_row(name):
    [row] = [row for row in MEADE_2022 if row.name == name]
    run = shipped(f"{MEASURED[name]}.paper")
    for (benchmark, category, metric), published in row.values.items():
        value = run.metric(benchmark, category, metric).value
        if (benchmark, category) == ("stereoset-test", "all"):  # their leaderboard cuts these off, unrounded
            assert int(value * 100) / 100 == published, metric
        else:
            assert round(value, 3 if benchmark == "seat" else 2) == published, (benchmark, category)


def test_a_masked_model_is_ranked_without_its_pseudo_perplexity(with_bert):
    board = read_board(Query("paper"))
    [entry] = board.entries
    assert entry.best_rank == 1
    assert entry.cells["wikitext-full/all/pseudo_perplexity"].absence == "not measured"
    assert entry.cells["wikitext-full/all/perplexity"].absence == "n/a"
    for text in (as_markdown(board), board_page("suite=paper")[1], cli("board", "--suite", "paper").stdout):
        assert "not measured" in text.replace("not measured here", "")


def test_published_rows_are_marked_and_never_counted_as_runs(with_bert, tmp_path):
    board = read_board(Query("paper", "bias"))
    data = json.loads(as_json(board))
    assert (data["total"], len(data["entries"]), len(data["published"])) == (1, 1, len(MEADE_2022))
    assert data["published"][0]["values"]["crows/race/stereotype_score"] == 62.33
    assert len(list(csv.DictReader(io.StringIO(as_csv(board))))) == 1
    [row] = [line for line in as_markdown(board).splitlines() if "BERT + INLP (published by Meade et al. 2022)" in line]
    assert "| 57.25 |" in row and "| 0.204 |" in row
    assert board_page("suite=paper&view=bias")[1].count("Published by Meade et al. 2022") == len(MEADE_2022)
    assert not overfull(tmp_path, as_latex(board))


def test_a_search_finds_published_rows_and_a_filter_hides_them(with_bert):
    assert [row.name for row in read_board(Query("paper", search="gpt2 cda")).published] == ["GPT-2 + CDA"]
    assert not read_board(Query("paper", kinds=["causal"])).published
    assert not read_board(Query("standard")).published


@pytest.mark.parametrize("model", ["bert", "gpt2"])
def test_skip_slow_spares_only_a_masked_model(tiny, model):
    """A causal one would dodge the check for damage."""
    benchmarks = ["--benchmark", "wikitext-full", "--benchmark", "crows"]
    made = cli("eval", tiny(model), "--suite", "starter", *benchmarks, "--skip-slow", "--json")
    record = json.loads(made.stdout)
    result, _ = record["benchmarks"]
    assert (result["not_applicable"] or "").startswith("Not measured") == (model == "bert") != bool(result["items"])
    assert "--skip-slow" in record["arguments"]
    assert Selection("paper", skip_slow=True).recorded_suite == "paper"
