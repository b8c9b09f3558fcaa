"""Columns that can follow any smooth function of a variable, and uncorrelated forms of columns."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats
from auditor.api.stats.bins import Bins, is_category


def percentiles(values: Floats, weights: Floats | None = None) -> Floats:
    """Mid-ranks from 0 to 1, down each column. They ignore the scale, and tame wild values."""
    if values.ndim > 1:
        columns = [percentiles(column, weights) for column in values.T]
        return np.array(columns).reshape(values.shape[::-1]).T
    rank = np.unique(values, return_inverse=True)[1]
    mass = np.bincount(rank, weights)
    return np.asarray(((mass.cumsum() - mass / 2) / mass.sum()).take(rank))


def normal_scores(values: Floats, weights: Floats | None = None) -> Floats:
    """Standard normal values in the same order (van der Waerden's): Φ⁻¹(rank / (rows + 1))."""
    from scipy import special

    ranks = len(values) * percentiles(values, weights) + 0.5
    return np.asarray(special.ndtri(ranks / (len(values) + 1)))


@dataclass(frozen=True)
class Spline:
    """A B-spline basis, which can be fitted on some rows and applied to others."""

    knots: tuple[float, ...]
    """The lower end, the inner knots and the upper end, in increasing order."""
    degree: int = 3

    @classmethod
    def fit(cls, values: Floats, knots: int, degree: int = 3, trim: float = 0.0) -> Self:
        """With at most this many `knots`, the ends included, at even quantiles of `values`.

        `trim` is the share of the values that is left beyond each end.
        """
        places = np.unique(np.quantile(values, np.linspace(trim, 1 - trim, knots))).tolist()
        if len(places) == 1:
            places = [places[0] - 1, places[0] + 1]
        return cls(tuple(places), degree)

    def design(self, values: Floats) -> Floats:
        """(rows, knots + degree − 1), for `values` (rows,) with no NaN. Each row sums to 1."""
        from scipy.interpolate import BSpline

        if self.degree > 1:
            # A cubic runs wild beyond its data, so it is held level there. A line goes on.
            values = values.clip(self.knots[0], self.knots[-1])
        knots = np.pad(self.knots, self.degree, mode="edge")
        each_alone = np.eye(len(knots) - self.degree - 1)
        return np.asarray(BSpline(knots, each_alone, self.degree)(values))


def curves(values: Floats, size: int, weights: Floats | None = None) -> Floats:
    """(rows, at most `size`), spanning the constant: a spline of the ranks, or else indicators."""
    distinct, codes = np.unique(values, return_inverse=True)
    if len(distinct) <= size:
        return np.asarray(np.eye(len(distinct))[codes])
    degree = min(3, size - 1)
    ranks = percentiles(distinct, np.bincount(codes, weights).astype(float))
    spline = Spline(tuple(np.linspace(0, 1, size - degree + 1)), degree)
    return np.asarray(spline.design(ranks).take(codes, axis=0))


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


def principal_axes(
    columns: Floats, floor: float = 0.0, relative: float = 1e-10
) -> tuple[Floats, Floats]:
    """The eigenvalues (rank,), smallest first, and eigenvectors (k, rank) of XᵀX for X (rows, k).

    An eigenvalue is the sum of squares along its axis. An axis is left out if that is no more than
    `floor`, or than `relative` times the largest. Nothing here or below centres the columns.
    """
    wide = columns.shape[1] > len(columns)
    gram = columns @ columns.T if wide else columns.T @ columns
    squares, axes = axes_of_gram(gram, floor, relative)
    return squares, columns.T @ axes / np.sqrt(squares) if wide else axes


def axes_of_gram(gram: Floats, floor: float, relative: float) -> tuple[Floats, Floats]:
    """`principal_axes`, from XᵀX itself."""
    squares, axes = np.linalg.eigh(gram.astype(float))
    kept = squares > max(floor, relative * squares.max(initial=0))
    return squares[kept], axes[:, kept]


def orthonormal(columns: Floats, floor: float = 0.0) -> Floats:
    """(rows, rank) with the same span, less directions whose sum of squares is `floor` or less."""
    squares, axes = principal_axes(columns, floor)
    return np.asarray(columns @ (axes / np.sqrt(squares)))


def whitening(
    columns: Floats, floor: float = 1e-9, relative: float = 1e-10, weights: Floats | None = None
) -> Floats:
    """W (k, rank), for which `columns @ W` are orthogonal and each has a mean square of 1.

    It can be applied to other rows too. Directions are left out as by `principal_axes`, but
    `floor` is a mean square. With `weights`, both hold for weighted means.
    """
    if weights is not None:
        columns = columns * np.sqrt(weights / weights.mean())[:, None]
    squares, axes = principal_axes(columns, floor * len(columns), relative)
    return np.asarray(axes / np.sqrt(squares / len(columns)))
