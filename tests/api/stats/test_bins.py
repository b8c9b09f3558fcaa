import tracemalloc

import numpy as np
import pandas as pd
import pytest

from auditor.api.stats.bins import BLANK, OTHER, Bins, bin_numbers, quantile_edges


def test_edges_are_the_lower_quantiles_of_the_known_numbers():
    numbers = np.random.default_rng(0).exponential(size=1000)
    edges = quantile_edges(np.append(numbers, np.nan), 4)
    assert edges.tolist() == np.quantile(numbers, [0.25, 0.5, 0.75], method="lower").tolist()
    assert np.bincount(np.searchsorted(edges, numbers)).tolist() == [250] * 4


@pytest.mark.parametrize(
    ("numbers", "edges"),
    [([], []), ([7, 7], []), ([0] * 98 + [1, 2], [0, 1]), ([1, 2, 3, 4] + [9] * 96, [4])],
)
def test_ties_stay_together_and_do_not_swallow_the_other_values(numbers, edges):
    assert quantile_edges(np.array(numbers, dtype=float), 3).tolist() == edges


def test_a_number_at_an_edge_lies_in_the_bin_below_however_many_edges_there_are():
    numbers = np.arange(-1, 400, 0.5)
    for edges in (np.arange(0.0), np.arange(3.0), np.arange(300.0)):
        assert (bin_numbers(edges, numbers) == np.searchsorted(edges, numbers)).all()


def test_bins_are_named_by_their_ranges_or_commonest_levels():
    ranges = Bins.of(pd.Series([6, 5, 4, 3, 2, 1, None]), 3, 0)
    assert ranges.labels == ("up to 2", "over 2 to 4", "over 4", BLANK)
    assert ranges.codes.tolist() == [2, 2, 1, 1, 0, 0, 3]
    levels = Bins.of(pd.Series(["b", "a", "a", None], dtype="category"), 0, 1)
    assert (levels.labels, levels.codes.tolist()) == (("a", OTHER, BLANK), [1, 0, 0, 2])


def test_masks_leave_out_bins_of_too_few_units():
    bins = Bins.of(pd.Series([1.0, 1, 2, 2]), 2, 0)
    [(label, rows)] = bins.masks(np.array([0, 0, 1, 2]), fewest=2)
    assert (label, rows.tolist()) == ("2", [False, False, True, True])


def test_weighted_bins_hold_equal_weight_and_equal_weights_change_nothing():
    numbers = np.random.default_rng(0).exponential(size=1001)
    totals = Bins.of(pd.Series(numbers), 4, 0, numbers).totals(numbers)[:4]
    assert np.abs(totals - numbers.sum() / 4).max() < numbers.max()
    assert (quantile_edges(numbers, 10, np.full(1001, 0.3)) == quantile_edges(numbers, 10)).all()


def test_binning_takes_no_memory_for_each_pair_of_a_row_and_an_edge():
    numbers, edges = np.random.default_rng(0).random(300_000), np.linspace(0, 1, 200)
    tracemalloc.start()
    found = bin_numbers(edges, numbers)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(numbers) * len(edges) / 4
    assert (found == np.searchsorted(edges, numbers)).all()
