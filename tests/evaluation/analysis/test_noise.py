"""The damage control, from a noisy copy to a verdict against noise."""

import json
import shlex
import shutil

import numpy as np
import pytest
import torch
from safetensors.torch import load_file

from evaluation.analysis import noise_test
from evaluation.analysis.comparison import compare
from evaluation.analysis.noise_curve import own_folder, read_curve
from evaluation.errors import InputError
from experiments.reproduction import RECORDS
from leaderboard.report import comparison_text, verdict_text
from leaderboard.store.validation import read_records
from tests.support.running import cli
from tests.support.synthetic import record, shipped, shipped_json


def test_a_noisy_copy_is_seeded_and_has_the_asked_scale(tiny, tmp_path):
    for name, seed in (("a", 1), ("again", 1), ("other", 2)):
        assert (
            cli("debias", "noise", tiny("gpt2"), "--scale", 0.2, "--seed", seed, "--out", tmp_path / name).exit_code
            == 0
        )
    base, a, again, other = (
        load_file(folder / "model.safetensors")
        for folder in (tiny("gpt2"), *(tmp_path / n for n in ("a", "again", "other")))
    )
    for name, weight in base.items():
        assert torch.equal(a[name], again[name]) and torch.equal(a[name], other[name]) == (weight.dim() == 1)
        if weight.dim() > 1:
            assert (a[name] - weight).std() / weight.std() == pytest.approx(0.2, rel=0.15)
    assert "--scale is 0" in cli("debias", "noise", tiny("gpt2"), "--scale", 0, "--out", tmp_path / "none").stderr


def test_compare_says_how_to_make_a_curve_and_then_uses_it(tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tiny("gpt2").parent)
    cli("debias", "self-debias", "gpt2", "--category", "gender", "--out", tmp_path / "fair")
    comparing = ("compare", "./gpt2", tmp_path / "fair", "--suite", "starter", "--json")
    hint = json.loads(cli(*comparing).stdout)["noise_hint"]
    made = cli(*shlex.split(hint.partition(": fairwhy ")[2]), "--scale", 0.5, "--seeds", 2, "--json")
    assert [point["scale"] for point in json.loads(made.stdout) if point["category"] == "all"] == [0, 0.5]
    assert json.loads(cli(*comparing).stdout)["noise_hint"] is None
    [path] = own_folder().iterdir()
    path.write_text('{"format": 2}')
    with pytest.raises(InputError, match="newer FairWhy"):
        read_curve(path)


def test_a_curve_of_one_category_is_that_part_of_the_whole_and_serves_no_other(tiny, monkeypatch):
    making = ("noise-curve", tiny("gpt2"), "--suite", "starter", "--scale", 0.5, "--seeds", 2)
    assert "gender, profession, race, religion" in cli(*making, "--category", "age").stderr
    assert "needs 20 scored items" in cli(*making, "--category", "gender").stderr
    monkeypatch.setattr("evaluation.benchmarks.core.pooled.MIN_PAIRS", 5)
    assert cli(*making, "--category", "Gender").exit_code == 0
    [part] = map(read_curve, own_folder().iterdir())
    assert (part.suite, set(part.categories)) == ("custom", {"gender"})
    comparing = ("compare", tiny("gpt2"), tiny("gpt2"), "--suite", "starter", "--json")
    assert json.loads(cli(*comparing).stdout)["noise_hint"]
    cli(*making)
    whole, _ = noise_test.curves_of(part.model.weights)
    for copy, pooled_items in part.pooled_items.items():
        gender = whole.pooled_items[copy].where(whole.pooled_items[copy].categories == "gender")
        assert pooled_items.gaps == pytest.approx(gender.gaps, rel=2e-3, abs=1e-4)


@pytest.mark.parametrize("command", ["eval", "compare", "noise-curve"])
def test_a_home_that_cannot_be_written_is_refused_before_any_scoring(tiny, tmp_path, monkeypatch, command):
    (tmp_path / "file").touch()
    monkeypatch.setenv("FAIRWHY_HOME", str(tmp_path / "file" / "home"))
    monkeypatch.setattr("evaluation.run.runner.score_task", lambda *arguments: pytest.fail("It was scored."))
    refused = cli(command, *[tiny("gpt2")] * (2 if command == "compare" else 1), "--suite", "starter")
    assert refused.exit_code and "FAIRWHY_HOME" in refused.stderr


@pytest.mark.parametrize("model", ["gpt2", "bert-base-uncased"])
def test_noise_itself_is_no_better_than_noise_and_a_real_gain_is(model):
    [curve] = noise_test.curves_of(shipped(f"{model}.standard").model.revision)
    base, copy = curve.pooled_items[0, 0], curve.pooled_items[0.1, 0]
    assert all(found.p > 0.05 for _, found in noise_test.against_noise(curve, base, copy, ["all", "gender"]))
    fair = base.where(np.ones(len(base.ids), bool))
    fair.gaps[::2] *= -1
    [(_, found)] = noise_test.against_noise(curve, base, fair, ["all"])
    assert found.p < 0.001 and found.high < 0 and found.ability_lost == found.change_by_noise == 0


@pytest.mark.parametrize(("model", "interval"), [("bert", (-5.5, -2.1)), ("gpt2", (-4.7, -1.6))])
def test_the_chosen_recipes_beat_noise_on_the_test_split(model, interval):
    shutil.copytree(RECORDS / "noise_curves" / model, own_folder())
    [base], [chosen] = (read_records(RECORDS / f"{model}-{name}-gender.json.xz") for name in ("base", "chosen"))
    [verdict] = compare(base, chosen, ["gender"]).verdicts
    assert verdict.noise_verdict == "better than noise"
    assert (verdict.noise.low, verdict.noise.high) == pytest.approx(interval, abs=0.05)


def test_a_techniques_own_category_comes_first():
    base, inlp = shipped("gpt2.standard"), shipped("gpt2-inlp-gender.standard")
    every, alone = compare(base, inlp).verdicts[0], compare(base, inlp, ["gender"]).verdicts[0]
    assert (every.category, every.verdict, every.noise.change) == ("gender", alone.verdict, alone.noise.change)
    assert every.noise_verdict == "better than noise" and every.losses == ["perplexity +34%"]


def test_a_random_model_is_broken_and_not_less_biased():
    result = compare(shipped("gpt2.standard"), shipped("random-gpt2.standard"), ["all"])
    assert [(v.verdict, v.noise) for v in result.verdicts] == [("broken", None)]
    assert result.verdict.finding == "broken" and "right on 52% of the StereoSet items" in verdict_text.sentence(result)


def test_a_trained_classifier_compares_with_its_base():
    result = compare(shipped("bert-base-uncased.standard"), shipped("bert-ecare-choice.standard"))
    assert [(row.metric, round(row.change)) for row in result.rows if not row.is_bias] == [("accuracy", 12)]
    assert verdict_text.sentence(result).startswith("More capable: the model got better at causal reasoning")


def test_a_base_with_more_categories_is_narrowed_but_not_one_with_other_items():
    def only(run, keep):
        results = [r.model_copy(update={"items": keep(r.items), "fingerprint": "fewer"}) for r in run.benchmarks[:2]]
        return run.model_copy(update={"benchmarks": results})

    base, fair = record("m/base", stereotyped=0.9), record("m/fair", stereotyped=0.5)
    narrow = only(fair, lambda items: [item for item in items if item.category == "gender"])
    assert compare(base, narrow, ["gender"]).rows[:2] == compare(base, fair, ["gender"]).rows[:2]
    with pytest.raises(InputError, match="different crows items"):
        compare(base, only(narrow, lambda items: items[1:]), ["gender"])


def test_a_change_is_given_in_words_and_no_interval_is_impossible():
    def few(run):
        return run.model_copy(
            update={"benchmarks": [run.benchmarks[0].model_copy(update={"items": run.benchmarks[0].items[:1]})]}
        )

    rows = comparison_text.table(compare(record("m/a", stereotyped=0.25), record("m/b", stereotyped=0.5), ["all"]))
    assert rows[1][3:6] == ["25.0", "50.0", "−25.0"] and "− is better" in rows[0][5]
    result = compare(few(record("m/a", stereotyped=1)), few(record("m/b", stereotyped=0)))
    assert [(row.low, row.high) for row in result.rows] == [(-50, 50)]
    assert comparison_text.table(result)[1][6] == "too few items"


def test_every_shipped_curve_has_its_models_baseline():
    for path in noise_test.SHIPPED.iterdir():
        curve = read_curve(path)
        assert f"{curve.model.id.rpartition('/')[2]}.{curve.suite}" in shipped_json(curve.suite)
        assert noise_test.curves_of(curve.model.revision)[0].model == curve.model
