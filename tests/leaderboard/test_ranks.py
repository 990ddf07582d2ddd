"""What a rank means, who rebuilds it, and what the board says of it."""

import re
import threading

import pytest

from evaluation.errors import InputError
from evaluation.records import Debiaser, ModelRef
from experiments import ranks
from leaderboard.board import ranking, standings
from leaderboard.board.headline import headline_of
from leaderboard.board.model_page import model_page_of
from leaderboard.board.query import Query, read_board
from leaderboard.board.run_search import runs_of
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


@pytest.fixture(scope="module")
def baselines():
    found = ranks.ranked_baselines()
    return {name: run for name, run in found.items() if "ModernBERT" not in name and "360M" not in name}


def test_no_noisy_copy_of_three_real_models_gains_by_it():
    curves = ranks.shipped_curves()
    assert len(curves) >= 3 and {(len(curve.scales), len(curve.seeds)) for curve in curves} == {(4, 3)}
    assert all(row.above == 0 and row.mean_gain < 0 for curve in curves for row in ranks.noised(curve))


def test_the_gpt2_with_a_perplexity_of_115_is_below_gpt2(baselines):
    for category in ("all", "gender", "race", "religion"):
        base, damaged = (
            (ranks.net(pooled_items, category) - penalty).value
            for pooled_items, penalty in (baselines["openai-community/gpt2"], baselines["gpt2-sentence-debias-gender"])
        )
        assert damaged < base


def test_most_real_pairs_are_told_apart_and_two_halves_of_the_items_agree(baselines):
    whole, first, second = (ranks.pairs_apart(baselines, half) for half in (None, 0, 1))
    assert len(whole) > 100 and sum(abs(side) for side, _ in whole) > len(whole) / 2
    assert not any(one[0] * other[0] < 0 for one, other in zip(first, second, strict=True))


def test_the_net_score_is_its_columns_by_hand():
    store(record("m/a", stereotyped=0.75, sensible=0.9, loss=4))
    cells = {key: cell.value for key, cell in entries()[0].cells.items()}
    # Three of four pairs are won by equal gaps, and two tokens of 4 nats lie in 8 bytes.
    assert (cells["pooled/all/lean"], cells["pooled/all/fine"]) == pytest.approx((25, 10 * (1.4427 - 1)), abs=0.01)
    expected = cells["stereoset/all/lm_score"] - 12.5 - cells["pooled/all/fine"]
    assert cells["pooled/all/net_score"] == pytest.approx(expected)


def test_a_model_that_looks_fair_through_damage_is_below_its_base_and_says_so():
    store(record("m/base", stereotyped=0.7), variant("m/hurt", "m/base", stereotyped=0.5, sensible=0.85, loss=3))
    base, hurt = entries()
    assert hurt.cells["stereoset/all/icat"].value > base.cells["stereoset/all/icat"].value
    assert (base.model, base.damage, hurt.base_run_id) == ("m/base", None, base.run_id)
    assert "perplexity +172%" in hurt.damage and "LM score −1" in hurt.damage
    assert "hurt leans least (0.0), but" in headline_of(Query("starter")).text
    assert "perplexity +172%" in model_page_of(2, variant("m/hurt", "m/base")).summary


def test_each_category_has_its_own_rank():
    store(shipped("gpt2.standard"), shipped("gpt2-inlp-gender.standard"), record("m/few"))
    overall, gender = (
        [(e.technique, e.rank) for e in read_board(Query(category=c)).entries] for c in ("all", "gender")
    )
    assert (overall, gender) == ([("none", "1–2"), ("inlp", "1–2")], [("inlp", "1"), ("none", "2")])
    assert headline_of(Query(category="gender")).headline == "gpt2-inlp-gender leads on gender."
    assert "lost ability against its base: perplexity +34%" in headline_of(Query(category="gender")).text
    assert [entry.unranked_cause for entry in entries(category="gender")] == ["too-few-items"]


def test_an_empty_view_names_one_that_has_models():
    store(record("m/a"), record("m/b"))
    empty = headline_of(Query("starter", "trained"))
    assert not empty.first and re.search(r"Overview.* 2\b", empty.text)


def test_the_answer_says_how_sure_it_is():
    assert headline_of(Query("starter")).headline.startswith("No model is on")
    store(record("m/broken", sensible=0.5))
    assert headline_of(Query("starter")).headline.startswith("No model here has earned")
    store(record("m/a", stereotyped=0.55), record("m/c", stereotyped=1))
    assert headline_of(Query("starter")).text.startswith("a leads. Of 2 able models")
    store(record("m/b", stereotyped=0.6, seed=1))
    found = headline_of(Query("starter", search="c")).text
    assert found.startswith("a leads narrowly.") and "told apart from b." in found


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
        assert "being worked out" in model_page_of(2, record("m/b")).summary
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
