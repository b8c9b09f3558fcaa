"""The trees as plain arrays, against XGBoost's own predictions from the booster."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from auditor.api import FEWEST_SUBJECTS
from auditor.testing import make_context, make_dataset
from auditor_plugins.methods.boosting import Boosting
from auditor_plugins.methods.boosting.grown_trees import FilledColumns, GrownTrees, binned
from auditor_plugins.methods.boosting.levels import LevelColumns
from auditor_plugins.shared.trees import TreeInputs, fit_trees


def grown(classes, numbers_with_blanks):
    rng = np.random.default_rng(0)
    values = np.column_stack([rng.integers(6, size=(600, 2)), rng.normal(size=(600, 6))])
    blank = rng.random((600, 2 + numbers_with_blanks)) < 0.2
    y = values[:, 2] + (values[:, 0] == 3) + blank @ rng.normal(size=blank.shape[1])
    y = np.digitize(y, np.quantile(y, np.arange(1, classes) / classes)) if classes else y
    values[:, : blank.shape[1]][blank] = np.nan
    x = TreeInputs(values.astype(np.float32), ("c",) * 2 + ("q",) * 6)
    x = replace(x, values=np.hstack([np.nan_to_num(x.values[:, :2], nan=6), x.values[:, 2:]]))
    columns, offset = FilledColumns.of(x), np.zeros((600, classes if classes > 2 else 1))
    parameters = {"nthread": 1, "max_depth": 9, "max_cat_to_onehot": 1000, "min_child_weight": 0}
    return x, columns, fit_trees(columns.x, y, classes, offset, parameters, 4), offset


@pytest.mark.parametrize(("classes", "numbers_with_blanks"), [(0, 2), (3, 2), (2, 6)])
def test_margins_and_attributions_are_xgboosts(classes, numbers_with_blanks):
    x, columns, trees, offset = grown(classes, numbers_with_blanks)
    assert np.isnan(columns.x.values).any() == (numbers_with_blanks == 6)
    own, width = GrownTrees.of(trees, columns), offset.shape[1]
    margin = own.trees.sums(x, width, own.trees.value)[0].T
    np.testing.assert_allclose(margin, trees.added_to(offset, columns.x), atol=1e-5)

    matrix = columns.x.matrix(None, 1)
    each = trees.booster.predict(matrix, pred_contribs=True, approx_contribs=True)
    wanted = each.reshape(600, width, -1)[..., :-1] @ np.eye(8)[columns.source]
    found = own.trees.sums(x, width, own.attributions(8, np.arange(8)))[0].swapaxes(0, 1)
    np.testing.assert_allclose(np.sort(found), np.sort(wanted), atol=1e-4)


def test_trees_that_loop_are_damaged():
    x, columns, trees, _ = grown(0, 0)
    own = GrownTrees.of(trees, columns).trees
    with pytest.raises(ValueError, match="damaged"):
        replace(own, left=np.arange(len(own.left))).sums(x, 1, own.value)


def test_bins_keep_blanks_order_and_a_long_tail():
    values = np.sort(np.random.default_rng(0).lognormal(size=(1000, 1)), axis=0).astype(np.float32)
    found = binned(TreeInputs(np.vstack([values, [np.nan]]), ("q",))).values[:, 0]
    assert np.isnan(found[-1]) and len(np.unique(found[:-1])) <= 64
    assert (np.diff(found[:-1]) >= 0).all() and (found[:-1] <= values[:, 0]).all()
    assert len(np.unique(found[-11:-1])) >= 4


def level_columns(codes, y):
    x, rows = TreeInputs(codes.astype(np.float32)[:, None], ("c",)), np.arange(len(y))
    return x, *LevelColumns.fit(x, y[None], None, rows % 5, rows)


@pytest.mark.parametrize("count", [2, 3, 5, 8])
def test_one_split_singles_out_any_of_a_few_levels(count):
    codes = np.arange(400.0) % count
    x, levels, columns = level_columns(np.where(codes == 1, np.nan, codes), codes)
    assert "c" not in columns.types and (levels.apply(x).values == columns.values).all()
    sides = [column == end for column in columns.values.T for end in (min(column), max(column))]
    assert all(any((side == (codes == code)).all() for side in sides) for code in range(count))
    unseen = levels.apply(TreeInputs(np.array([[0], [count + 3]], dtype=np.float32), ("c",)))
    assert (unseen.values[0] == unseen.values[1]).all()


def test_many_levels_are_ranked_if_they_differ_and_never_by_a_rows_own_outcome():
    rng = np.random.default_rng(0)
    codes, effects, noise = np.arange(4000) // 20, rng.normal(0, 0.5, 200), rng.normal(size=4000)
    assert level_columns(codes, noise)[2].types == ("c",)
    x, levels, columns = level_columns(codes, effects[codes] + noise)
    assert columns.types == ("c", "q")
    trained, saved = columns.values[:, 1], levels.apply(x).values[:, 1]
    assert np.corrcoef(trained, effects[codes])[0, 1] > 0.8
    # A correlation's standard error is 1 / √4000.
    assert abs(np.corrcoef(trained, noise)[0, 1]) < 0.05 < np.corrcoef(saved, noise)[0, 1]


def test_a_wide_table_has_fewer_bins():
    values = np.random.default_rng(0).normal(size=(2500, 300)).astype(np.float32)
    narrow, wide = (binned(TreeInputs(values[:, :k], ("q",) * k)).values[:, 0] for k in (3, 300))
    assert len(np.unique(wide)) <= 64 < len(np.unique(narrow))


def fitted_to_many_levels(subjects, rows_each):
    rng, subject = np.random.default_rng(0), np.arange(subjects).repeat(rows_each)
    level, number = subject % 30, rng.normal(size=len(subject))
    y = 2 * np.sin(level) + number + rng.normal(size=subjects)[subject]
    frame = pd.DataFrame({"level": [f"L{each}" for each in level], "number": number, "y": y})
    data = make_dataset(frame.assign(id=subject), target="y", subject="id")
    return data, Boosting().fit(data, make_context())


def test_saving_keeps_the_splits_on_ranks_that_enough_subjects_taught():
    data, model = fitted_to_many_levels(600, 1)
    state = model.state()
    saved = Boosting().restore(state, make_context())
    assert not state.notes
    assert saved.predict(data)["prediction"] == pytest.approx(model.predict(data)["prediction"])


def test_no_saved_leaf_was_taught_by_few_subjects_through_their_folds_ranks(monkeypatch):
    fit, fits = LevelColumns.fit, []
    monkeypatch.setattr(LevelColumns, "fit", lambda *given: fits.append(fit(*given)) or fits[0])
    data, model = fitted_to_many_levels(210, 10)
    trees = Boosting().restore(model.state(), make_context()).trees
    nodes = np.eye(len(trees.value), dtype=np.uint8)
    reached = trees.sums(fits[0][1], 1, nodes)[0][0][:, trees.column < 0]
    assert pd.DataFrame(reached).groupby(data.subjects).any().sum().min() >= FEWEST_SUBJECTS
