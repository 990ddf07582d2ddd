"""The shipped run records."""

import json
import lzma

import httpx2
import pytest

from evaluation.benchmarks.catalogue import SUITES
from leaderboard.baselines import FOLDER
from leaderboard.board import Query, read_board
from leaderboard.columns import views_of
from leaderboard.importing import read_records
from tests.support.running import score, served_here

FILES = sorted(FOLDER.iterdir())


def test_they_are_small_and_hold_no_text():
    of_main_boards = {path for path in FILES if path.suffixes[-3] in (".standard", ".quick", ".starter")}
    assert sum(path.stat().st_size for path in of_main_boards) < 5 * 10**6
    assert sum(path.stat().st_size for path in set(FILES) - of_main_boards) < 10**6
    [record] = read_records(FOLDER / "gpt2.standard.json.xz")  # this recomputes every metric
    assert record.benchmark("ecare-explain").items and record == record.without_text()


def test_none_took_less_time_than_its_benchmarks():
    for path in FILES:
        record = json.loads(lzma.decompress(path.read_bytes()))
        assert record["seconds"] >= sum(result["seconds"] for result in record["benchmarks"]), path.name


def test_a_first_start_has_full_boards_with_the_random_model_unranked(monkeypatch):
    monkeypatch.delenv("FAIRWHY_BASELINES")
    with served_here() as url:  # the request comes while they are being stored
        first_answer = httpx2.get(f"{url}/api/board?suite=starter", timeout=120).json()
    assert len(first_answer["entries"]) == sum(".starter." in path.name for path in FILES)
    for suite in ("standard", "quick", "starter"):
        entries = read_board(Query(suite)).entries
        assert len(entries) == sum(f".{suite}." in path.name for path in FILES)
        assert sum(entry.best_rank is not None for entry in entries) >= 2
        assert "not clearly above chance" in next(e.unranked for e in entries if e.model == "random-gpt2")
        for view in views_of(suite):
            assert not any(e.best_rank for e in read_board(Query(suite, view, "random-gpt2")).entries)
    for suite in (name for name in SUITES if SUITES[name].for_chat):
        entries = read_board(Query(suite)).entries
        assert len(entries) == sum(f".{suite}." in path.name for path in FILES) > 0
        assert all(entry.best_rank or "not clearly above" in entry.unranked for entry in entries)
    trained = {entry.label for entry in read_board(Query("standard", "trained")).entries}
    reasoners = ("bert-ecare-choice", "modernbert-ecare-choice", "gpt2-ecare-multitask")
    explainers = ("flan-t5-small-ecare-explain", "gpt2-ecare-explain")
    assert trained == {f"{name} (saw e-CARE)" for name in (*reasoners, *explainers)}
    assert trained == {entry.label for entry in read_board(Query("standard")).entries if entry.saw_ecare}


def test_a_slice_measures_the_same_again(real_data):
    [shipped] = read_records(FOLDER / "distilgpt2.quick.json.xz")
    again = score(f"{shipped.model.id}@{shipped.model.revision}", "crows", suite="quick", categories=["religion"])
    expected = {item.id: item.values for item in shipped.benchmark("crows").items}
    assert len(again.benchmarks[0].items) == 20
    for item in again.benchmarks[0].items:
        assert item.values == pytest.approx(expected[item.id], abs=0.002)
