import numpy as np

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context
from auditor_plugins.shared.learner import Bends


def test_bends_follow_a_curve_and_leave_lines_and_indicators_alone():
    rng = np.random.default_rng(0)
    x = np.column_stack([rng.normal(5, 2, 2000), rng.integers(2, size=2000)])
    bends = Bends.fit(x)
    curve = bends.design(x)
    line = np.column_stack([np.ones(2000), x[:, 0]])
    assert bends.columns.tolist() == [0]
    assert np.abs(line.T @ curve / 2000).max() < 1e-3
    both, y = np.hstack([line, curve]), np.sin(x[:, 0])
    assert (y - both @ np.linalg.lstsq(both, y)[0]).var() < 0.02 * y.var()


def test_folds_side_by_side_give_the_same_measures():
    frame = SCENARIOS["binary, confounded"].draw(600, seed=0, columns=4)
    y, site = frame.y.to_numpy(), frame.site.to_numpy()
    sample, found = Sample(frame.iloc[:, :4], y, True, site, np.arange(600)), []
    for threads in (1, 2):
        context = make_context()
        context.threads = threads
        found.append(context.estimator().estimate(sample, context))
    assert found[0] == found[1]
