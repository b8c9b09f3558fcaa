"""A map at the working grid's full precision, for the user to keep as a file."""

from typing import Self

import numpy as np
from pydantic import Field

from auditor.api.arrays import Floats
from auditor.api.record import Record


class ScanMap(Record):
    """A cohort's average, and never one person's scan. It is written to `name`.nii.gz."""

    name: str = Field(pattern=r"^[\w-]+$")
    shape: tuple[int, ...]
    """(x, y, z), or (x, y, z, volumes)."""
    affine: tuple[float, ...]
    """The 16 numbers that take a voxel to millimetres."""
    data: bytes = Field(repr=False)
    scale: str = ""
    volumes: tuple[str, ...] = ()
    """What each of several volumes is of."""

    @classmethod
    def of(
        cls,
        name: str,
        values: Floats,
        affine: Floats,
        scale: str = "",
        volumes: tuple[str, ...] = (),
    ) -> Self:
        return cls(
            name=name,
            shape=values.shape,
            affine=tuple(affine.ravel().tolist()),
            data=values.astype("<f4").tobytes(),
            scale=scale,
            volumes=volumes,
        )

    @property
    def values(self) -> Floats:
        return np.frombuffer(self.data, dtype="<f4").reshape(self.shape)
