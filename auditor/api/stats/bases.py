"""Columns whose linear combinations can follow any smooth function of a variable."""

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats
from auditor.api.stats.bins import Bins, is_category


def percentiles(values: Floats) -> Floats:
    """Mid-ranks from 0 to 1, down each column. They ignore the scale, and tame wild values."""
    from scipy import stats

    return np.asarray((stats.rankdata(values, axis=0) - 0.5) / len(values))


def curves(values: Floats, size: int) -> Floats:
    """(rows, at most `size`), spanning the constant: B-splines of the ranks, or indicators."""
    from scipy.interpolate import BSpline

    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= size:
        return np.asarray(np.eye(len(distinct))[codes])
    degree = min(3, size - 1)
    knots = np.pad(np.linspace(0, 1, size - degree + 1), degree, mode="edge")
    return np.asarray(BSpline.design_matrix(percentiles(values), knots, degree).toarray())


def expansion(values: pd.Series, size: int, levels: int) -> Floats:
    """`curves` of numbers or indicators of the commonest `levels`. A blank is a level too."""
    if is_category(values):
        codes = Bins.of(values, size, levels).codes
        return curves(codes.astype(float), levels + 2)
    known = values.notna().to_numpy()
    inner = curves(values.to_numpy(dtype=float)[known], size)
    design = np.zeros((len(values), inner.shape[1] + (not known.all())))
    design[known, : inner.shape[1]] = inner
    design[~known, -1] = 1
    return design


def orthonormal(design: Floats, floor: float = 0.0) -> Floats:
    """Orthonormal columns with the same span, less directions whose sum of squares is ≤ `floor`."""
    spectrum, axes = np.linalg.eigh(design.T @ design)
    kept = spectrum > max(floor, 1e-10 * spectrum.max(initial=0))
    return np.asarray(design @ (axes[:, kept] / np.sqrt(spectrum[kept])))
