import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.preprocessing import SplineTransformer

from auditor.api.stats import (
    Spline,
    curves,
    expansion,
    normal_scores,
    orthonormal,
    principal_axes,
    whitening,
)


def projection(design):
    return design @ np.linalg.pinv(design)


def test_a_spline_fitted_on_some_rows_follows_a_cubic_on_others_and_is_level_beyond():
    train, new = np.linspace(-1, 1, 50), np.array([-0.77, 0.01, 0.93])
    spline = Spline.fit(train, 5)
    slopes = np.linalg.lstsq(spline.design(train), train**3 - train**2)[0]
    assert spline.design(new) @ slopes == pytest.approx(new**3 - new**2)
    assert spline.design(np.array([-9.0, 9.0])) @ slopes == pytest.approx([-2, 0])


def test_a_spline_spans_what_that_of_scikit_learn_does():
    values = np.random.default_rng(0).exponential(size=200)
    theirs = SplineTransformer(n_knots=6, knots="quantile").fit_transform(values[:, None])
    ours = Spline.fit(values, 6).design(values)
    assert projection(ours) == pytest.approx(projection(theirs), abs=1e-8)


def test_a_line_goes_on_beyond_its_ends():
    assert Spline((0, 2), 1).design(np.array([-2.0, 1, 6]))[:, 1] == pytest.approx([-1, 0.5, 3])


def test_knots_leave_out_the_trimmed_share_and_survive_a_constant():
    assert Spline.fit(np.arange(101.0), 3, trim=0.01).knots == pytest.approx((1, 50, 99))
    assert Spline.fit(np.ones(9), 6).design(np.ones(2)).sum(axis=1) == pytest.approx([1, 1])


def test_curves_ignore_the_scale_and_give_few_values_an_indicator_each():
    values = np.random.default_rng(0).normal(size=99)
    assert curves(values, 6) == pytest.approx(curves(np.exp(values), 6))
    assert curves(np.array([5.0, 2, 5]), 6).tolist() == [[0, 1], [1, 0], [0, 1]]
    assert expansion(pd.Series([5, None, 2]), 6, 6).tolist() == [[0, 1, 0], [0, 0, 1], [1, 0, 0]]


def test_normal_scores_are_the_quantiles_of_the_ranks():
    assert normal_scores(np.array([900.0, -1, 3])) == pytest.approx(
        stats.norm.ppf([0.75, 0.25, 0.5])
    )


@pytest.mark.parametrize("shape", [(40, 6), (6, 40)])
def test_principal_axes_are_the_singular_vectors_that_are_not_null(shape):
    rng = np.random.default_rng(0)
    columns = rng.normal(size=(shape[0], 3)) @ rng.normal(size=(3, shape[1]))
    squares, axes = principal_axes(columns)
    _, singular, right = np.linalg.svd(columns)
    assert squares[::-1] == pytest.approx(singular[:3] ** 2)
    assert np.abs(right[:3] @ axes[:, ::-1]) == pytest.approx(np.eye(3), abs=1e-6)


def test_whitened_and_orthonormal_columns_keep_the_span_above_the_floor():
    columns = np.random.default_rng(0).normal(size=(50, 3)) * [5, 1, 1e-3]
    columns = np.column_stack([columns, columns[:, 0] + columns[:, 1]])
    white, basis = columns @ whitening(columns), orthonormal(columns)
    assert white.T @ white / 50 == pytest.approx(np.eye(3), abs=1e-6)
    assert basis @ basis.T == pytest.approx(projection(columns), abs=1e-6)
    assert whitening(columns, floor=1e-5).shape == (4, 2)
    assert orthonormal(columns, floor=1e-3).shape == (50, 2)


@pytest.mark.parametrize("shape", [(5, 0), (0, 3), (5, 3)])
def test_empty_or_zero_columns_have_no_directions(shape):
    assert whitening(np.zeros(shape)).shape == (shape[1], 0)
