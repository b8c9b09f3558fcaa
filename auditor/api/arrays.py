"""Array types, and a handle on one large array per row."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray

from auditor.api.scans import Regions, ScanReview

if TYPE_CHECKING:
    from scipy.sparse import csr_array

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Mask = NDArray[np.bool_]
Matrix: TypeAlias = "Floats | csr_array"
ArrayChange = Callable[[Floats, Ints], Floats]
"""Changes a batch of arrays, in place or not. It is also given their rows' positions."""


def dense(x: Matrix) -> Floats:
    """`x` as an array, which it may be already."""
    return x if isinstance(x, np.ndarray) else np.asarray(x.toarray())


@dataclass(frozen=True)
class ModelState:
    """Something fitted, such as a model, as plain data, so that opening its file runs no code."""

    description: dict[str, Any]
    """JSON values."""
    tensors: dict[str, NDArray[Any]]
    notes: tuple[str, ...] = ()
    """For whoever saves it, such as what was kept out of it. They are not in the file."""

    @classmethod
    def joined(cls, description: dict[str, Any], parts: dict[str, "ModelState"]) -> Self:
        """One state that holds others, which `part` gives back. Their names have no slash."""
        tensors = {f"{n}/{k}": a for n, part in parts.items() for k, a in part.tensors.items()}
        inner = {name: part.description for name, part in parts.items()}
        notes = tuple(note for part in parts.values() for note in part.notes)
        return cls(description | {"parts": inner}, tensors, notes)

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
    changes: tuple[tuple[ArrayChange, Ints], ...] = ()
    """What is done to each batch as it is read, with the position that each row had when the change
    was added, or -1 for a row that it is not for."""
    channels: tuple[str, ...] = ()
    """The names of several modalities. `shape` is then (x, y, z, channels)."""
    registered: bool = False
    """Whether the scans were moved onto a template, which is where `affine` then puts them."""
    regions: Regions | None = None
    """The study's atlas."""
    review: ScanReview | None = None
    """None if the scans were not checked for faults."""

    def __len__(self) -> int:
        return len(self.index)

    def take(self, rows: Ints | Mask | slice) -> Self:
        changes = tuple((change, at[rows]) for change, at in self.changes)
        return replace(self, index=self.index[rows], changes=changes)

    def changed(self, change: ArrayChange) -> Self:
        """The same rows, with this done to each batch as it is read. Nothing is copied now."""
        return replace(self, changes=(*self.changes, (change, np.arange(len(self)))))

    def followed_by(self, other: Self) -> Self:
        """These rows and then the other's, which are in the same file."""
        sides = (self, (0, len(other))), (other, (len(self), 0))
        changes = tuple(
            (change, np.pad(at, padding, constant_values=-1))
            for side, padding in sides
            for change, at in side.changes
        )
        return replace(self, index=np.concatenate([self.index, other.index]), changes=changes)

    def read(self, rows: Ints | slice = slice(None)) -> NDArray[np.float32]:
        """Copy these rows into memory, as (rows, *shape)."""
        stored = np.load(self.path, mmap_mode="r")
        arrays = np.asarray(stored[self.index[rows]], dtype=np.float32)
        if self.limits is not None:
            arrays = arrays.clip(*self.limits)
        for change, at in self.changes:
            if (own := at[rows] >= 0).all():
                arrays = np.asarray(change(arrays, at[rows]), dtype=np.float32)
            elif own.any():
                arrays[own] = change(arrays[own], at[rows][own])
        return arrays

    def channels_first(self, batch: NDArray[np.float32]) -> NDArray[np.float32]:
        """A batch as networks take it, (rows, channels, x, y, z), also if there is one channel."""
        return np.ascontiguousarray(np.moveaxis(batch, -1, 1)) if self.channels else batch[:, None]

    def batches(self, megabytes: int = 64) -> Iterator[NDArray[np.float32]]:
        """All rows in order, a bounded amount of memory at a time."""
        step = max(1, megabytes * 2**20 // (4 * int(np.prod(self.shape))))
        for start in range(0, len(self), step):
            yield self.read(slice(start, start + step))
