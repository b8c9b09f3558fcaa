import numpy as np
import pytest
from scipy import stats

from auditor_plugins.checks.shift.score_tests import ScoreTests, any_of, plain_chances


def level_p_value(site, values, unit=None):
    unit = np.arange(len(site)) if unit is None else unit
    return ScoreTests(site, plain_chances(site), unit).levels((values - values.mean())[:, None])


def test_the_joint_test_of_levels_is_an_analysis_of_variance():
    rng, site = np.random.default_rng(0), np.arange(4000) % 5
    y = rng.normal(0.04 * site)
    plain = stats.f_oneway(*(y[site == each] for each in range(5))).pvalue
    # They differ by terms of order 1/√n in the statistic.
    assert stats.norm.isf(level_p_value(site, y)) == pytest.approx(stats.norm.isf(plain), abs=0.15)


def rare_events_at_small_sites(rng):
    site = np.minimum(np.arange(1000) // 10, 40)
    return site, 1.0 * (rng.random(1000) < 0.01)


def a_skewed_number(rng):
    return np.minimum(np.arange(400) // 15, 5), rng.lognormal(0, 1.5, 400)


def few_large_units(rng):
    unit = np.repeat(np.arange(30), rng.integers(10, 60, 30))
    return unit % 2, rng.normal(rng.normal(size=30)[unit]), unit


def days_that_sites_share(rng):
    day, site = np.arange(900) // 30, rng.integers(3, size=900)
    return site, rng.normal(3 * rng.normal(size=30)[day] + rng.normal(size=(30, 3))[day, site]), day


@pytest.mark.parametrize(
    "draw", [rare_events_at_small_sites, a_skewed_number, few_large_units, days_that_sites_share]
)
def test_the_level_holds(draw):
    rng = np.random.default_rng(0)
    rejections = sum(level_p_value(*draw(rng)) < 0.02 for _ in range(300))
    assert rejections <= stats.binom.isf(0.001, 300, 0.02)


def test_what_a_day_does_at_every_site_hides_no_difference_between_them():
    rng, day, site = np.random.default_rng(0), np.arange(2000) // 40, np.arange(2000) % 2
    y = rng.normal(5 * rng.normal(size=50)[day] + 0.4 * site)
    assert level_p_value(site, y, day) < 1e-3


def test_copies_of_the_rows_add_no_evidence():
    rng = np.random.default_rng(0)
    site, values = np.arange(150) % 2, rng.normal(size=(150, 4))
    values[:, 2] += 0.6 * site
    values -= values.mean(axis=0)
    once, five_times = (
        ScoreTests(site[unit], plain_chances(site[unit]), unit).columns(values[unit])
        for unit in (np.arange(150), np.repeat(np.arange(150), 5))
    )
    assert five_times == pytest.approx(once)


def test_an_undefined_p_value_keeps_its_weight():
    assert any_of((np.nan, 3), (0.01, 1)) == pytest.approx(0.04)
