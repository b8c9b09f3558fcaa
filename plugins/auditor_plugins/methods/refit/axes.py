"""Principal axes, and the matrix products that the last layer is made of.

On a CPU, products and decompositions go to numpy. It computes only half of MᵀM, and its
BLAS, unlike torch's, uses the widest instructions of AMD's processors.

`row_weights` (n,) are sampling weights, or None if every row counts the same.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

# Relative to a matrix's sum of squares: what lies below is rounding error, or a constant column.
_SMALLEST_EIGENVALUE = 1e-12


def product(left: Tensor, right: Tensor) -> Tensor:
    """(a, b) times (b, ...) gives (a, ...)."""
    if right.ndim > 2:
        return product(left, right.flatten(1)).reshape(len(left), *right.shape[1:])
    if left.is_cpu:
        return torch.from_numpy(left.numpy() @ right.numpy())
    return left @ right


@contextmanager
def threads_left_to_numpy() -> Iterator[None]:
    """Idle threads spin for a while, so two libraries that take quick turns block each other."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _eigenpairs(square: Tensor) -> tuple[Tensor, ...]:
    if square.is_cpu:
        return tuple(map(torch.from_numpy, np.linalg.eigh(square.numpy())))
    return tuple(torch.linalg.eigh(square))


def weigh(values: Tensor, row_weights: Tensor | None) -> Tensor:
    """`values` (n, ...), each row multiplied by its weight."""
    if row_weights is None:
        return values
    return values * row_weights.to(values.dtype).view(-1, *[1] * (values.ndim - 1))


def mean_row(values: Tensor, row_weights: Tensor | None) -> Tensor:
    if row_weights is None:
        return values.mean(dim=0)
    shares = (row_weights / row_weights.sum()).to(values.dtype)
    return torch.tensordot(shares, values, dims=1)  # type: ignore[no-any-return]


def centre(matrix: Tensor, row_weights: Tensor | None = None) -> Tensor:
    """Subtracting a row first makes a constant column exactly 0."""
    shifted = matrix - matrix[:1]
    return shifted.sub_(mean_row(shifted, row_weights))


def sum_of_squares(matrix: Tensor, row_weights: Tensor | None = None) -> Tensor:
    total: Tensor = weigh(torch.linalg.vector_norm(matrix, dim=1).square(), row_weights).sum()
    return total


@dataclass(frozen=True)
class Axes:
    """`matrix` (n, q) @ `rotation` (q, k) has orthogonal columns, whose sums of squares are the
    `eigenvalues` (k,), largest first. All such sums are weighted by `row_weights`."""

    matrix: Tensor
    rotation: Tensor
    eigenvalues: Tensor
    row_weights: Tensor | None = None

    @classmethod
    def of(cls, matrix: Tensor, size: Tensor, row_weights: Tensor | None = None) -> "Axes":
        """Axes that are negligible beside the sum of squares `size` are left out."""
        wide = matrix.shape[1] > matrix.shape[0]
        scaled = matrix if row_weights is None else weigh(matrix, row_weights.sqrt())
        tall = scaled.T if wide else scaled
        values, vectors = _eigenpairs(product(tall.T, tall))
        kept = torch.nonzero(values > _SMALLEST_EIGENVALUE * size)[:, 0].flip(0)
        values, vectors = values[kept], vectors.T[kept].T
        rotation = product(tall, vectors / values.sqrt()) if wide else vectors
        return cls(matrix, rotation, values, row_weights)

    @classmethod
    def of_centred(cls, matrix: Tensor, row_weights: Tensor | None = None) -> "Axes":
        centred = centre(matrix, row_weights)
        return cls.of(centred, sum_of_squares(centred, row_weights), row_weights)

    @cached_property
    def scores(self) -> Tensor:
        """(n, k). They cost more than the axes did, so `products` does without them."""
        return product(self.matrix, self.rotation)

    def products(self, values: Tensor) -> Tensor:
        """scoresᵀ @ the weighted `values` (n, m)."""
        return product(self.rotation.T, product(self.matrix.T, weigh(values, self.row_weights)))
