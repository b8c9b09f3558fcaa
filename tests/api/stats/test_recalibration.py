import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression

from auditor.api.stats import CalibrationLine, calibration_intercept


def test_the_slope_is_scikit_learns_and_the_intercept_mends_the_mean():
    rng = np.random.default_rng(0)
    margin, weights, unit = rng.normal(size=2000), rng.uniform(0.5, 2, 2000), np.arange(2000)
    y = (rng.random(2000) < special.expit(0.6 * margin - 1)).astype(float)
    plain = LogisticRegression(C=1e9, tol=1e-9).fit(margin[:, None], y, sample_weight=weights)
    line = CalibrationLine.of(y, margin, unit, weights=weights)
    assert line.slope.value == pytest.approx(plain.coef_[0, 0], abs=1e-4)
    shift = calibration_intercept(y, margin, unit, weights=weights).value
    assert weights @ special.expit(margin + shift) == pytest.approx(weights @ y)


@pytest.mark.parametrize(
    ("y", "margin", "reason"),
    [
        ([0, 0, 1, 1], [-2, -1, 1, 2], "separates"),
        ([0, 0, 0, 0], [-2, -1, 1, 2], "same outcome"),
        ([0, 1, 0, 1], [1, 1, 1, 1], "does not vary"),
    ],
)
def test_an_undefined_slope_says_why(y, margin, reason):
    line = CalibrationLine.of(np.array(y, dtype=float), np.array(margin, dtype=float), np.arange(4))
    assert reason in line.slope.undefined_because and line.fitted is None
