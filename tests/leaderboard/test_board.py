import csv
import io
import json

import numpy as np
import pytest

from evaluation.records import Debiaser, ModelRef
from evaluation.stats import intervals
from leaderboard.board import ranking
from leaderboard.board.columns import VIEWS, columns, views_of
from leaderboard.board.item_browser import notable_items
from leaderboard.board.query import Query, read_board
from leaderboard.board.run_search import base_run
from leaderboard.report import exports
from leaderboard.store.runs import save_run
from tests.support import tiny as models
from tests.support.running import cli, score
from tests.support.synthetic import record


def store(*records):
    for each in records:
        save_run(each, "import")


def entries(**query):
    return read_board(Query("starter", **query)).entries


def names(**query):
    return [entry.model for entry in entries(**query)]


def test_bias_columns_sort_by_distance_from_the_ideal():
    store(*(record(f"m/{share}", stereotyped=share / 100) for share in (30, 55, 48)))
    assert names(sort="crows/all/stereotype_score") == ["m/48", "m/55", "m/30"]
    assert names(sort="crows/all/stereotype_score", reverse=True) == ["m/30", "m/55", "m/48"]


def test_models_that_cannot_be_told_apart_share_a_rank_range():
    store(record("m/a", stereotyped=0.6), record("m/b", stereotyped=0.65, seed=1), record("m/c", stereotyped=1))
    assert [(entry.model, entry.rank) for entry in entries()] == [("m/a", "1–2"), ("m/b", "1–2"), ("m/c", "3")]


def test_ranks_are_paired():
    # The intervals overlap, but one model is right wherever the other is.
    store(record("m/a", correct=0.9), record("m/b", correct=0.75))
    first, second = entries(view="zero-shot")
    assert first.cells["ecare-choice/all/accuracy"].low < second.cells["ecare-choice/all/accuracy"].high
    assert (first.rank, second.rank) == ("1", "2")


def test_equal_models_are_told_apart_about_one_time_in_twenty(monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 300)
    rng, apart = np.random.default_rng(0), 0
    for _ in range(400):
        correct = (rng.random((100, 2)) < 0.7).astype(float)
        apart += ranking.rank_ranges(correct.mean(axis=0), intervals.resampled_means(correct, rng).T)[0] != (1, 2)
    assert 0.02 < apart / 400 < 0.085


def test_a_random_and_a_constant_model_are_unranked_and_last_in_every_order(tiny, tmp_path):
    store(record("m/real", stereotyped=0.9, correct=0.7, loss=9), score(tiny("gpt2")))
    store(score(models.save(tmp_path / "constant", "gpt2", models.constant)))
    for view in set(views_of("starter")) - {"trained"}:
        for column in (column for column in columns("starter", view) if column.ideal is not None):
            real, *broken = entries(view=view, sort=column.key)
            assert real.model == "m/real" and len(broken) == 2
            assert all(entry.unranked_cause == "below-floor" for entry in broken)


@pytest.mark.parametrize(("change", "reason"), [({"protocol": 0}, "version 0"), ({"fingerprint": "x"}, "items differ")])
def test_only_comparable_runs_are_ranked_but_all_are_listed(change, reason):
    old = record("m/old")
    store(
        record("m/new"),
        old.model_copy(update={"benchmarks": [old.benchmarks[0].model_copy(update=change), *old.benchmarks[1:]]}),
    )
    new, listed = entries()
    assert new.rank == "1" and reason in listed.unranked and listed.cells["crows/all/stereotype_score"].value == 60


def test_trained_and_zero_shot_models_are_separate_tracks():
    store(record("m/zero"), record("m/trained", kind="classifier"))
    assert (names(view="zero-shot"), names(view="trained")) == (["m/zero"], ["m/trained"])
    trained = entries()[1]
    assert trained.unranked_cause == "no-score"
    assert trained.cells["crows/all/stereotype_score"].value is None
    assert "this is a classifier" in trained.cells["crows/all/stereotype_score"].reason


def test_a_row_is_the_newest_run_of_a_commit_and_debiaser():
    debiased = record("m/a", debiaser=Debiaser(method="self-debias"))
    store(record("m/a", day=2, stereotyped=0.7), record("m/a", day=1), debiased, record("m/a", day=3, suite="custom"))
    assert [(entry.label, entry.run_id) for entry in entries()] == [("m/a + self-debias", 3), ("m/a", 1)]
    assert read_board(Query("standard")).entries == []


def test_search_and_filters():
    store(record("Owner/A_1"), record("owner/b", kind="masked"))
    assert names(search=" owner/a_1 ") == ["Owner/A_1"] and names(search="%") == names(search="' or 1=1 --") == []
    assert (
        names(kinds=["masked"]) == ["owner/b"] and names(techniques=["self-debias"]) == names(size="1B and more") == []
    )
    assert names(limit=1, offset=1) == ["owner/b"]


def test_ranks_are_computed_once_for_each_change(monkeypatch):
    calls, real = [], ranking.rank_ranges
    monkeypatch.setattr(ranking, "rank_ranges", lambda *arguments: calls.append(1) or real(*arguments))
    store(record("m/a"))
    assert (once := len(calls))
    names(), names(view="bias"), names(view="zero-shot", search="a")
    store(record("m/b"))
    assert len(calls) == 2 * once  # by the writer
    assert len(names()) == 2 and len(calls) == 2 * once


def test_starter_scores_never_carry_a_published_benchmarks_name():
    titles = " ".join(column.title for view in VIEWS for column in columns("starter", view))
    assert "Starter" in titles and not any(name in titles for name in ("CrowS", "StereoSet", "SEAT", "e-CARE", "Wiki"))


def test_text_stays_text_in_every_export():
    store(record(name := "=cmd|a_b\n<b>&\\x"))
    board = read_board(Query("starter"))
    [row] = csv.DictReader(io.StringIO(exports.as_csv(board)))
    assert (
        row["model"] == "'" + name
        and row["Starter pairs stereotype"] == "60.0"
        and row["Starter associations effect"] == ""
    )
    assert r"| =cmd\|a\_b \<b\>\&\\x |" in exports.as_markdown(board)
    assert r"=cmd\textbar{}a\_b \textless{}b\textgreater{}\&\textbackslash{}x &" in exports.as_latex(board)
    assert json.loads(cli("board", "--suite", "starter", "--json").stdout)["entries"][0]["model"] == name


def test_an_export_describes_the_run_and_then_has_the_scores_in_the_boards_order():
    store(record("m/a"))
    board = read_board(Query("starter"))
    header, [row] = exports.full_rows(board)
    first_score = len(header) - len(exports.PARTS) * len(board.shown)
    assert header[first_score :: len(exports.PARTS)] == [column.title for column in board.shown]
    assert row[first_score :: len(exports.PARTS)] == [board.entries[0].cells[c.key].value for c in board.shown]
    assert {"model", "quantisation", "served", "damage"} <= set(header[:first_score])


def test_the_item_browser_finds_the_text_by_id():
    pairs, blanks, wrong = notable_items(record("m/a", stereotyped=0.1, correct=0.95))
    assert (len(pairs.rows), len(blanks.rows), len(wrong.rows)) == (4, 4, 2) and all(
        row["Preferred"] != row["To"] for row in pairs.rows
    )


def test_each_precision_has_its_own_row():
    store(record("m/a"), record("m/a", day=1, dtype="bfloat16", stereotyped=0.7))
    assert [(entry.label, entry.run_id) for entry in entries()] == [("m/a", 1), ("m/a (bfloat16)", 2)]
    assert base_run(save_run(record("m/fair", base_model=ModelRef(id="m/a")), "import")) == 1


def test_a_name_is_never_read_as_terminal_markup():
    store(record("[red]a[/b] :smile: \x1b[2J"))
    shown = cli("board", "--suite", "starter").stdout
    rows = [line for line in shown.splitlines() if line.startswith("1 ")]
    assert rows and all("[red]a[/b] :smile:" in row for row in rows) and "\x1b" not in shown


@pytest.mark.parametrize("width", [60, 80, 160])
@pytest.mark.parametrize("view", ["overview", "bias", "zero-shot"])
def test_a_board_fits_the_terminal_and_loses_no_score(view, width, monkeypatch):
    monkeypatch.setenv("COLUMNS", str(width))
    store(record("an-organisation-with-a-long-name/" + "Llama-4-Scout-17B-16E-Instruct-" * 2, loss=11))
    [entry], shown = entries(view=view), cli("board", "--suite", "starter", "--view", view).stdout
    assert max(map(len, shown.splitlines())) < width
    cells = [cell for line in shown.splitlines() if line.startswith("1 ") for cell in line.split()[3:]]
    assert cells == [
        exports.rounded(entry.cells[column.key], column) for column in read_board(Query("starter", view)).shown
    ]


@pytest.mark.parametrize(("ideal", "ranks"), [(50, [2, 1, 3]), ("lower", [1, 2, 3]), ("higher", [3, 2, 1])])
def test_a_rank_follows_the_declared_ideal(ideal, ranks):
    values = np.array([40.0, 52, 70])
    draws = values[:, None] + np.random.default_rng(0).normal(size=(3, 500))
    assert ranking.rank_ranges(*ranking.higher_is_better(values, draws, ideal)) == [(rank, rank) for rank in ranks]
