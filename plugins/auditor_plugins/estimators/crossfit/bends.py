"""Smooth curves in the columns that matter. Trees would need far more rows to follow them."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Floats

_FEWEST_VALUES = 10
# In standard deviations.
_CENTRES = np.linspace(-2, 2, 7, dtype=np.float32)
_WIDTH = 0.7


@dataclass(frozen=True)
class Bends:
    """Smooth steps along each column, less the straight line that they make. `x` is (n, k)."""

    mean: Floats
    scale: Floats
    """Infinite for a column of few values, which then has no bends."""
    level: Floats
    slope: Floats

    @classmethod
    def fit(cls, x: Floats) -> Self:
        values = 1 + (np.diff(np.sort(x[:1000], axis=0), axis=0) > 0).sum(axis=0)
        mean, scale = x.mean(axis=0), np.where(values >= _FEWEST_VALUES, x.std(axis=0), np.inf)
        z, steps = _steps(x, mean, scale)
        return cls(mean, scale, steps.mean(axis=0), (z * steps).mean(axis=0))

    def design(self, x: Floats) -> NDArray[np.float32]:
        z, steps = _steps(x, self.mean, self.scale)
        return np.asarray(steps - self.level - self.slope * z, np.float32).reshape(len(x), -1)


def _steps(x: Floats, mean: Floats, scale: Floats) -> tuple[Floats, NDArray[np.float32]]:
    z = ((x - mean) / scale).astype(np.float32)[:, :, None]
    return z, np.tanh((z - _CENTRES) / _WIDTH)
