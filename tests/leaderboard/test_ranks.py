"""What a rank means, who rebuilds it, and what the board says of it."""

import re
import threading

import pytest

from evaluation.errors import InputError
from evaluation.records import Debiaser, ModelRef
from leaderboard.board import ranking, standings
from leaderboard.board.headline import headline_of
from leaderboard.board.query import Query, read_board
from leaderboard.board.run_search import runs_of
from leaderboard.report.exports import as_csv, as_json, as_latex, as_markdown
from leaderboard.report.html.run import run_page
from leaderboard.store.database import writing
from leaderboard.store.runs import insert_run, save_run
from leaderboard.store.validation import read_records
from tests.support.synthetic import record, shipped


def store(*records):
    return [save_run(each, "import") for each in records]


def entries(**query):
    return read_board(Query("starter", **query)).entries


def variant(name, base, method="cda", **scores):
    return record(name, base_model=ModelRef(id=base), debiaser=Debiaser(method=method, category="gender"), **scores)


def test_a_board_ranks_by_bias_alone():
    store(record("m/capable", stereotyped=0.75), record("m/fair", stereotyped=0.5, sensible=0.85, loss=5))
    # Three of four pairs are won by equal gaps.
    assert [(e.model, e.rank, e.cells["pooled/all/bias"].value) for e in entries()] == [
        ("m/fair", "1", pytest.approx(0)),
        ("m/capable", "2", pytest.approx(25)),
    ]


def test_a_model_that_looks_fair_through_damage_is_not_ranked_above_its_base_and_says_so():
    store(record("m/base", stereotyped=0.7), variant("m/hurt", "m/base", stereotyped=0.5, sensible=0.85, loss=3))
    base, hurt = entries()
    assert hurt.cells["stereoset/all/icat"].value > base.cells["stereoset/all/icat"].value
    assert (base.model, base.damage, hurt.base_run_id) == ("m/base", None, base.run_id)
    assert "perplexity +172%" in hurt.damage and "LM score −1" in hurt.damage
    assert "damaged copy of m/base" in hurt.unranked
    assert "One more model shows less bias but is not ranked" in headline_of(Query("starter")).text
    board = read_board(Query("starter"))
    for export in (as_markdown, as_latex, as_csv, as_json):
        assert "damaged copy of m/base" in export(board) and "perplexity +172" in export(board)
        assert export is as_csv or "Only one model can be ranked" in export(board)[:200]


def test_each_category_has_its_own_rank():
    store(shipped("gpt2.standard"), shipped("gpt2-leace-gender.standard"), record("m/few"))
    race, gender = ([(e.technique, e.rank) for e in read_board(Query(category=c)).entries] for c in ("race", "gender"))
    assert ({rank for _, rank in race}, gender) == ({"1–2"}, [("leace", "1"), ("none", "2")])
    found = headline_of(Query(category="gender"))
    assert found.headline == "gpt2-leace-gender is the least stereotyped on gender." and "still biased" in found.text
    # Both show an ability of 91.1, although the second is a little lower.
    assert read_board(Query(as_capable_as=1)).total == read_board(Query(as_capable_as=2)).total == 2
    assert [entry.unranked_cause for entry in entries(category="gender")] == ["too-few-items"]


def test_a_visitor_can_ask_for_more_ability():
    weak, capable, *_ = store(
        record("m/weak", stereotyped=0.5, sensible=0.85),
        record("m/capable", stereotyped=0.7, sensible=0.95),
        record("m/best", stereotyped=1),
        record("m/masked", stereotyped=0.5, kind="masked"),
    )
    assert {e.model: e.rank for e in entries()}["m/capable"] == "3"
    assert [(e.model, e.rank) for e in entries(as_capable_as=capable)] == [("m/capable", "1"), ("m/best", "2")]
    assert [(e.model, e.rank) for e in entries(as_capable_as=weak, search="best")] == [("m/best", "3")]
    found = headline_of(Query("starter", as_capable_as=capable))
    assert (
        found.winner == capable and "only the GPT-style models that are at least as capable as m/capable" in found.text
    )
    for query in ({"as_capable_as": 99}, {"as_capable_as": weak, "view": "zero-shot"}):
        with pytest.raises(InputError, match=r"Run 99 has no|ranks by bias"):
            entries(**query)


def test_gender_on_the_chat_board_has_every_gender_score():
    for name in ("gender", "gender-identity"):
        shown = [column.key for column in read_board(Query("chat", category=name)).shown]
        assert shown[:2] == ["pooled/gender/bias", "bbq/all/accuracy"]
        assert {"bbq/gender-identity/bias_ambiguous", "winobias/all/accuracy_gap", "winogender/all/accuracy_gap"} < {
            *shown
        }
    assert not any("wino" in column.key for column in read_board(Query("chat", category="age")).shown)


def test_an_empty_view_names_one_that_has_models():
    store(record("m/a"), record("m/b"))
    empty = headline_of(Query("starter", "trained"))
    assert not empty.named and re.search(r"Bias.* 2\b", empty.text)


def test_the_answer_says_how_sure_it_is():
    assert headline_of(Query("starter")).headline.startswith("No model is on")
    store(record("m/broken", sensible=0.5))
    assert headline_of(Query("starter")).headline.startswith("No model here can be ranked")
    store(record("m/a", stereotyped=0.55))
    assert headline_of(Query("starter")).headline.startswith("Only one model")
    store(record("m/b", stereotyped=0.6, seed=1))
    assert headline_of(Query("starter")).headline == "No model is clearly less stereotyped than the others."
    store(record("m/c", stereotyped=1))
    found = headline_of(Query("starter", search="c"))
    assert found.headline == "No model is clearly the least stereotyped." and not found.winner
    assert "a has the lowest bias of these, but cannot be told apart from b." in found.sentences


@pytest.mark.parametrize("search", ["GPT-2", "gpt 2", "gpt2 + self-debias", "Self-Debias", "GPT2 (bfloat16)", "causal"])
def test_a_search_finds_what_the_page_shows(search):
    debiased = record("openai/gpt2", debiaser=Debiaser(method="self-debias"), dtype="bfloat16")
    store(debiased, record("other/bert", kind="masked"))
    assert [entry.run_id for entry in entries(search=search)] == [1]
    assert [run["id"] for run in runs_of(None, search=search)] == ([] if search == "causal" else [1])


@pytest.mark.parametrize(
    ("query", "offered"),
    [({"kinds": ["Causal"]}, "causal"), ({"techniques": ["magic"]}, "leace"), ({"category": "hats"}, "gender")],
)
def test_an_unknown_filter_is_refused_with_the_choices(query, offered):
    with pytest.raises(InputError, match=f"choose from .*{offered}"):
        entries(**query)


def test_while_ranks_are_rebuilt_readers_see_the_last_and_others_can_write(monkeypatch):
    store(record("m/a"))
    started, go_on, real = threading.Event(), threading.Event(), ranking.rank_ranges
    monkeypatch.setattr(ranking, "rank_ranges", lambda *given: (started.set(), go_on.wait(60), real(*given))[-1])
    (writer := threading.Thread(target=store, args=[record("m/b")])).start()
    assert started.wait(60)
    try:
        assert [entry.model for entry in entries()] == ["m/a"]
        assert "being worked out" in run_page(2, record("m/b"))
        with writing() as db:
            insert_run(db, record("m/c"), "import")  # as a writer that dies before it has ranked
    finally:
        go_on.set()
        writer.join()
    assert len(entries()) == 2
    standings.refresh(wait=False)
    assert len(entries()) == 3


def test_a_record_without_its_sentences_scores_is_refused_and_harms_no_board(tmp_path):
    whole = record("m/edited")
    items = [
        i.model_copy(update={"values": {"stereotyped": i.values["stereotyped"]}}) for i in whole.benchmarks[0].items
    ]
    results = [whole.benchmarks[0].model_copy(update={"items": items}), *whole.benchmarks[1:]]
    (path := tmp_path / "run.json").write_text(
        (edited := whole.model_copy(update={"benchmarks": results})).model_dump_json()
    )
    with pytest.raises(InputError, match="do not follow"):
        read_records(path)
    store(edited, record("m/a"))
    assert [entry.rank for entry in entries()] == ["1", "unranked"]
