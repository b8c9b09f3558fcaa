"""Products of a design matrix, which is dense or, where it is mostly indicators, sparse."""

from typing import Any

import numpy as np

from auditor.api.arrays import Floats, Matrix, dense
from auditor.api.stats.bases import axes_of_gram, principal_axes

# A column with more than this share of nonzero rows is quicker multiplied as a dense one.
_DENSE_SHARE = 0.04
_ROWS_AT_ONCE = 2**13


def gram(x: Matrix, weights: Floats | None = None) -> Floats:
    """XᵀWX, for W with each row's weight on its diagonal."""
    roots = None if weights is None else np.sqrt(weights, dtype=x.dtype)
    if isinstance(x, np.ndarray):
        scaled = x if roots is None else x * roots[:, None]
        return np.asarray(scaled.T @ scaled)
    total = np.zeros((x.shape[1], x.shape[1]))
    entries = np.bincount(x[:_ROWS_AT_ONCE].indices, minlength=len(total))
    is_common = entries > _DENSE_SHARE * min(x.shape[0], _ROWS_AT_ONCE)
    common, rare = np.flatnonzero(is_common), np.flatnonzero(~is_common)
    inner, between = np.zeros((len(common), len(common))), np.zeros((len(rare), len(common)))
    rare_part = x[:, rare].astype(float)
    if roots is not None:
        rare_part.data *= roots.repeat(np.diff(rare_part.indptr))
    for start in range(0, x.shape[0], _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        block = x[rows][:, common].toarray()
        if roots is not None:
            block *= roots[rows, None]
        inner += block.T @ block
        between += rare_part[rows].T @ block
    total[np.ix_(common, common)] = inner
    total[np.ix_(rare, common)], total[np.ix_(common, rare)] = between, between.T
    total[np.ix_(rare, rare)] = (rare_part.T @ rare_part).toarray()
    return total


class Centred:
    """A matrix less each column's `mean`, held as `x` − `left`, so that a sparse one stays so."""

    def __init__(self, x: Matrix, weights: Floats | None) -> None:
        """The `weights` have a mean of 1."""
        self._weights, rows = weights, x.shape[0]
        own = np.ones(rows) if weights is None else weights
        self.x: Any = dense(x) if x.shape[1] > rows else x
        if isinstance(self.x, np.ndarray):
            # A matrix product with the weights would first copy `x` in double precision.
            self.mean: Floats = (np.einsum("i,ij->j", own, self.x) / rows).astype(np.float32)
            self.x, self.left = self.x - self.mean, np.zeros(x.shape[1])
        else:
            self.mean = self.left = own @ self.x / rows

    def principal_axes(self, floor: float, relative: float) -> tuple[Floats, Floats]:
        """As the function of that name, with the rows weighted."""
        x, weights = self.x, self._weights
        if x.shape[1] > x.shape[0]:
            roots = 1 if weights is None else np.sqrt(weights, dtype=np.float32)[:, None]
            return principal_axes(x * roots, floor, relative)
        products = gram(x, weights) - x.shape[0] * np.outer(self.left, self.left)
        return axes_of_gram(products, floor, relative)
