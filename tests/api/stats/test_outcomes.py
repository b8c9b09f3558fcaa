import math

import numpy as np
import pytest
from scipy import stats

from auditor.api import Estimate, assign_folds, holm, judge, standard_error


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert holm([0.04, 0.01, 0.016, 0.03], 0.05) == [False, True, True, False]


def test_an_undefined_p_value_never_rejects_but_still_counts():
    assert holm([math.nan, 0.03], 0.05) == [False, False]
    assert holm([math.nan, 0.02], 0.05) == [False, True]


@pytest.mark.parametrize(
    ("estimate", "rejected", "outcome"),
    [
        (Estimate(0.05, 0.04, 0.06), True, "concern"),
        (Estimate(0.05, 0.00, 0.10), False, "inconclusive"),
        (Estimate(0.005, 0.001, 0.02), True, "inconclusive"),
        (Estimate(0.002, 0.001, 0.003), True, "clear"),
        (Estimate(math.nan), False, "inconclusive"),
    ],
)
def test_outcomes(estimate, rejected, outcome):
    assert judge(estimate, rejected, minimum=0.01) == outcome


def test_copies_of_a_subject_add_no_certainty():
    values = np.random.default_rng(0).normal(size=50)
    copies = np.repeat(values, 4)
    error = standard_error((copies - copies.mean()) / 200, np.repeat(np.arange(50), 4))
    assert error == pytest.approx(stats.sem(values))


def test_folds_keep_subjects_whole_and_balance_strata():
    unit = np.repeat(np.arange(100), 3)
    strata = (unit < 10).astype(int)
    fold = assign_folds(unit, 5, 0, strata)
    assert (fold.reshape(100, 3) == fold[::3, None]).all()
    assert np.bincount(fold[strata == 1]).tolist() == [6] * 5


def test_holm_divides_alpha_by_shares_and_passes_on_those_of_rejections():
    assert holm([0.04, 0.045], 0.05) == [False, False]
    assert holm([0.04, 0.045], 0.05, [9, 1]) == [True, True]
    assert holm([0.2, 0.006], 0.05, [9, 1]) == [False, False]
