"""The simulation of the refit's paper, with its true effects, for tests and benchmarks."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit, softmax

from auditor.api import Dataset, Floats, Ints, RowArrays, Task, TaskName
from auditor.api.stats import inverse_link

DISCS = ("v1", "v2", "v3")
_CUTS = np.array([-1.5, -0.5, 0.5, 2])


@dataclass(frozen=True)
class Discs:
    """Three discs: v₁ and v₂ go with the confounder z, and v₂ and v₃ affect the target.

    f_X = `signal` (v₂ + v₃ − 1), and f_Z = `effect` (z − ½) or, if `curved`, a sine of that height.
    Three classes have −1, 0 and 1 times their sum as margins. Five grades have cumulative logits.
    """

    effect: float = 1.0
    signal: float = 1.0
    curved: bool = False
    task: TaskName = "continuous"
    encoding: float = 0.5
    """The weight of z in v₁. At 1 the image shows z exactly."""
    noise: float = 0.0
    """The standard deviation of the error in the recorded z."""

    def draw(self, rows: int, seed: int) -> pd.DataFrame:
        """Columns y, z and the discs, and the truth under the names of the refit's outputs."""
        random = np.random.default_rng(seed)
        z, a, b, v3 = random.random((4, rows))
        v1, v2 = (1 - self.encoding) * a + self.encoding * z, (b + z) / 2
        input_effect = self.signal * (v2 + v3 - 1)
        eta = input_effect + self._confounder_effect(z)
        mean = self._mean(eta)
        y: Floats | Ints
        if self.task == "continuous":
            y = random.normal(mean)
        elif self.task == "multiclass":
            y = random.multinomial(1, mean).argmax(axis=1)
        elif self.task == "ordinal":
            y = np.searchsorted(_CUTS, random.logistic(eta))
        else:
            y = random.binomial(1, mean) if self.task == "binary" else random.poisson(mean)
        marginalised = self.marginalised(input_effect)
        return pd.DataFrame(
            {
                "y": y,
                "z": random.normal(z, self.noise),
                **dict(zip(DISCS, (v1, v2, v3), strict=True)),
                "input_effect": input_effect,
                "confounder_effect": self._confounder_effect(z),
                "residual_effect": input_effect - self.signal * (z - 0.5) / 2,
                "marginalised": marginalised[:, -1] if marginalised.ndim > 1 else marginalised,
            }
        )

    def marginalised(self, input_effect: Floats) -> Floats:
        """The mean target, or each class's probability, averaged over z."""
        everyone = self._confounder_effect((np.arange(100) + 0.5) / 100)
        return self._mean(input_effect[:, None] + everyone).mean(axis=1)

    @staticmethod
    def by_class(effect: Floats) -> Floats:
        return np.multiply.outer(np.asarray(effect), [-1, 0, 1])

    def _confounder_effect(self, z: Floats) -> Floats:
        return self.effect * (np.sin(2 * np.pi * (z - 0.5)) if self.curved else z - 0.5)

    def _mean(self, eta: Floats) -> Floats:
        if self.task == "multiclass":
            return softmax(self.by_class(eta), axis=-1)
        if self.task == "ordinal":
            return expit(eta[..., None] - _CUTS).sum(axis=-1)
        return inverse_link(eta, Task(self.task).link)


def render(frame: pd.DataFrame, side: int = 20, depth: int = 1) -> Floats:
    """(n, side, 3 side, depth) float32 images of the discs, or of balls when `depth` > 1."""
    x, y, z = np.ogrid[:side, : 3 * side, :depth]
    shapes = [
        (x - side // 2) ** 2 + (y - side // 2 - k * side) ** 2 + (z - depth // 2) ** 2
        <= (0.4 * side) ** 2
        for k in range(len(DISCS))
    ]
    return np.tensordot(frame[list(DISCS)].to_numpy(np.float32), np.array(shapes, np.float32), 1)


def with_scans(data: Dataset, scans: Floats, path: Path) -> Dataset:
    """`data` with these scans as its only inputs. They are stored in the `.npy` file `path`."""
    np.save(path, scans)
    arrays = RowArrays(path, np.arange(len(scans)), scans.shape[1:], np.eye(4))
    return replace(data, x=data.x[[]], arrays=arrays)
