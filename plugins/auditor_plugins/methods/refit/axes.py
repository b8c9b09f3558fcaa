"""Principal axes, and the matrix products that the last layer is made of.

On a CPU, products and decompositions go to numpy. It computes only half of MᵀM, and its
BLAS, unlike torch's, uses the widest instructions of AMD's processors.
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


def centre(matrix: Tensor) -> Tensor:
    """Subtracting a row first makes a constant column exactly 0."""
    shifted = matrix - matrix[:1]
    return shifted.sub_(shifted.mean(dim=0))


def sum_of_squares(matrix: Tensor) -> Tensor:
    total: Tensor = torch.linalg.vector_norm(matrix).square()
    return total


@dataclass(frozen=True)
class Axes:
    """`matrix` (n, q) @ `rotation` (q, k) has orthogonal columns, whose sums of squares are the
    `eigenvalues` (k,), largest first."""

    matrix: Tensor
    rotation: Tensor
    eigenvalues: Tensor

    @classmethod
    def of(cls, matrix: Tensor, size: Tensor) -> "Axes":
        """Axes that are negligible beside the sum of squares `size` are left out."""
        wide = matrix.shape[1] > matrix.shape[0]
        tall = matrix.T if wide else matrix
        values, vectors = _eigenpairs(product(tall.T, tall))
        kept = torch.nonzero(values > _SMALLEST_EIGENVALUE * size)[:, 0].flip(0)
        values, vectors = values[kept], vectors.T[kept].T
        return cls(matrix, product(tall, vectors / values.sqrt()) if wide else vectors, values)

    @classmethod
    def of_centred(cls, matrix: Tensor) -> "Axes":
        centred = centre(matrix)
        return cls.of(centred, sum_of_squares(centred))

    @cached_property
    def scores(self) -> Tensor:
        """(n, k). They cost more than the axes did, so `products` does without them."""
        return product(self.matrix, self.rotation)

    def products(self, values: Tensor) -> Tensor:
        """scoresᵀ @ `values` (n, m)."""
        return product(self.rotation.T, product(self.matrix.T, values))
