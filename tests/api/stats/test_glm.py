import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from auditor.api.stats import Glm


def test_a_weighted_logistic_fit_is_scikit_learns():
    rng = np.random.default_rng(0)
    design, weights = rng.normal(size=(400, 3)), rng.uniform(0.5, 2, 400)
    y = 1.0 * (rng.random(400) < special.expit(design @ [1, -1, 0]))
    plain = LogisticRegression(C=np.inf, fit_intercept=False, tol=1e-10).fit(design, y, weights)
    fit = Glm.fit(design, y, "logit", weights=weights)
    assert fit.converged and fit.coefficients == pytest.approx(plain.coef_[0], abs=1e-4)


def test_copies_of_a_unit_do_not_narrow_the_interval():
    rng = np.random.default_rng(0)
    design, y = rng.normal(size=(100, 2)), rng.normal(size=100)
    once = Glm.fit(design, y, "identity").coefficient(0, np.arange(100))
    unit = np.repeat(np.arange(100), 4)
    copied = Glm.fit(design[unit], y[unit], "identity").coefficient(0, unit)
    assert (copied.low, copied.high) == pytest.approx((once.low, once.high))


def test_separated_classes_do_not_converge():
    x = np.linspace(-1, 1, 20)[:, None]
    assert not Glm.fit(x, 1.0 * (x[:, 0] > 0), "logit").converged


def test_sampled_controls_leave_the_implied_error_near_the_sandwich():
    random = np.random.default_rng(0)
    y = 1.0 * (random.random(40_000) < 0.05)
    y = y[(y == 1) | (random.random(40_000) < 0.1)]
    fit = Glm.fit(np.ones((len(y), 1)), y, "logit", weights=10 - 9 * y)
    # The log of a ratio of two counts, whatever their weights.
    expected = np.sqrt(1 / y.sum() + 1 / (1 - y).sum())
    found = fit.coefficient(0, np.arange(len(y))).standard_error
    assert found == pytest.approx(expected, rel=0.01)
