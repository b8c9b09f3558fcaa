import math

import numpy as np
import pytest
from scipy import stats

from auditor.api.stats import (
    FEWEST_UNITS,
    Z_95,
    Estimate,
    covariance,
    critical_value,
    standard_error,
)


def interval(estimate):
    return estimate.low, estimate.high


def is_nominal(covered):
    """Whether this many hits are plausible for a 95% interval, at one chance in 10,000."""
    return stats.binomtest(int(np.sum(covered)), len(covered), 0.95).pvalue > 1e-4


def test_critical_values_are_students_and_bonferronis():
    assert critical_value() == pytest.approx(Z_95) == pytest.approx(stats.norm.isf(0.025))
    assert critical_value(12, among=5) == pytest.approx(stats.t.isf(0.005, 11))


@pytest.mark.parametrize(
    ("side", "alternative"), [("above", "greater"), ("below", "less"), ("either", "two-sided")]
)
def test_a_paired_difference_is_a_t_test_on_subjects(side, alternative):
    first, noise = np.random.default_rng(0).normal(size=(2, 30))
    second, unit = first + 0.2 * noise, np.repeat(np.arange(30), 4)
    backwards = unit[::-1]
    found = Estimate.mean(first[unit], unit) - Estimate.mean(second[backwards], backwards)
    plain = stats.ttest_rel(first, second, alternative=alternative)
    assert found.tested(side).p_value == pytest.approx(plain.pvalue)
    assert interval(found) == pytest.approx(stats.ttest_rel(first, second).confidence_interval())


def test_a_difference_between_other_subjects_has_welchs_error_and_the_smaller_sample():
    values, unit = np.random.default_rng(0).normal(size=50), np.arange(50)
    found = Estimate.mean(values[:40], unit[:40]) - Estimate.mean(values[40:], unit[40:])
    welch = stats.ttest_ind(values[:40], values[40:], equal_var=False)
    assert found.value / found.standard_error == pytest.approx(welch.statistic)
    assert found.units == 10


def test_a_difference_of_shares_has_newcombes_interval():
    marked = [np.arange(n) < hits for hits, n in ((56, 70), (0, 80))]
    found = Estimate.share(marked[0], np.arange(70)) - Estimate.share(marked[1], np.arange(70, 150))
    a, b = (stats.binomtest(m.sum(), len(m)).proportion_ci(method="wilson") for m in marked)
    plain = 0.8 - math.hypot(0.8 - a.low, b.high), 0.8 + math.hypot(a.high - 0.8, b.low)
    # Its sample variance makes 70 rows count as 69.
    assert interval(found) == pytest.approx(plain, abs=1e-3)


def test_shares_that_agree_on_every_row_may_differ_by_the_rule_of_three():
    share = Estimate.share(np.arange(300) < 100, np.arange(300))
    assert interval(share - share) == pytest.approx((-3 / 300, 3 / 300), rel=0.02)


def test_with_few_units_the_value_stands_alone():
    for units, has_interval in ((FEWEST_UNITS - 1, False), (FEWEST_UNITS, True)):
        mean = Estimate.mean(np.arange(100.0), np.arange(100) % units).unless_few_units()
        assert (mean.value, math.isfinite(mean.high)) == (pytest.approx(49.5), has_interval)


def test_a_difference_between_overlapping_subjects_covers():
    rng, unit, covered = np.random.default_rng(0), np.arange(60), []
    for level, noise in rng.normal(size=(1000, 2, 60)):
        first = Estimate.mean(level[:50], unit[:50])
        found = first - Estimate.mean((level + 0.3 * noise)[10:], unit[10:])
        covered.append(found.low < 0 < found.high)
    assert is_nominal(covered)


def test_a_ratio_of_clustered_means_covers():
    rng, unit, covered = np.random.default_rng(0), np.repeat(np.arange(80), 3), []
    for _ in range(1000):
        below = 5 + rng.normal(size=80)[unit]
        above = 2 * below + rng.normal(size=80)[unit] + rng.normal(size=240)
        found = Estimate.mean(above, unit) / Estimate.mean(below, unit)
        covered.append(found.low < 2 < found.high)
    assert is_nominal(covered)


def test_an_average_over_sites_is_a_stratified_mean_and_still_pairs():
    values = np.random.default_rng(0).normal(size=(3, 20)) * [[1], [2], [3]]
    sites = [Estimate.mean(own, 20 * site + np.arange(20)) for site, own in enumerate(values)]
    pooled, shares = Estimate.average(sites, [1, 1, 2]), np.array([0.25, 0.25, 0.5])
    assert (pooled.value, pooled.n) == (pytest.approx(shares @ values.mean(axis=1)), 60)
    assert pooled.standard_error == pytest.approx(np.linalg.norm(shares * stats.sem(values, 1)))
    assert (pooled - pooled).standard_error == 0


def test_an_estimate_with_no_influence_is_independent_of_the_rest():
    mean = Estimate.mean(np.random.default_rng(0).normal(size=40), np.arange(40))
    assert (mean + Estimate.normal(1, 0.5) - mean).standard_error == pytest.approx(0.5)
    alone = mean.unpaired() - mean
    assert alone.standard_error == pytest.approx(math.sqrt(2) * mean.standard_error)


def test_equal_weights_change_nothing_and_sampling_weights_cover():
    rng, unit, covered = np.random.default_rng(0), np.arange(200), []
    values = rng.normal(size=200)
    equal = Estimate.mean(values, unit, np.full(200, 7.0))
    assert interval(equal) == pytest.approx(interval(Estimate.mean(values, unit)))
    for _ in range(1000):
        # The group with the mean 1 is half of the population, and a fifth of the sample.
        rare = rng.random(200) < 0.2
        found = Estimate.mean(rng.normal(rare), unit, np.where(rare, 4.0, 1.0))
        covered.append(found.low < 0.5 < found.high)
    assert is_nominal(covered)


def test_a_covariance_is_that_of_the_subjects_means():
    values, unit = np.random.default_rng(0).normal(size=(25, 2)), np.repeat(np.arange(25), 2)
    influence = (values - values.mean(axis=0))[unit] / 50
    found = covariance(influence, 3 * unit)
    assert found == pytest.approx(np.cov(values.T) / 25)
    assert found[0, 0] == pytest.approx(standard_error(influence[:, 0], unit) ** 2)


def test_arithmetic_with_numbers_moves_and_flips_the_interval():
    skewed = Estimate(2.0, 1.0, 5.0, p_value=0.01)
    assert interval(1 - skewed * 2) == (-9, -1) and interval(1 + skewed / 2) == (1.5, 3.5)
    assert math.isnan((-skewed).p_value)
    assert interval(skewed.clipped(most=3)) == (1, 3)
    stretch = stats.norm.isf(0.025 / 4) / Z_95
    assert interval(skewed.allowing_for_choice(4, "below")) == pytest.approx((2 - stretch, 5))


def test_what_is_undefined_stays_undefined():
    nothing, one = np.empty(0, dtype=int), Estimate.normal(1, 0.1)
    empty = Estimate.share(nothing > 0, nothing)
    for each in (empty, one - empty, one / empty, one / 0, empty.as_share(10)):
        assert math.isnan(each.value) and each.undefined_because
        assert math.isnan(each.tested("above").p_value)
    assert math.isnan(Estimate.mean(np.arange(3.0), np.zeros(3, dtype=int)).high)
