import numpy as np
import pandas as pd
import pytest

from auditor.api.coded_columns import CodedColumn, target_columns
from auditor.api.environments import environment_groups
from auditor.testing import make_dataset


def test_a_number_gets_a_white_basis_and_bins_in_its_order():
    numbers = np.append(np.linspace(-1, 1, 480), np.full(20, np.nan))
    column = CodedColumn(pd.Series(numbers, name="dose"))
    assert column.basis @ column.basis.T / 500 == pytest.approx(np.eye(4), abs=1e-4)
    assert np.corrcoef(column.linear[0, :480], numbers[:480])[0, 1] == pytest.approx(1)
    assert (column.linear[1] == np.isnan(numbers)).all()
    bins = column.binned(4)
    assert np.bincount(bins) == pytest.approx([20, 120, 120, 120, 120], abs=2)
    assert (np.diff(bins[:480]) >= 0).all()


def test_a_category_has_its_commonest_levels_first():
    values = pd.Series(["rare", None] + ["b"] * 10 + ["c"] * 20, dtype="category", name="ward")
    column = CodedColumn(values)
    assert column.levels == ("c", "b", "rare")
    assert column.codes.tolist() == [3, 0] + [2] * 10 + [1] * 20
    assert column.linear.sum(axis=1).tolist() == [20, 10]


@pytest.mark.parametrize("value", [3.0, np.nan])
def test_a_constant_has_no_basis(value):
    assert CodedColumn(pd.Series([value] * 30)).basis.shape == (0, 30)


@pytest.mark.parametrize(
    ("task", "y", "means"),
    [
        ("binary", [0, 0, 0, 1], {1: 0.25}),
        ("multiclass", [0, 1, 1, 2, 2, 2], {2: 1 / 2, 1: 1 / 3}),
        ("continuous", [0.5, 1.5], {None: 1.0}),
    ],
)
def test_the_target_as_columns(task, y, means):
    data = make_dataset(pd.DataFrame({"y": y * 20}).reset_index(), target="y", task=task)
    found = {code: values.mean() for code, values in target_columns(data, most=2).items()}
    assert list(found) == list(means) and found == pytest.approx(means)


def test_small_and_surplus_environments_are_merged():
    site = np.repeat(list("ABCD"), [50, 5, 40, 30])
    frame = pd.DataFrame({"site": site, "y": np.linspace(0, 1, len(site))})
    data = make_dataset(frame, target="y", environment="site", holdout=("D",))
    group, names, complete = environment_groups(data, most=2)
    assert (group.tolist(), names[:2], complete) == ([0, 2, 2, 1], ["A", "D"], False)
    assert environment_groups(data)[1:] == (["A", "C", "D", "B"], True)
