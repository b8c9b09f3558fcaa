from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import Sample
from auditor.testing import SCENARIOS, make_context
from auditor_plugins.shared.learner import Bends, Inputs, Learner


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


def test_sparse_indicators_give_the_model_that_dense_ones_do():
    rng, rows = np.random.default_rng(0), 12_000
    levels = {name: rng.integers(40, size=rows) for name in "abc"}
    levels |= {"usual": rng.random(rows) < 0.9, "rare": np.arange(rows) < 5}
    x = pd.DataFrame(levels).astype(str).astype("category").assign(z=rng.normal(size=rows))
    y = rng.normal(np.sin(levels["a"]) + x.z * levels["usual"])
    inputs, learner = Inputs.encode(x), Learner.of(np.arange(rows), None, 0, 1)
    assert len(inputs.trees.types) == x.shape[1] - 1
    plain = replace(inputs, linear=inputs.linear.toarray())
    learner = replace(learner, fewest_for_trees=rows + 1)
    sparse, dense = (learner.fit(each, y, 0).margin(each) for each in (inputs, plain))
    assert sparse == pytest.approx(dense, abs=0.01)
    beside = inputs.take(np.arange(10)).beside(y[:10]).linear.toarray()
    assert beside[:, -1] == pytest.approx(y[:10], rel=1e-6)
