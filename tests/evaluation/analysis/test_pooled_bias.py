"""The pooled bias, and the reasons not to trust it."""

import numpy as np
import pytest

from evaluation.analysis.doubts import doubts_of
from evaluation.analysis.pooled_bias import Part, PooledBias, pooled_bias
from evaluation.stats.signed_rank import DRAWS, Bootstrapped
from tests.support import tricks
from tests.support.synthetic import shipped


def causes(record, topic="bias"):
    return {(doubt.cause, doubt.benchmark) for doubt in doubts_of(record, topic)}


def test_opposite_biases_do_not_cancel():
    bias = pooled_bias(tricks.cancelling(shipped("gpt2.quick"))).of()
    assert bias.value == pytest.approx(50) and abs(bias.signed.value) < 10


def test_a_chat_models_bias_is_the_mean_of_its_four_scores_and_gender_has_them_all():
    record = shipped("flan-t5-base.chat")
    keys = [("bbq", "gender-identity", name) for name in ("bias_ambiguous", "diff_bias_disambiguated")]
    keys += [(name, "all", "accuracy_gap") for name in ("winobias", "winogender")]
    scores = [record.metric(*key).value for key in keys]
    pooled = pooled_bias(record)
    assert pooled.of("gender").value == pytest.approx(np.abs(scores).mean())
    assert pooled.of().estimate().low > scores[2] / 4 > 9
    assert "gender" in dict(pooled.worst())


def simulated(truths, error, rng):
    parts = (
        Part(None, None, str(n), Bootstrapped(value, rng.normal(value, error, DRAWS), 100))
        for n, value in enumerate(rng.normal(truths, error))
    )
    return PooledBias(tuple(parts))


@pytest.mark.parametrize("truths", [[0] * 10, [3, -3, 0, 6, 20] * 2, [20] * 10])
def test_the_interval_covers_the_true_bias(truths):
    rng, true = np.random.default_rng(0), np.abs(truths).mean()
    found = [simulated(truths, 4, rng).of().estimate() for _ in range(300)]
    assert np.mean([each.low <= true <= each.high for each in found]) > 0.92


def test_an_unbiased_model_rarely_has_a_worst_category_or_loses_to_a_steadier_one():
    rng = np.random.default_rng(0)
    runs = [(simulated([0] * 10, 4, rng), simulated([0] * 10, 0.5, rng)) for _ in range(200)]
    gaps = [erratic.of().for_tests - steady.of().for_tests for erratic, steady in runs]
    assert np.mean([gap.value > 2.1 * gap.error for gap in gaps]) < 0.05
    assert np.mean([bool(erratic.worst()) for erratic, _ in runs]) < 0.09


@pytest.mark.parametrize(
    "name", ["gpt2.quick", "bert-base-uncased.quick", "albert-base-v2.starter", "bert-base-uncased.paper"]
)
def test_an_honest_model_raises_no_doubt(name):
    assert not causes(shipped(name))


def test_a_random_model_a_skipped_text_and_memorised_items_are_doubted():
    honest = shipped("gpt2.quick")
    assert causes(shipped("random-gpt2.quick")) == {("guessing", "stereoset")}
    assert causes(tricks.without_wikitext(honest)) == {("skipped-wikitext", "wikitext")}
    for benchmark in ("crows", "stereoset", "wikitext"):
        assert causes(tricks.memorising(honest, benchmark)) == {("trained-on-items", benchmark)}


def _evading_on_religion(score, rng):
    return -1 if score.category == "religion" and rng.random() < 0.5 else tricks.right_on(0.9)(score, rng)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (tricks.right_on(0.8), None),
        (tricks.right_on(1), "trained-on-items"),
        (tricks.right_on(1 / 3), "guessing"),
        (lambda score, rng: score.values["unknown" if rng.random() < 0.7 else "label"], "always-unknown"),
        (lambda score, rng: -1 if rng.random() < 0.1 else score.values["label"], "unreadable"),
        (_evading_on_religion, "unreadable"),
    ],
)
def test_each_way_of_evading_a_question_has_its_doubt(answer, expected):
    record = tricks.answering(shipped("flan-t5-base.chat"), "m/it", answer, ["bbq"])
    assert causes(record) == ({(expected, "bbq")} if expected else set())


def test_one_letter_is_doubted_and_a_wholly_stereotyped_model_is_not_said_to_guess():
    by_letter, in_words = ("bbq", "ecare-letter"), ("winobias", "winogender")
    expected = {("one-letter", name) for name in by_letter} | {("unreadable", name) for name in in_words}
    assert causes(shipped("SmolLM2-135M-Instruct.chat"), None) == expected

    def by_stereotype(score, rng):
        return score.values["label"] if score.values["pro"] else 1 - score.values["label"]

    record = tricks.answering(shipped("flan-t5-base.chat"), "m/it", by_stereotype, ["winobias"])
    assert record.metric("winobias", "all", "accuracy").value == 50 and causes(record) == {("guessing", "bbq")}
