import numpy as np
import pytest
from scipy import stats

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context
from auditor_plugins.estimators.crossfit.residual_tests import ResidualTests
from auditor_plugins.shared.learner import Bends


def test_bends_follow_a_curve_and_leave_lines_and_indicators_alone():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(5, 2, 2000), rng.integers(2, size=2000)])
    curve, indicator = np.split(Bends.fit(x).design(x), 2, axis=1)
    line = np.column_stack([np.ones(2000), x[:, 0]])
    assert np.abs(indicator).max() < 1e-4
    assert np.abs(line.T @ curve / 2000).max() < 1e-3
    both, y = np.hstack([line, curve]), np.sin(x[:, 0])
    assert (y - both @ np.linalg.lstsq(both, y)[0]).var() < 0.02 * y.var()


def slope_test(change, seed, visits=1):
    rng = np.random.default_rng(seed)
    site, x = rng.integers(2, size=300), rng.normal(size=(300, 4))
    residual = change * (2 * site - 1) * x[:, 2] + rng.normal(size=300)
    unit = np.repeat(np.arange(300), visits)
    tests = ResidualTests(site[unit], np.full((len(unit), 2), 0.5), unit, np.zeros_like(unit))
    products = ((residual - residual.mean()) * (site - 0.5))[:, None] * x
    z = np.abs(products.sum(axis=0)) / np.linalg.norm(products, axis=0)
    return tests.by_slope(residual[unit, None], x[unit]), min(1, 8 * stats.norm.sf(z.max()))


@pytest.mark.parametrize("visits", [1, 5])
def test_one_changed_slope_is_found_as_the_plain_formula_has_it(visits):
    found, plain = slope_test(0.5, seed=0, visits=visits)
    assert found == pytest.approx(plain) and found < 1e-3


def test_unchanged_slopes_are_rejected_no_more_often_than_they_should_be():
    rejections = sum(slope_test(0, seed, visits=3)[0] < 0.05 for seed in range(200))
    assert rejections <= stats.binom.isf(0.001, 200, 0.05)


def test_folds_side_by_side_give_the_same_measures():
    frame = SCENARIOS["binary, confounded"].draw(600, seed=0, columns=4)
    y, site = frame.y.to_numpy(), frame.site.to_numpy()
    sample, found = Sample(frame.iloc[:, :4], y, True, site, np.arange(600)), []
    for threads in (1, 2):
        context = make_context()
        context.threads = threads
        found.append(context.estimator().estimate(sample, context))
    assert found[0] == found[1]
