"""Array types, and a handle on one large array per row."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]


@dataclass(frozen=True)
class ModelState:
    """Something fitted, such as a model, as plain data, so that opening its file runs no code."""

    description: dict[str, Any]
    """JSON values."""
    tensors: dict[str, NDArray[Any]]

    @classmethod
    def joined(cls, description: dict[str, Any], parts: dict[str, "ModelState"]) -> Self:
        """One state that holds others, which `part` gives back. Their names have no slash."""
        tensors = {f"{n}/{k}": a for n, part in parts.items() for k, a in part.tensors.items()}
        inner = {name: part.description for name, part in parts.items()}
        return cls(description | {"parts": inner}, tensors)

    def part(self, name: str) -> "ModelState":
        start = f"{name}/"
        own = {k.removeprefix(start): a for k, a in self.tensors.items() if k.startswith(start)}
        return ModelState(self.description["parts"][name], own)


@dataclass(frozen=True)
class RowArrays:
    """One array per row, kept in a `.npy` file so that jobs carry only this handle.

    Row i is entry `index[i]` of the file. Volumes are (x, y, z) in RAS order on one grid, with no
    NaN; `affine` (4, 4) maps their voxels to millimetres.
    """

    path: Path
    index: Ints
    shape: tuple[int, ...]
    affine: Floats | None = None
    limits: tuple[Floats, Floats] | None = None
    """The least and the most that each entry is read as, where one subject must not stand out."""

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Ints | Mask | slice) -> Self:
        return replace(self, index=self.index[rows])

    def read(self, rows: Ints | slice = slice(None)) -> NDArray[np.float32]:
        """Copy these rows into memory, as (rows, *shape)."""
        stored = np.load(self.path, mmap_mode="r")
        arrays = np.asarray(stored[self.index[rows]], dtype=np.float32)
        return arrays if self.limits is None else arrays.clip(*self.limits)

    def batches(self, megabytes: int = 64) -> Iterator[NDArray[np.float32]]:
        """All rows in order, a bounded amount of memory at a time."""
        step = max(1, megabytes * 2**20 // (4 * int(np.prod(self.shape))))
        for start in range(0, len(self), step):
            yield self.read(slice(start, start + step))
