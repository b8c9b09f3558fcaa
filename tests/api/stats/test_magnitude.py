import numpy as np
import pytest
from scipy import stats

from auditor.api.stats import magnitude

DRAWS = 1000


def lengths(length):
    draws = np.random.default_rng(0).normal(size=(DRAWS, 5)) + np.eye(5)[0] * length
    return [magnitude(draw, np.eye(5), 1.0, 1000, 1000) for draw in draws]


@pytest.mark.parametrize("length", [0.0, 2.0, 10.0])
def test_the_interval_of_a_length_covers_it(length):
    covered = sum(each.low <= length <= each.high for each in lengths(length))
    assert covered >= stats.binom.ppf(0.001, DRAWS, 0.95)


def test_a_length_of_zero_is_rejected_as_often_as_promised():
    low, high = stats.binom.interval(0.999, DRAWS, 0.05)
    assert low <= sum(each.p_value < 0.05 for each in lengths(0.0)) <= high
