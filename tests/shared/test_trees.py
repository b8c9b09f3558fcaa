import numpy as np
import xgboost

from auditor_plugins.shared.trees import PATIENCE, TreeInputs, fit_trees


def test_a_blank_becomes_a_level_of_its_own_or_the_least_number():
    values = np.array([[0, 3], [1, -5], [np.nan, np.nan]], dtype=np.float32)
    filled = TreeInputs(values, ("c", "q")).filled().values
    assert (filled[:2] == values[:2]).all()
    assert filled[2, 0] == 2 and filled[2, 1] < -5


def test_it_stops_where_xgboost_does():
    rng = np.random.default_rng(0)
    x = TreeInputs(rng.normal(size=(600, 3)).astype(np.float32), ("q",) * 3)
    y, offset = rng.normal(np.sign(x.values[:, 0])), np.zeros((600, 1))
    validation, parameters = np.arange(600) < 150, {"max_depth": 2, "eta": 0.9, "nthread": 1}
    grown, checked = (
        x.take(rows).matrix(y[rows], 1, base_margin=offset[rows])
        for rows in (~validation, validation)
    )
    stopping = {"evals": [(checked, "v")], "early_stopping_rounds": PATIENCE, "verbose_eval": 0}
    reference = xgboost.train(parameters, grown, 100, **stopping)
    trees = fit_trees(x, y, 0, offset, parameters, 100, validation)
    assert trees.rounds == reference.best_iteration + 1
    assert not fit_trees(x, y, 0, offset, parameters, 100, validation, least_gain=1e6).rounds
