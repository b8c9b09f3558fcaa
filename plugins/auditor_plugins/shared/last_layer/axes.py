"""Principal axes of the features, once they are residualised on the confounders' terms.

They make a design's columns orthogonal. Least squares is then a division, and for the other links
the columns' sums of squares are a good preconditioner.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

from auditor_plugins.shared.last_layer.arrays import (
    Array,
    as_type,
    namespace,
    to_host,
    weigh,
    zeros,
)

# Relative to a matrix's sum of squares: what lies below is rounding error, or a constant column.
_SMALLEST_EIGENVALUE = 1e-12


def gram(matrix: Array, row_weights: Array | None) -> Array:
    """MᵀWM of (..., n, d). With the same array on both sides, numpy computes only half of it."""
    if row_weights is not None:
        matrix = matrix * (row_weights**0.5)[..., None]
    return matrix.mT @ matrix


@dataclass(frozen=True)
class Axes:
    """The designs of F fits, which weight the rows of one `matrix` (n, d) by `weights` (F, n).

    Fit f has `matrix` @ `rotation`[f] (d, k), whose orthogonal columns have the sums of squares
    `sizes`[f] (k,). The first is constant, the rest of the first `fixed` span the terms, and the
    features' axes follow, largest first. An axis that is negligible is all zeros.
    """

    matrix: Array
    rotation: Array
    sizes: Array
    weights: Array | None
    fixed: int

    @classmethod
    def of(
        cls, matrix: Array, grams: Array, weights: Array | None, fixed: int, squares: Array
    ) -> Self:
        """By Gram-Schmidt on three blocks of `grams` (F, d, d). Axes are negligible beside the
        total of their block's sums of `squares` (d,)."""
        xp = namespace(matrix)
        rotation, sizes = xp.zeros_like(grams), xp.zeros_like(grams[:, 0])
        rotation[:, 0, 0], sizes[:, 0] = 1, grams[:, 0, 0]
        for start, end in ((1, fixed), (fixed, matrix.shape[1])):
            if start == end:
                continue
            block, earlier = slice(start, end), rotation[:, :start, :start]
            products = earlier.mT @ grams[:, :start, block]
            slopes = products / nonzero(sizes[:, :start, None])
            values, vectors = xp.linalg.eigh(grams[:, block, block] - products.mT @ slopes)
            kept = values > _SMALLEST_EIGENVALUE * squares[block].sum()
            vectors = xp.flip(vectors * kept[:, None], (-1,))
            rotation[:, block, block] = vectors
            rotation[:, :start, block] = -earlier @ (slopes @ vectors)
            sizes[:, block] = xp.flip(values * kept, (-1,))
        return cls(matrix, rotation, sizes, weights, fixed)

    @cached_property
    def rough(self) -> "Axes":
        """In float32."""
        matrix, rotation, sizes, weights = (
            None if each is None else as_type(each, "float32")
            for each in (self.matrix, self.rotation, self.sizes, self.weights)
        )
        return Axes(matrix, rotation, sizes, weights, self.fixed)

    @property
    def row_weights(self) -> Array | None:
        """(F, 1, 1, n), for margins."""
        return None if self.weights is None else self.weights[:, None, None]

    def rotated(self, theta: Array) -> Array:
        """From coefficients (F, L, outputs, r) of r leading axes to those of `matrix`."""
        return _product(theta, self.rotation[..., : theta.shape[-1]].mT, len(theta))

    def times(self, theta: Array) -> Array:
        """The margins (F, L, outputs, n)."""
        return _product(self.rotated(theta), self.matrix.T, 1)

    def transposed_times(self, values: Array) -> Array:
        return _product(_product(values, self.matrix, 1), self.rotation, len(values))

    def products(self, y: Array) -> Array:
        """(F, 1, outputs, k): each axis times the weighted `y` (outputs, n)."""
        return self.transposed_times(weigh(y[None, None], self.row_weights))


def _product(left: Array, right: Array, batches: int) -> Array:
    """`left` @ `right` in this many matrix products, which is quicker than in many small ones."""
    flat = left.reshape(batches, -1, left.shape[-1]) @ right
    return flat.reshape(*left.shape[:-1], right.shape[-1])


def nonzero(divisor: Array) -> Array:
    """With 1 for each 0, where the numerator is 0 as well."""
    return divisor + (divisor == 0)


class Components:
    """The `axes` of all rows of features Φ (n, q) and terms B (n, p), and the way back from them.

    Neither matrix needs to be centred or of full rank, and either may have no columns.
    `row_weights` (n,) are given a mean of 1.
    """

    def __init__(self, features: Array, terms: Array, row_weights: Array | None = None) -> None:
        xp, (rows, columns), fixed = namespace(features), features.shape, 1 + terms.shape[1]
        shares = zeros(as_type(terms, "float64"), rows) + 1 / rows
        if row_weights is not None:
            shares = as_type(row_weights, "float64") / row_weights.sum()
            row_weights = shares * rows
        matrix = xp.concatenate([xp.ones_like(shares)[:, None], terms, features], 1)
        self._means = shares @ matrix
        self._means[:1] = 0
        matrix -= self._means
        self._basis = None
        if columns > rows:
            # A ridge's β lies in the span of the rows.
            self._basis, triangle = xp.linalg.qr(matrix[:, fixed:].T)
            matrix = xp.concatenate([matrix[:, :fixed], triangle.T], 1)
        whole = gram(matrix, row_weights)
        self._squares = xp.diag(whole) * 1
        weights = None if row_weights is None else row_weights[None]
        axes = Axes.of(matrix, whole[None], weights, fixed, self._squares)
        spectrum = to_host(axes.sizes[0, fixed:])
        self.spectrum = spectrum[spectrum > 0]
        """The sum of squares along each principal axis of the residualised features."""
        width = fixed + len(self.spectrum)
        self.axes = Axes(matrix, axes.rotation[..., :width], axes.sizes[:, :width], weights, fixed)

    def without(self, held: Array, held_weights: Array, weights: Array) -> tuple[Axes, Array]:
        """The axes of fits that each leave out some rows, `held` (F, m), and those rows (F, m, k).

        Their matrix is the scores on the axes of all rows, whose Gram matrix is diagonal.
        """
        axes = self.axes
        scores = axes.matrix @ axes.rotation[0]
        left_out = scores[held]
        grams = namespace(scores).diag(axes.sizes[0]) - gram(left_out, held_weights)
        return Axes.of(scores, grams, weights, axes.fixed, self._squares), left_out

    def coefficients(self, theta: Array) -> tuple[Array, Array, Array]:
        """The intercept, β (..., q) and γ (..., p) that `theta` (1, L, outputs, k) amounts to."""
        fixed, own = self.axes.fixed, self.axes.rotated(theta)[0]
        gamma, beta = own[..., 1:fixed], own[..., fixed:]
        if self._basis is not None:
            beta = _product(beta, self._basis.T, 1)
        at_means = gamma @ self._means[1:fixed] + beta @ self._means[fixed:]
        return own[..., 0] - at_means, beta, gamma
