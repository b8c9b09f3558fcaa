"""Maps as slices along the world's axes, and as a table of an atlas's regions."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product

import numpy as np

from auditor.api import Floats, Measure, Regions, TableBlock, Volume, VolumeSlices, format_number
from auditor.api.voxel_grid import CoarseGrid

_MOST_REGIONS = 12


@dataclass(frozen=True)
class Map:
    """Of a `method`, or of what its control `removed`. `values` is (outputs, *shape of a scan)."""

    method: str
    title: str
    values: Floats
    scale: str
    removed: bool = False


def slices(
    anatomy: Floats, maps: Mapping[str, Floats], affine: Floats, threshold: float, **words: str
) -> VolumeSlices:
    """All are (x, y, z). `threshold` is a share of the largest value."""
    (background, *overlays), placed = _upright(np.stack([anatomy, *maps.values()]), affine)
    return VolumeSlices(
        background=Volume.pack("Mean scan", background),
        overlays=tuple(map(Volume.pack, maps, overlays)),
        voxel_size=tuple(np.diag(placed)[:3]),
        origin=tuple(placed[:3, 3]),
        threshold=threshold * float(np.abs(overlays).max()),
        **words,
    )


def _upright(volumes: Floats, affine: Floats) -> tuple[Floats, Floats]:
    """On a grid that is small enough for a report and lies along the world's axes, with its affine.

    Only then is a slice a plane of one coordinate.
    """
    from scipy.ndimage import affine_transform

    grid = CoarseGrid.for_maps(volumes.shape[1:])
    volumes, affine = grid.coarsen(volumes), grid.affine(affine)
    sizes = np.linalg.norm(affine[:3, :3], axis=0)
    if np.allclose(affine[:3, :3], np.diag(sizes), atol=1e-3 * sizes.min()):
        return volumes, affine
    ends = np.array(list(product(*((0, side - 1) for side in grid.blocks))))
    corners = ends @ affine[:3, :3].T + affine[:3, 3]
    placed = np.diag([*sizes, 1.0])
    placed[:3, 3] = corners.min(axis=0)
    shape = tuple(np.ceil(np.ptp(corners, axis=0) / sizes).astype(int) + 1)
    to_voxels = np.linalg.solve(affine, placed)
    turned = [
        affine_transform(each, to_voxels, output_shape=shape, order=1, mode="grid-constant")
        for each in volumes
    ]
    return np.stack(turned), placed


def by_region(
    maps: Sequence[Map], regions: Regions, classes: Sequence[str | None]
) -> tuple[list[Measure], TableBlock]:
    """`classes` has one entry for each output. A region's channels are summed."""

    def sums(values: Floats) -> Floats:
        """(outputs, regions)."""
        means = np.stack([regions.means(each) for each in values])
        return np.asarray(means.reshape(*means.shape[:2], -1).sum(axis=2) * regions.sizes)

    effects = np.stack([sums(each.values) for each in maps])
    wholes = np.stack([np.abs(each.values).reshape(len(classes), -1).sum(axis=1) for each in maps])
    shares = np.stack([sums(np.abs(each.values)) for each in maps])
    shares /= np.where(wholes > 0, wholes, 1)[..., None]
    measures = [
        Measure(
            name=f"removed_{name}" if each.removed else name,
            value=values[number, output, region],
            unit=each.scale if values is effects else None,
            method=each.method,
            feature=regions.names[region],
            level=classes[output],
        )
        for name, values in (("region_effect", effects), ("region_share", shares))
        for number, each in enumerate(maps)
        for output, region in np.ndindex(*values.shape[1:])
    ]
    order = np.argsort(-shares.max(axis=0), axis=None, kind="stable")[:_MOST_REGIONS]
    rows = tuple(
        (
            regions.names[region] + (f', for "{classes[output]}"' if classes[output] else ""),
            f"{regions.sizes[region] / regions.sizes.sum():.1%}",
            *(
                f"{share:.1%} ({format_number(effect)})"
                for share, effect in zip(
                    shares[:, output, region], effects[:, output, region], strict=True
                )
            ),
        )
        for output, region in zip(*np.unravel_index(order, shares.shape[1:]), strict=True)
    )
    caption = (
        "Each region's share of the map's absolute weight. In brackets, the change in the score "
        f"({maps[0].scale}) if all of its voxels rose by their standard deviations. A large region "
        "gathers weight by its size alone, so compare each share with that of the atlas."
    )
    if shares[0].size > len(rows):
        caption += f" These are the {len(rows)} largest shares; the measures hold every region."
    columns = ("Region", "Share of the atlas", *(each.title for each in maps))
    return measures, TableBlock(title="Maps by region", caption=caption, columns=columns, rows=rows)
