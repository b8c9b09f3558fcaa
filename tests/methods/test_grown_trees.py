"""The trees as plain arrays, against XGBoost's own predictions from the booster."""

from dataclasses import replace

import numpy as np
import pytest

from auditor_plugins.methods.boosting.grown_trees import FilledColumns, GrownTrees, binned
from auditor_plugins.shared.trees import TreeInputs, fit_trees


def grown(classes, numbers_with_blanks):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(6, size=(600, 2)), rng.normal(size=(600, 6))])
    blank = rng.random((600, 2 + numbers_with_blanks)) < 0.2
    y = values[:, 2] + (values[:, 0] == 3) + blank @ rng.normal(size=blank.shape[1])
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    values[:, : blank.shape[1]][blank] = np.nan
    x = TreeInputs(values.astype(np.float32), ("c",) * 2 + ("q",) * 6)
    columns, offset = FilledColumns.of(x), np.zeros((600, classes if classes > 2 else 1))
    parameters = {"nthread": 1, "max_depth": 9, "max_cat_to_onehot": 1000, "min_child_weight": 0}
    return x, columns, fit_trees(columns.x, y, classes, offset, parameters, 4), offset


@pytest.mark.parametrize(("classes", "numbers_with_blanks"), [(0, 2), (3, 2), (2, 6)])
def test_margins_and_attributions_are_xgboosts(classes, numbers_with_blanks):
    x, columns, trees, offset = grown(classes, numbers_with_blanks)
    assert np.isnan(columns.x.values).any() == (numbers_with_blanks == 6)
    own, width = GrownTrees.of(trees, columns), offset.shape[1]
    margin = own.trees.sums(own.trees.value[:, None], x, width)[..., 0]
    np.testing.assert_allclose(margin, trees.added_to(offset, columns.x), atol=1e-5)

    matrix = columns.x.matrix(None, 1)
    each = trees.booster.predict(matrix, pred_contribs=True, approx_contribs=True)
    wanted = each.reshape(600, width, -1)[..., :-1] @ np.eye(8)[columns.source]
    found = own.trees.sums(own.attributions(8), x, width)
    np.testing.assert_allclose(np.sort(found), np.sort(wanted), atol=1e-4)


def test_trees_that_loop_are_damaged():
    x, columns, trees, _ = grown(0, 0)
    own = GrownTrees.of(trees, columns).trees
    with pytest.raises(ValueError, match="damaged"):
        replace(own, left=np.arange(len(own.left))).sums(own.value[:, None], x, 1)


def test_bins_keep_blanks_order_and_a_long_tail():
    values = np.sort(np.random.default_rng(0).lognormal(size=(1000, 1)), axis=0).astype(np.float32)
    found = binned(TreeInputs(np.vstack([values, [np.nan]]), ("q",))).values[:, 0]
    assert np.isnan(found[-1]) and len(np.unique(found[:-1])) <= 64
    assert (np.diff(found[:-1]) >= 0).all() and (found[:-1] <= values[:, 0]).all()
    assert len(np.unique(found[-11:-1])) >= 4
