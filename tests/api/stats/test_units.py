import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.model_selection import KFold, StratifiedKFold

from auditor.api.stats import (
    assign_folds,
    count_distinct,
    count_units,
    distinct_codes,
    effective_units,
    rows_by_group,
    sample_rows,
    sample_units,
)


@pytest.mark.parametrize("spacing", [1, 10**12])
def test_counts_match_pandas_however_far_apart_the_codes_lie(spacing):
    rng = np.random.default_rng(0)
    unit, group = rng.integers(150, size=400) * spacing, rng.choice([0, 1, 300], 400)
    by_group = pd.Series(unit).groupby(group)
    expected = by_group.nunique().reindex(range(305), fill_value=0)
    assert count_units(unit, group, 305).tolist() == expected.tolist()
    assert count_distinct(unit) == len(set(unit))
    np.testing.assert_equal(distinct_codes(unit), np.unique(unit, return_inverse=True))
    np.testing.assert_equal(rows_by_group(group), by_group.indices)


@pytest.mark.parametrize("splitter", [StratifiedKFold, KFold])
def test_folds_are_those_of_scikit_learn_and_keep_each_unit_whole(splitter):
    # Strata that are all smaller than the number of folds cannot be balanced.
    strata = np.arange(50)[::-1] % (3 if splitter is StratifiedKFold else 25)
    expected = np.empty(50, int)
    for number, (_, test) in enumerate(
        splitter(4, shuffle=True, random_state=7).split(strata, strata)
    ):
        expected[test] = number
    unit = np.random.default_rng(0).permutation(100) // 2
    assert (assign_folds(3 * unit, 4, 7, strata[unit]) == expected[unit]).all()


def test_a_sample_has_whole_units_and_just_enough_of_them():
    unit = np.repeat(np.arange(0, 300, 3), 7)
    assert sorted(set(np.bincount(unit[sample_units(unit, 100, 0)]))) == [0, 7]
    assert sample_units(unit, 100, 0).sum() == 105
    assert sample_units(unit, 100, 0, fewest=30).sum() == 210
    assert sample_units(unit, 700, 0).all()


def test_large_strata_give_way_and_small_ones_stay_whole():
    strata = np.repeat([0, 1, 3, 4], [500, 10, 300, 40])
    rows = sample_rows(np.arange(850), 251, 0, strata)
    assert np.bincount(strata[rows]).tolist() == [100, 10, 0, 100, 40]


def test_every_row_is_as_likely_to_be_drawn():
    drawn = np.concatenate([sample_rows(np.arange(20), 5, seed) for seed in range(400)])
    assert stats.chisquare(np.bincount(drawn, minlength=20)).pvalue > 1e-4


def test_the_effective_size_is_in_units_whatever_the_scale_of_the_weights():
    unit = np.array([0, 0, 5, 5, 7, 7])
    assert effective_units(unit) == 3
    assert effective_units(unit, np.array([1.0, 1, 0, 0, 4, 2]) * 1000) == 1.6
    assert effective_units(unit, np.zeros(6)) == 0
