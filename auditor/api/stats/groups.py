"""Sums and means within groups of rows. A group is a code from 0 upwards."""

import numpy as np

from auditor.api.arrays import Floats, Ints


def sum_by(values: Floats, group: Ints, weights: Floats | None = None) -> Floats:
    """(groups, k) sums of `values` (rows, k), with each row multiplied by its weight."""
    from scipy import sparse

    weights = np.ones(len(group)) if weights is None else weights
    return np.asarray(sparse.csr_array((weights, (group, np.arange(len(group))))) @ values)


def centre_within(values: Floats, group: Ints) -> Floats:
    """`values`, (rows,) or (rows, k), less the mean of each row's group."""
    sums = np.bincount(group, values) if values.ndim == 1 else sum_by(values, group)
    return np.asarray(values - (sums.T / np.bincount(group).clip(1)).T[group])
