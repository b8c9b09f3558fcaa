import numpy as np
from scipy import stats

from auditor.api.stats import effective_units, sample_rows, sample_units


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
