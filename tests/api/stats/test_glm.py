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
