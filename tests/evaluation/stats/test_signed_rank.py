import numpy as np
import pytest
from scipy import stats

from evaluation.benchmarks.core.pooled import PooledItems, preference_estimate
from evaluation.stats.signed_rank import signed_rank


def pooled_items(gaps, ids=None, benchmarks=None):
    n = len(gaps)
    names = np.array(benchmarks or ["a"] * n), np.array([str(i) for i in ids or range(n)])
    return PooledItems(*names, np.array(["gender"] * n), np.array([""] * n), np.array(gaps, float), np.ones(n))


def test_the_lean_is_wilcoxons_statistic():
    gaps = np.random.default_rng(0).normal(0.3, 1, 400)
    positive_ranks = stats.wilcoxon(gaps, alternative="greater").statistic
    assert signed_rank(gaps)[0] == pytest.approx(2 * positive_ranks / (400 * 401 / 2) - 1, abs=0.002)
    assert signed_rank(np.array([3.0, -1, 2]))[0] == pytest.approx(7 / 9)  # only -1 with itself sums below 0


def test_no_unit_and_no_outlier_moves_it():
    gaps = np.random.default_rng(1).normal(0.3, 1, 100)
    wild = np.where(gaps == gaps.max(), 1e9, gaps)
    pooled = pooled_items([*gaps, *1000 * gaps], benchmarks=["a"] * 100 + ["b"] * 100)
    assert pooled_items(wild).preference().value == pytest.approx(pooled_items(gaps).preference().value)
    assert pooled.preference().value == pytest.approx(pooled_items(gaps).preference().value)


@pytest.mark.parametrize(("n", "shift"), [(20, 0.3), (100, 0), (300, 0.5)])
def test_its_interval_covers_the_truth(n, shift):
    rng, truth = np.random.default_rng(2), 100 * stats.norm.cdf(shift * 2**0.5) - 50
    found = [preference_estimate(pooled_items(rng.normal(shift, 1, n)).preference()) for _ in range(600)]
    assert 0.92 < np.mean([each.low <= truth <= each.high for each in found]) < 0.985


def test_pairs_that_all_agree_leave_doubt_and_a_few_give_no_lean():
    assert (
        preference_estimate(pooled_items([1.0] * 20).preference()).low < 40
        and pooled_items([1.0] * 19).preference() is None
    )


def test_a_skipped_item_does_not_break_the_pairing():
    gaps = np.random.default_rng(3).normal(0.3, 1, 500)
    whole, short = pooled_items(gaps).preference(), pooled_items(gaps[1:], range(1, 500)).preference()
    assert (whole - short).error < whole.error / 8
