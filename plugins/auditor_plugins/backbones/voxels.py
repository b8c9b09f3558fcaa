"""The backbone `voxels`: principal components of the scans, found without the target."""

import math
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from typing import Self

import numpy as np
from pydantic import Field

from auditor.api import (
    WITH_SURVIVAL,
    Backbone,
    Context,
    Dataset,
    Encoder,
    FeatureMap,
    Floats,
    ModelState,
    Needs,
    RowArrays,
    Rows,
    Settings,
)
from auditor.api.stats import principal_axes
from auditor.api.voxel_grid import CoarseGrid

# Below this share of the first component's variance, a component is rounding error in float32.
_SMALLEST_VARIANCE = 1e-9
_BATCH_MEGABYTES = 32


class VoxelSettings(Settings):
    components: int = Field(default=256, ge=1, description="The most components to keep.")
    most_voxels: int = Field(
        default=150_000,
        ge=1,
        description="A grid with more voxels than this is first averaged in blocks.",
    )


@dataclass(frozen=True)
class VoxelComponents(FeatureMap):
    """Component scores, largest first, and then the encoded covariates.

    `mean` is (v,) and `axes` (v, k), for the v blocks of `grid`. The first score has unit variance
    and the others keep their size relative to it, so a ridge penalty on the scores is a ridge
    penalty on the voxels.
    """

    grid: CoarseGrid
    mean: Floats
    axes: Floats
    encoder: Encoder

    def transform(self, rows: Rows) -> Floats:
        scans = self.grid.check(rows.arrays)
        scores = [batch @ self.axes for batch in _centred(scans, self.grid, self.mean)]
        return np.hstack([np.vstack(scores), self.encoder.transform(rows.x)])

    def gradient(self, rows: Rows, weights: Floats) -> Floats:
        coarse = self.axes @ weights[: self.axes.shape[1]].astype(np.float32)
        gradient = self.grid.spread(coarse.reshape(self.grid.blocks))
        if rows.arrays and (regions := rows.arrays.regions):
            # The regions' means are covariates, and through them the model reads the voxels too.
            slopes = self.encoder.slopes(weights[self.axes.shape[1] :])
            own = np.reshape([slopes.get(c, 0) for c in regions.columns], (len(regions.names), -1))
            gradient = gradient + (regions.averaging.T @ own).reshape(gradient.shape)
        return gradient

    def narrowed(self, weights: Floats) -> tuple[Self, Floats]:
        """A map and weights with the same product, keeping only the m axes that `weights` (q, m)
        use. In a small cohort a late component is close to one person's scan, and these are not."""
        of_scores, of_covariates = np.split(weights, [self.axes.shape[1]])
        narrow = replace(self, axes=self.axes @ of_scores.astype(np.float32))
        return narrow, np.vstack([np.eye(weights.shape[1]), of_covariates])

    def state(self) -> ModelState:
        description = asdict(self.grid) | {"encoder": self.encoder.model_dump(mode="json")}
        return ModelState(description, {"mean": self.mean, "axes": self.axes})


class Voxels(Backbone):
    """Principal components of the scans, with any covariates beside them. Quick on a CPU, and
    sound with few scans."""

    id = "voxels"
    title = "Voxel components"
    # Components are only a basis: the layer that is fitted on them heeds the weights.
    needs = Needs(WITH_SURVIVAL, images=True, weights=True)
    learns_from_target = False
    settings: VoxelSettings

    def fit(self, train: Dataset, context: Context) -> VoxelComponents:
        assert train.arrays is not None
        grid = CoarseGrid.within(train.arrays.shape, self.settings.most_voxels)
        if grid.factor > 1:
            context.note(f"Voxel components were taken from blocks of {grid.factor} voxels a side.")
        scans, mean, most = train.arrays, grid.mean(train.arrays), self.settings.components
        if scans.channels:
            # Modalities have their own units, so each is given the same total variance.
            scale = np.sqrt(np.mean(grid.deviation(scans, mean) ** 2, axis=(0, 1, 2)))
            scale = np.where(scale > 0, scale, 1).astype(np.float32)
            scaled = scans.changed(lambda batch, _: batch / scale)
            axes = _streamed_axes(scaled, grid, (mean / scale).ravel(), most, context.seed)
            axes /= np.resize(scale, mean.size)[:, None]
        else:
            axes = _streamed_axes(scans, grid, mean.ravel(), most, context.seed)
        return VoxelComponents(grid, mean.ravel(), axes, Encoder.fit(train.x))

    def restore(self, state: ModelState, context: Context) -> VoxelComponents:
        saved, tensors = state.description, state.tensors
        grid = CoarseGrid(tuple(saved["shape"]), saved["factor"])
        return VoxelComponents(grid, tensors["mean"], tensors["axes"], Encoder(**saved["encoder"]))


def _centred(scans: RowArrays, grid: CoarseGrid, mean: Floats) -> Iterator[Floats]:
    for batch in scans.batches(_BATCH_MEGABYTES):
        flat = grid.coarsen(batch).reshape(len(batch), -1)
        flat -= mean
        yield flat


def _streamed_axes(
    scans: RowArrays, grid: CoarseGrid, mean: Floats, most: int, seed: int
) -> Floats:
    """Randomised subspace iteration (Halko, Martinsson and Tropp), one batch of scans at a time.

    Memory is that of the axes, however many scans there are.
    """
    from scipy.linalg import blas

    width = min(math.ceil(1.1 * most), len(scans), len(mean))

    def span(mixing: Callable[[Floats], Floats]) -> Floats:
        """An orthonormal basis (v, width) of Σ batchᵀ mixing(batch), all made in one array."""
        total = np.zeros((len(mean), width), dtype=np.float32, order="F")
        for batch in _centred(scans, grid, mean):
            total = blas.sgemm(1.0, batch.T, mixing(batch), beta=1.0, c=total, overwrite_c=True)
        return _orthonormal(total)

    random = np.random.default_rng(seed)
    basis = span(lambda batch: random.standard_normal((len(batch), width), dtype=np.float32))
    if width < min(len(scans), len(mean)):
        basis = span(lambda batch: batch @ basis)

    scores = np.vstack([batch @ basis for batch in _centred(scans, grid, mean)]).astype(float)
    squares, rotation = principal_axes(scores, relative=_SMALLEST_VARIANCE)
    if not len(squares):
        return np.zeros((len(mean), 1), dtype=np.float32)
    leading = rotation[:, ::-1][:, :most] / math.sqrt(squares[-1] / len(scans))
    return np.asarray(basis @ leading.astype(np.float32))


def _orthonormal(tall: Floats) -> Floats:
    """The Q of its QR decomposition, in its own memory if that is float32 in Fortran's order.

    It is the first columns of I − V T Vᵀ, which takes half as long as `scipy.linalg.qr` does.
    """
    from scipy.linalg import blas, lapack

    width = tall.shape[1]
    v, t, _ = lapack.sgeqrt(width, tall, overwrite_a=True)
    v[:width] = np.tril(v[:width], -1) + np.eye(width)
    q = blas.strmm(-1.0, np.triu(t) @ v[:width].T, v, side=1, overwrite_b=True)
    q[:width] += np.eye(width)
    return np.asarray(q)
