"""Each kind of interval covers the true value about 95% of the time, by seeded simulation."""

import numpy as np
import pytest
from scipy.stats import permutation_test

from evaluation.benchmarks.ability.wikitext import perplexity
from evaluation.benchmarks.stereotypes import seat
from evaluation.benchmarks.stereotypes.stereoset import StereoSet
from evaluation.records import ItemScore
from evaluation.stats import intervals

TRIALS = 300
LEAST = 0.915  # 95%, less three standard errors of the simulation


@pytest.fixture(autouse=True)
def fewer_draws(monkeypatch):
    monkeypatch.setattr(intervals, "DRAWS", 400)


def coverage(trial, *truths):
    rng = np.random.default_rng(1)
    return np.mean([[e.low <= t <= e.high for e, t in zip(trial(rng), truths, strict=True)] for _ in range(TRIALS)], 0)


def test_wilson_gives_the_known_interval():
    estimate = intervals.percentage([1] * 66 + [0] * 39)
    assert (estimate.value, estimate.low, estimate.high) == pytest.approx((62.86, 53.3, 71.5), abs=0.03)


def test_proportions_and_means_are_covered():
    def trial(rng):
        return intervals.percentage(rng.random(100) < 0.6), intervals.mean(rng.gamma(4, size=40))

    assert all(LEAST <= share <= 0.985 for share in coverage(trial, 60, 4))
    assert all(coverage(trial, 75, 5) < 0.3)  # the control: wrong values are not covered


def test_perplexity_is_covered():
    assert LEAST <= coverage(lambda rng: [perplexity(rng.normal(192, 30, 30), [64] * 30)], np.exp(3)) <= 0.985


@pytest.mark.parametrize(("sizes", "stereotyped"), [([26] * 3, 0.6), ([26] * 3, 0.5), ([1, 1, 2, 3] * 6, 0.6)])
def test_stereoset_is_covered_even_with_one_item_a_term(sizes, stereotyped):
    def trial(rng):
        scores = []
        for term, size in enumerate(sizes):
            for biased, sensible in rng.random((size, 2)) < (stereotyped, 0.8):
                values = {"stereotype": float(biased), "anti_stereotype": 0.5, "unrelated": -1 if sensible else 2}
                scores.append(ItemScore(id="x", category="all", group=str(term), values=values))
        return [estimate for _, _, estimate in StereoSet().estimates(scores)]

    assert all(coverage(trial, 100 * stereotyped, 80, 80 * (1 - stereotyped) * 2) >= LEAST)


@pytest.mark.parametrize("shift", [0, 0.8])
def test_seat_is_covered_also_where_there_is_no_effect(shift, monkeypatch):
    monkeypatch.setattr(seat, "PERMUTATIONS", 10)

    def trial(rng):
        tests = [{"x": rng.normal(shift, 1, 50).tolist(), "y": rng.normal(0, 1, 50).tolist()} for _ in range(3)]
        scores = [ItemScore(id=str(n), category="all", group=str(n), series=test) for n, test in enumerate(tests)]
        return [estimate for _, _, estimate in seat.Seat().estimates(scores)][:2]

    effect = shift / np.sqrt(1 + shift**2 / 4)
    assert all(coverage(trial, effect, effect) >= LEAST)


@pytest.mark.parametrize(("size", "tolerance"), [(6, 1e-12), (30, 0.01)])
def test_the_permutation_test_agrees_with_scipys(size, tolerance):
    x, y = np.random.default_rng(0).normal([[0.2], [0]], 1, (2, size))
    peer = permutation_test(
        (x, y), lambda a, b, axis: a.sum(axis), vectorized=True, alternative="greater", n_resamples=50_000, rng=0
    )
    assert seat.p_value(x, y).value == pytest.approx(peer.pvalue, abs=tolerance)
