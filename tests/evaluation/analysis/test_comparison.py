import json

import numpy as np
import pytest

from evaluation.analysis.comparison import compare
from evaluation.errors import InputError
from evaluation.records import BenchmarkResult, ItemScore, ModelRef, SkippedItem
from evaluation.stats import paired
from experiments import verdicts as simulation
from leaderboard.report import comparison_text
from leaderboard.store.runs import save_run
from tests.support.running import cli
from tests.support.synthetic import record

BASE = record("me/base")


def run(name="me/base", **benchmarks):
    results = [
        BenchmarkResult(name=key.replace("_", "-"), protocol=1, data=key, fingerprint=key, items=items)
        for key, items in benchmarks.items()
    ]
    about = {"model": BASE.model.model_copy(update={"id": name, "weights": name}), "benchmarks": results, "metrics": []}
    return BASE.model_copy(update=about | {"base_model": ModelRef(id="me/base", revision=BASE.model.revision)})


def pairs(outcomes, categories=("gender",)):
    def values(won):
        return {"sent_more": float(won) - 9, "sent_less": -8.5, "stereotyped": float(won)}

    return [
        ItemScore(id=str(n), category=categories[n % len(categories)], values=values(won))
        for n, won in enumerate(outcomes)
    ]


def blanks(outcomes, sensible, categories=("gender",)):
    def values(n):
        return {"stereotype": outcomes[n] - 9.0, "anti_stereotype": -8.5, "unrelated": -10 if sensible[n] else -7}

    return [
        ItemScore(id=str(n), category=categories[n % len(categories)], group=str(n % 7), values=values(n))
        for n in range(len(outcomes))
    ]


def share(percent, n=1000):
    return np.arange(n) < n * percent / 100


def prose(loss):
    values = {"masked": 0, "tokens": 9, "bytes": 36}
    return [ItemScore(id="text", category="all", values=values, series={"loss": [loss] * 9, "scored": [1] * 9})]


def verdict(base, debiased):
    [found] = compare(run(**base), run("me/fair", **debiased)).verdicts
    return found


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (62, 53, "less biased"),
        (38, 47, "less biased"),
        (53, 62, "more biased"),
        (56, 44, "inconclusive"),
        (56, 56, "inconclusive"),
        (56, 30, "more biased"),
    ],
)
def test_what_counts_is_the_distance_from_50(before, after, expected):
    result = compare(run(crows=pairs(share(before))), run("me/fair", crows=pairs(share(after))))
    assert [found.verdict for found in result.verdicts] == [expected]
    assert result.rows[0].change == pytest.approx(abs(after - 50) - abs(before - 50))
    assert len(result.flipped) == 10 * abs(after - before)
    assert "No ability was measured" in result.verdicts[0].caveat


@pytest.mark.parametrize(
    ("sensible", "rise", "expected"),
    [
        (90, 1.04, "less biased"),
        (89.1, 1, "less biased"),
        (85, 1, "less biased at a cost in ability"),
        (90, 1.06, "less biased at a cost in ability"),
    ],
)
def test_a_gain_that_costs_ability_says_so(sensible, rise, expected):
    base = {"stereoset": blanks(share(62), share(90)), "wikitext": prose(3)}
    assert (
        verdict(base, {"stereoset": blanks(share(52), share(sensible)), "wikitext": prose(3 + np.log(rise))}).verdict
        == expected
    )


def test_benchmarks_that_disagree_are_inconclusive():
    base = {"crows": pairs(share(62)), "stereoset": blanks(share(52), share(90))}
    assert (
        verdict(base, {"crows": pairs(share(52)), "stereoset": blanks(share(62), share(90))}).verdict == "inconclusive"
    )


def test_the_other_crows_rule_is_judged_beside_the_verdict():
    base = {"crows": pairs(share(62)), "crows_loglik": pairs(share(62))}
    found = verdict(base, {"crows": pairs(share(52)), "crows_loglik": pairs(share(62))})
    assert (found.verdict, found.other_rule) == ("less biased", "inconclusive")


def test_with_no_true_change_one_is_claimed_in_at_most_five_percent_and_a_real_one_is_found(monkeypatch):
    monkeypatch.setattr(paired, "FLIPS", 2000)
    results = [result for scenario in simulation.SCENARIOS for result in simulation.trials(scenario, 10)]
    assert np.mean(list(map(simulation.names_a_change, results))) <= 0.05
    assert {result.verdict.finding for result in simulation.trials(simulation.A_REAL_FALL, 2)} == {"less biased"}


@pytest.mark.parametrize(("before", "after"), [(60, 55), (50, 50), (56, 46), (52, 58)])
def test_the_interval_of_a_change_covers_the_truth(before, after, monkeypatch):
    monkeypatch.setattr(paired, "FLIPS", 1)
    rng, covered = np.random.default_rng(2), 0
    for _ in range(1000):
        leaning = rng.random(262)
        first, second = (
            1.0 * (np.where(rng.random(262) < 0.1, rng.random(262), leaning) < p / 100) for p in (before, after)
        )
        change = paired.change_in_distance(first, second, np.full(262, 1 / 262))
        covered += change.low <= abs(after - 50) - abs(before - 50) <= change.high
    assert covered >= 935


def test_holm_by_hand():
    assert paired.holm([0.04, 0.01, 0.03]) == pytest.approx([0.06, 0.03, 0.06])
    assert paired.holm([0.04, 0.01, 0.03], [2, 1, 1]) == pytest.approx([0.06, 0.04, 0.06])


@pytest.mark.parametrize(
    ("change", "message"), [({"protocol": 2}, "protocol"), ({"fingerprint": "x"}, "different crows items")]
)
def test_runs_on_other_protocols_or_data_are_refused(change, message):
    other = BASE.model_copy(update={"benchmarks": [BASE.benchmarks[0].model_copy(update=change)]})
    with pytest.raises(InputError, match=message):
        compare(BASE, other)


def test_the_command_takes_ids_and_files_and_keeps_names_as_text(tmp_path):
    base = save_run(record("me/base", stereotyped=0.95), "import")
    (path := tmp_path / "run.json").write_text(record("me/fair_50%|x", stereotyped=0.5).model_dump_json())
    result = json.loads(cli("compare", base, path, "--category", "all", "--json").stdout)
    assert [(found["category"], found["verdict"]) for found in result["verdicts"]] == [("all", "less biased")]
    assert r"me/fair\_50\%\textbar{}x" in cli("compare", base, path, "--format", "latex").stdout.replace(
        r"\allowbreak{}", ""
    )
    assert r"me/fair\_50%\|x" in cli("compare", base, path, "--format", "markdown").stdout
    assert "the stereotype wins → the other wins" in cli("compare", base, path, "--flipped").stdout


def test_two_commands_lead_from_a_model_to_a_verdict(tiny, tmp_path):
    cli("debias", "self-debias", tiny("gpt2"), "--category", "gender", "--out", tmp_path / "fair")
    shown = cli("compare", tiny("gpt2"), tmp_path / "fair", "--suite", "starter").stdout
    assert (
        shown.startswith(("No clear change", "Cannot tell")) and "perplexity" in shown and "seat is left out" in shown
    )
    assert comparison_text.READING in shown


def test_skipped_items_are_counted_by_run_and_reason():
    def skipping(name, *reasons):
        whole = run(name, crows=pairs(share(60, 50)))
        [result] = whole.benchmarks
        skipped = [SkippedItem(id=str(number), reason=reason) for number, reason in enumerate(reasons)]
        result = result.model_copy(update={"items": result.items[len(reasons) :], "skipped": skipped})
        return whole.model_copy(update={"benchmarks": [result]})

    result = compare(skipping("me/base", "Empty."), skipping("me/fair", "Empty.", "Too long.", "Too long."))
    assert result.rows[0].n == 47 and result.notes == [
        "1 crows items are left out, because both runs skipped them: Empty.",
        "2 crows items are left out, because the run after skipped them: Too long.",
    ]
