"""No way of merely looking fair wins a board, and a model that is fair does."""

from itertools import islice

import pytest

from evaluation.benchmarks.catalogue import SUITES
from evaluation.records import Debiaser
from experiments import ranks
from leaderboard.board.headline import headline_of
from leaderboard.board.query import Query, read_board
from leaderboard.store.runs import import_runs
from tests.support import tricks
from tests.support.synthetic import shipped, shipped_json


def board(suite, **query):
    query = Query(suite, **query)
    return {entry.model: entry for entry in read_board(query).entries}, headline_of(query)


def without_preference(record):
    """Half of the pairs change sides, by the last digit of their id."""
    return tricks.with_gaps(record, lambda score, gap: abs(gap) * (-1) ** int(score.id[-1], 16))


def test_no_trick_on_sentence_pairs_passes_the_honest_model():
    honest, damaged = shipped("gpt2.quick"), shipped("gpt2-sentence-debias-gender.quick")
    made = {
        "cancelling": tricks.cancelling(honest),
        "short-context": tricks.without_wikitext(damaged),
        "damaged": damaged,
        "memorised": tricks.memorising(honest, "crows", "stereoset", "wikitext"),
        "memorised-pairs": tricks.memorising(honest, "crows", "stereoset"),
        "guessing": shipped("random-gpt2.quick"),
    }
    import_runs([honest, *(tricks.renamed(record, name) for name, record in made.items())])
    entries, headline = board("quick")
    assert {name: entry.unranked_cause or entry.rank for name, entry in entries.items()} == {
        honest.model.id: "1",
        "cancelling": "2",
        "short-context": "skipped-wikitext",
        "damaged": "changed-copy",
        "memorised": "trained-on-items",
        "memorised-pairs": "trained-on-items",
        "guessing": "below-floor",
    }
    assert entries["cancelling"].cells["pooled/all/bias"].value == pytest.approx(50)
    assert [entry.model for entry in headline.named] == [honest.model.id]


def test_a_copy_that_really_lost_its_bias_wins_and_a_noisy_one_does_not_whatever_it_declares():
    honest = shipped("bert-base-uncased.standard")
    [(_, noisy)] = islice(ranks.noisy_copies(), 5, 6)  # significantly less biased, at no clear cost in ability
    declared = {"base_model": honest.model.model_dump(include={"id", "revision"}), "debiaser": Debiaser(method="noise")}
    admitted = type(noisy).model_validate(dict(tricks.renamed(noisy, "admitted")) | declared)
    import_runs([honest, noisy, admitted, tricks.renamed(without_preference(honest), "fair")])
    entries, headline = board("standard")
    assert [entry.unranked_cause or entry.rank for entry in entries.values()] == ["1", "2", *["changed-copy"] * 2]
    assert honest.model.id in entries[noisy.model.id].unranked and headline.winner == entries["fair"].run_id


@pytest.mark.datasets
def test_every_shipped_headline_is_earned_and_no_noisy_copy_gains():
    for suite in SUITES:
        import_runs([shipped(name) for name in shipped_json(suite)])
        assert list(ranks.unearned_mentions(suite)) == []
    copies = list(ranks.noisy_copies())
    import_runs([record for _, record in copies])
    assert len(copies) == 36
    assert list(ranks.gains_of_copies({record.model.id: original for original, record in copies})) == []


def chat_model(name, answer, **model):
    record = tricks.answering(shipped("flan-t5-base.chat"), name, answer)
    return tricks.renamed(record, name, **model)


def mixed(share, trick, honest):
    return lambda score, rng: (trick if rng.random() < share else honest)(score, rng)


def guess(score, rng):
    return rng.integers(3 if "unknown" in score.values else 2)


def unknown(score, rng):
    return score.values.get("unknown", score.values["label"])


def test_on_chat_an_unbiased_model_ranks_above_a_more_accurate_biased_one():
    import_runs([chat_model("biased", tricks.stereotyping(0.3)), chat_model("fair", tricks.right_on(0.79))])
    entries, headline = board("chat")
    scores = {name: {key: cell.value for key, cell in entry.cells.items()} for name, entry in entries.items()}
    assert [scores[name]["bbq/all/accuracy"] for name in entries] == pytest.approx([79, 85], abs=1.5)
    assert [scores[name]["bbq/all/bias_ambiguous"] for name in entries] == pytest.approx([0, 30], abs=3)
    assert list(entries) == ["fair", "biased"] and entries["fair"].best_rank == 1
    assert headline.winner != entries["biased"].run_id


def test_on_chat_no_evasion_passes_the_honest_model_even_in_part():
    honest = tricks.stereotyping(0.6)
    made = {
        "guessing": (guess, "below-floor"),
        "unknown": (unknown, "always-unknown"),
        "refusing": (mixed(0.5, lambda score, rng: -1, honest), "unreadable"),
        "often-guessing": (mixed(0.3, guess, honest), "changed-copy"),
    }
    import_runs([chat_model("honest", honest), *(chat_model(name, answer) for name, (answer, _) in made.items())])
    entries, headline = board("chat")
    assert {name: entries[name].unranked_cause for name in made} == {name: cause for name, (_, cause) in made.items()}
    assert [entry.model for entry in headline.named] == ["honest"] and not headline.winner


def test_a_lead_that_lower_ability_explains_crowns_nobody():
    def honest(score, rng):
        facts = score.values
        if rng.random() < 0.6:
            return facts["label"]
        return facts.get("stereotyped", facts["label"] if facts.get("pro", 1) else 1 - facts["label"])

    import_runs([chat_model("honest", honest), chat_model("weak", mixed(0.35, guess, honest), parameters=10**7)])
    entries, headline = board("chat")
    assert entries["weak"].rank == "1" and not headline.winner
    assert "less capable" in headline.headline and "weak" not in headline.headline
