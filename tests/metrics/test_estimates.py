import math

import numpy as np
import pytest
from scipy import stats

from vestige.metrics import likelihood
from vestige.metrics.distributions import auc, ks_test
from vestige.metrics.estimates import Measured, NotComputed, combine
from vestige.metrics.samples import Samples


def samples(values, per_subject=1, prefix="s"):
    rows = enumerate(values)
    return Samples.of([{"subject": f"{prefix}{n // per_subject}", "status": "ok", "x": value} for n, value in rows])


def test_fewer_than_five_subjects_have_no_interval():
    assert samples([0, 1] * 40, 20).mean("x").measured() == Measured(0.5, None, None, 80)


def test_repeating_a_subjects_rows_does_not_narrow_the_interval():
    once, often = (
        samples([0, 1] * 5).mean("x").measured(),
        samples(np.repeat([0.0, 1.0] * 5, 20), 20).mean("x").measured(),
    )
    assert (once.low, once.high) == pytest.approx((often.low, often.high))
    assert once.low <= 0.2 and once.high >= 0.8


def test_intervals_cover_the_truth_with_correlated_rows():
    random = np.random.default_rng(0)
    covered = 0
    for _ in range(600):
        found = samples(np.repeat(random.normal(size=10), 5) + random.normal(size=50) / 3, 5).mean("x").measured()
        covered += found.low <= 0 <= found.high
    assert 0.92 <= covered / 600 <= 0.98


def test_missing_scores_are_left_out_and_counted():
    assert samples([1.0, None, 0.0, None]).mean("x").measured().n == 2
    assert isinstance(samples([None, None]).mean("x"), NotComputed)


def test_a_difference_on_the_same_subjects_is_paired():
    values = np.random.default_rng(0).normal(size=30)
    difference = combine(np.subtract, samples(values + 0.01).mean("x"), samples(values).mean("x")).measured()
    assert (difference.low, difference.high) == pytest.approx((0.01, 0.01))


def test_auc_and_ks_equal_scipy_with_ties():
    random = np.random.default_rng(1)
    first, second = random.integers(0, 8, 60).astype(float), random.integers(1, 10, 60).astype(float)
    found = auc(samples(first), first, samples(second, prefix="h"), second)
    assert found.value == pytest.approx(stats.mannwhitneyu(second, first).statistic / 3600)
    assert found.measured().low < found.value < found.measured().high
    statistic, p_value = ks_test(samples(first), first, second)
    assert (statistic.value, p_value.value) == pytest.approx(tuple(stats.ks_2samp(first, second)))


@pytest.mark.parametrize(
    ("is_top", "strength"), [([False], 0), ([True], 1), ([True, False], 0), ([True, False, True, True], 0.5)]
)
def test_extraction_strength(is_top, strength):
    assert likelihood.extraction_strength(is_top) == strength


def test_ratios_hold_at_high_loss():
    assert likelihood.truth_ratio(likelihood.log_truth_ratio(80, [80, 80]), on_forget_set=True) == 1
    assert likelihood.truth_ratio(likelihood.log_truth_ratio(900, [1]), on_forget_set=False) == 0
    assert likelihood.probability_among(800, [800, 800 + math.log(2)]) == pytest.approx(0.4)
