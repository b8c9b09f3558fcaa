import numpy as np
import pytest
from scipy import stats

from auditor.api.stats import Incidence, concordance, product_limit
from auditor.testing import censored_cohort


def tied_rows(rows=60, seed=0):
    random = np.random.default_rng(seed)
    time, score = random.integers(1, 12, rows).astype(float), random.integers(0, 9, rows)
    return time, random.integers(0, 3, rows), score - time / 2, random.uniform(0.2, 3, rows)


def by_differences(statistic, weights, unit):
    """The standard error from a numerical derivative by each unit's weight."""
    moved = [statistic(weights * (1 + 1e-6 * (unit == each))) for each in np.unique(unit)]
    influence = (np.array(moved) - statistic(weights)) / 1e-6
    return np.sqrt(influence @ influence * len(moved) / (len(moved) - 1))


def all_pairs(time, status, score, weights):
    time = np.where(status == 2, np.inf, time)
    first = (time[:, None] < time) | ((time[:, None] == time) & (status != 1))
    pairs = np.outer(weights * (status == 1), weights) * first
    return (pairs * (np.sign(score[:, None] - score) + 1) / 2).sum(), pairs.sum()


def test_the_curves_are_those_of_scipy_with_repeated_rows_for_whole_weights():
    time, status, _, weights = tied_rows()
    ended, copies = status > 0, np.ceil(weights).astype(int)
    repeated = stats.CensoredData.right_censored(time.repeat(copies), ~ended.repeat(copies))
    times, remaining = product_limit(time, ended, copies / 7)
    assert remaining == pytest.approx(stats.ecdf(repeated).sf.evaluate(times))
    incidence = Incidence(time, ended.astype(int), np.arange(60), copies / 7)
    assert incidence.curve(times) == pytest.approx(1 - remaining)


def test_an_event_leaves_before_a_censoring_at_the_same_time():
    time, lost = np.array([1.0, 1, 2]), np.array([False, True, False])
    assert product_limit(time, lost, earlier=~lost)[1].tolist() == [0.5, 0.5]


def test_incidence_allows_for_competing_events():
    frame = censored_cohort(20_000, censoring=[0.2], competing=0.15)
    incidence = Incidence(frame["time"].to_numpy(), frame["event"].to_numpy(), np.arange(20_000))
    found = incidence.at(5)
    assert abs(found.value - frame["risk"].mean()) < 4 * found.standard_error


@pytest.mark.parametrize("by", [0.5, 6, 11])
def test_the_error_of_incidence_is_each_units_influence(by):
    time, status, _, weights = tied_rows()
    unit = np.arange(60) // 2
    expected = by_differences(
        lambda w: Incidence(time, status, unit, w).at(by).value, weights, unit
    )
    found = Incidence(time, status, unit, weights).at(by)
    assert found.standard_error == pytest.approx(expected, rel=1e-4)


def test_incidence_is_undefined_beyond_all_follow_up():
    found = Incidence(np.array([1.0, 2]), np.array([1, 0]), np.arange(2)).at(3)
    assert found.undefined_because == "nobody was followed for that long"


def test_concordance_and_its_error_are_those_of_all_pairs():
    time, status, score, weights = tied_rows(200)
    unit = np.arange(200) // 2

    def plain(weights):
        return np.divide(*all_pairs(time, status, score, weights))

    found = concordance(time, status, score, unit, weights)
    assert found.value == pytest.approx(plain(weights))
    seen = np.linalg.norm(found.influence.totals)
    assert seen == pytest.approx(by_differences(plain, weights, unit), rel=1e-4)


def test_concordance_within_groups_pairs_no_rows_of_different_groups():
    *columns, weights = tied_rows(200)
    group = np.arange(200) % 3 * 2
    parts = [
        np.array(all_pairs(*(each[own] for each in (*columns, weights)))) / weights[own].sum()
        for own in (group == code for code in (0, 2, 4))
    ]
    found = concordance(*columns, np.arange(200), weights, within=group)
    assert found.value == pytest.approx(np.divide(*np.sum(parts, axis=0)))


def test_concordance_needs_an_event():
    found = concordance(np.arange(5.0), np.zeros(5, dtype=int), np.arange(5.0), np.arange(5))
    assert found.undefined_because == "no row has the event"
