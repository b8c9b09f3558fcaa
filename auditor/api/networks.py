"""A network that the user already has: how its scans are prepared, and its hidden layer."""

import zlib
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal, Protocol

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pydantic import Field, FiniteFloat, PositiveInt, field_validator

from auditor.api.arrays import Floats, Ints, RowArrays
from auditor.api.record import Record

# For each axis of the working grid, the direction in which it points and the opposite one.
_DIRECTIONS = ("RL", "AP", "SI")
_SPACE = (2, 3, 4)
_MOST_NUMBERS = 250_000_000
_INTENSITIES = {
    "z-score": "each standardised over all its voxels",
    "min-max": "each scaled from 0 to 1",
    "max": "each divided by its maximum",
    "mean": "each divided by its mean",
}


class ScanPreparation(Record):
    """The steps from the working grid to what a network was trained on, in the order of the fields.

    None is ever guessed.
    """

    axes: str = Field(
        default="RAS",
        description="Where the axes of the network's input point, such as LAS. "
        "nibabel.aff2axcodes gives this for a file.",
        examples=["RAS", "LAS", "LPS", "LPI", "LIA", "PSR"],
    )
    intensities: Literal["none", "z-score", "min-max", "max", "mean"] = Field(
        default="none",
        description="Rescale each scan over all of its voxels: standardise it, map it to the range "
        "from 0 to 1, or divide it by its maximum or its mean.",
    )
    subtract: FiniteFloat = Field(default=0, description="Then take this from every voxel.")
    divide: Annotated[FiniteFloat, Field(gt=0)] = Field(
        default=1, description="Then divide every voxel by this."
    )
    fit: Literal["crop", "resize"] | None = Field(
        default=None,
        description="How a grid of another shape gets the network's: cropped or padded with zeros "
        "around its centre, or resized by linear interpolation.",
    )
    shape: tuple[PositiveInt, ...] | None = Field(
        default=None,
        min_length=3,
        max_length=3,
        description="The shape to crop or resize to, for a network that does not say.",
    )

    @field_validator("axes")
    @classmethod
    def _one_of_each(cls, axes: str) -> str:
        axes = axes.strip().upper()
        if len(axes) != 3 or not all(set(pair) & set(axes) for pair in _DIRECTIONS):
            raise ValueError("give one of R and L, one of A and P, and one of S and I")
        return axes

    def apply(self, scans: Floats) -> Floats:
        """From (n, channels, x, y, z) in RAS order. Each channel is rescaled on its own."""
        if self == ScanPreparation():
            return scans
        backwards = [at + 2 for at, pair in enumerate(_DIRECTIONS) if pair[1] in self.axes]
        scans = np.flip(scans, tuple(backwards)).transpose(
            0, 1, *(axis + 2 for axis in self._order)
        )
        scans = (self._rescaled(scans) - self.subtract) / self.divide
        if self.fit and self.shape:
            scans = (_cropped if self.fit == "crop" else _resized)(scans, self.shape)
        return np.ascontiguousarray(scans, dtype=np.float32)

    def describe(self, model: str) -> str:
        """A note for the report."""
        steps = [f"in {self.axes} order", _INTENSITIES.get(self.intensities, "")]
        if self.subtract:
            steps.append(f"less {self.subtract:g}")
        if self.divide != 1:
            steps.append(f"divided by {self.divide:g}")
        if self.fit and self.shape:
            how = "cropped or padded" if self.fit == "crop" else "resized"
            steps.append(f"{how} to {' × '.join(map(str, self.shape))}")
        return (
            f'"{model}" was given the scans on the working grid, {", ".join(filter(None, steps))}. '
            "Its scores hold only if it was trained on scans prepared in the same way."
        )

    @property
    def _order(self) -> list[int]:
        return [at for way in self.axes for at, pair in enumerate(_DIRECTIONS) if way in pair]

    def _rescaled(self, scans: Floats) -> Floats:
        def each(summary: Any) -> Floats:
            return np.asarray(summary(scans.astype(float), axis=_SPACE, keepdims=True))

        if self.intensities == "none":
            return scans
        if self.intensities == "z-score":
            origin, unit = each(np.mean), each(np.std)
        elif self.intensities == "min-max":
            origin, unit = each(np.min), each(np.ptp)
        else:
            origin, unit = np.zeros(1), each(np.max if self.intensities == "max" else np.mean)
        return np.asarray((scans - origin) / np.where(unit == 0, 1, unit))


def _cropped(scans: Floats, shape: tuple[int, ...]) -> Floats:
    """An odd voxel is cut from the far end, or added there."""
    spare = np.subtract(scans.shape[2:], shape).tolist()
    x, y, z = (max(each, 0) // 2 for each in spare)
    kept = scans[..., x : x + shape[0], y : y + shape[1], z : z + shape[2]]
    lacking = [max(-each, 0) for each in spare]
    return np.pad(kept, [(0, 0), (0, 0), *((each // 2, each - each // 2) for each in lacking)])


def _resized(scans: Floats, shape: tuple[int, ...]) -> Floats:
    """Corner to corner, as torch's trilinear `interpolate` does it."""
    from scipy.ndimage import zoom

    factors, volumes = np.divide(shape, scans.shape[2:]), scans.reshape(-1, *scans.shape[2:])
    resized = [zoom(each, factors, order=1, mode="nearest", grid_mode=True) for each in volumes]
    return np.reshape(resized, (*scans.shape[:2], *shape))


class _Rows(Protocol):
    @property
    def x(self) -> pd.DataFrame: ...
    @property
    def arrays(self) -> RowArrays | None: ...
    @property
    def row(self) -> Ints: ...


@dataclass(frozen=True, kw_only=True)
class HiddenLayer:
    """The features that a network's prediction is read from, or those of the layer that the user
    chose. Whatever runs the network gives the fields up to `obstacle`, and the engine the rest."""

    name: str = ""
    values: Floats = field(default_factory=lambda: np.empty((0, 0), dtype=np.float32))
    """(rows, q). A row is NaN where the network gave no number."""
    choices: tuple[str, ...] = ()
    """Layers that the user could choose, the last first."""
    columns: tuple[str, ...] = ()
    """Those of the table that the network reads."""
    reads_scans: bool = False
    graph: NDArray[np.uint8] | None = None
    """An ONNX model whose outputs are the features, for other rows and for saving."""
    obstacle: str | None = None
    """Why the layer must not be refitted, as a clause to follow "because"."""

    model: str = ""
    """The network's method id."""
    row: Ints = field(default_factory=lambda: np.empty(0, dtype=int))
    """`Rows.row` of each row of `values`."""
    digests: NDArray[np.uint64] = field(default_factory=lambda: np.empty(0, dtype=np.uint64))
    """`digests_of` those rows."""
    held: dict[str, str] = field(default_factory=dict)
    """Of `columns`, the confounders and those that are no covariate. Each was held at this cell."""
    order: tuple[str, ...] = ()
    """`ModelInputs.order`."""

    @property
    def covariates(self) -> list[str]:
        """The columns that the features depend on."""
        return [name for name in self.columns if name not in self.held]

    def of(self, rows: _Rows) -> Floats:
        """(n, q) for rows of the audit's data, with their inputs as they were read."""
        return self.values[self._positions(rows)]

    def components(self, rows: _Rows, most: int) -> NDArray[np.float32]:
        """(n, k) leading principal components, the first of variance 1. Blank rows are 0."""
        from sklearn.utils.extmath import randomized_svd

        features = self.of(rows)
        known = ~np.isnan(features).any(axis=1)
        features = np.nan_to_num(features - features[known].mean(axis=0))
        left, sizes, _ = randomized_svd(features, min(most, *features.shape), random_state=0)
        # Anything smaller is the rounding of single precision.
        scores = (left * sizes)[:, sizes >= 1e-5 * sizes[0]]
        return np.asarray(scores / (scores[:, 0].std() or 1), dtype=np.float32)

    def is_current(self, rows: _Rows) -> NDArray[np.bool_]:
        """For each row, whether `of` holds for it: a transform or an alteration may have changed
        its inputs since."""
        positions = self._positions(rows)
        if (positions < 0).all():
            return np.zeros(len(positions), dtype=bool)
        return np.asarray((positions >= 0) & (self.digests[positions] == self.digests_of(rows)))

    def digests_of(self, rows: _Rows) -> NDArray[np.uint64]:
        """(n,) of all that the network reads of each row."""
        inputs: list[NDArray[Any]] = [np.zeros(len(rows.row), dtype=np.uint64)]
        if self.covariates:
            inputs.append(
                pd.util.hash_pandas_object(rows.x[self.covariates], index=False).to_numpy()
            )
        if self.reads_scans and rows.arrays is not None:
            scans = (scan for batch in rows.arrays.batches() for scan in batch)
            inputs.append(np.array([zlib.crc32(scan.tobytes()) for scan in scans], dtype=np.uint64))
        return np.asarray(np.bitwise_xor.reduce(inputs))

    def _positions(self, rows: _Rows) -> Ints:
        return pd.Index(self.row).get_indexer(pd.Index(rows.row))


NO_LAYER = "no hidden layer was found from which a linear layer makes its prediction"


def absent_layer(name: str) -> str:
    return f'it has no layer "{name}"'


def too_wide(rows: int, width: int) -> str | None:
    """The obstacle, if a layer's values would not fit in about 1 GB."""
    if rows * width <= _MOST_NUMBERS:
        return None
    return f"its layer has {width:,} values, too many to hold for {rows:,} rows"


def as_features(activations: Any, rows: int) -> Any:
    """(rows, q) of an array or tensor. Maps of channels are averaged over their positions."""
    if activations.ndim > 3:
        activations = activations.mean(tuple(range(2, activations.ndim)))
    return activations.reshape(rows, -1)
