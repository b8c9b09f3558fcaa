"""One pass over the distances, which gives the neighbour counts for every term.

This is the estimator of Kraskov, Stögbauer and Grassberger. A row's radius is the distance to its
k-th neighbour in all variables at once. With n rows nearer than that in a set of variables alone,
ψ(n + 1) is that set's log density, up to a volume which cancels in any information.

The volume cancels whatever the distance in x is. So x is cut into regions, and rows of different
regions count as infinitely far apart. In a few dimensions, that makes time linear in the rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from scipy.special import digamma
from sklearn.neighbors import KDTree

from auditor.api import Context, Floats, Ints, count_distinct
from auditor.api.stats import principal_axes, rows_by_group
from auditor_plugins.estimators.knn.space import Space

_FEWEST_ROWS_TO_CUT = 2000
_TRIAL_ROWS = 100
_MOST_PARTED = 0.05
_SET = 16
# Distances in memory at once, for each variable. A CPU is quickest when they fit in its cache.
_AT_ONCE = {"cpu": 2**17, "cuda": 2**25}
# With fewer rows, a matrix product waits for memory.
_FEWEST_AT_ONCE = 32


@dataclass(frozen=True)
class Neighbourhoods:
    logs: dict[str, Floats]
    """ψ(n + 1) for each row, by set of variables, such as "xe"."""
    blur: float
    """The mean squared radius, in one input's variances. Detail finer than that is lost."""
    starved: float
    """The share of rows that have no other of their class and environment in their region."""
    links: dict[str, Ints]
    """(rows, links): each row's nearest in "x" and in "xy", whatever their environment."""

    @property
    def blind(self) -> bool:
        """Whether even neighbours lie over a standard deviation apart."""
        return self.blur > 1


def search(
    space: Space,
    subsets: list[str],
    neighbours: int,
    links: int,
    context: Context,
    device: torch.device,
) -> Neighbourhoods:
    rows, cell = len(space), space.cells("eyp")
    # Sorted by cell within its region, the rows that can set a radius are one slice.
    regions = [
        region[np.argsort(cell[region], kind="stable")]
        for region in _regions(
            space.points["x"], np.arange(rows), neighbours * count_distinct(cell)
        )
    ]
    order, with_x = np.concatenate(regions), [subset for subset in subsets if "x" in subset]
    points = {k: torch.as_tensor(each[order], device=device) for k, each in space.points.items()}
    left, right = _factors(points.pop("x"))
    keys = torch.as_tensor(np.array([space.cells(s)[order] for s in with_x], float), device=device)
    classes = torch.as_tensor(space.cells("y")[order], device=device)
    by_distance: dict[str, list[int]] = {}
    for position, subset in enumerate(with_x):
        by_distance.setdefault("".join(k for k in subset if k in space.points), []).append(position)

    counts = torch.empty_like(keys)
    radii = torch.full((rows,), torch.inf, dtype=torch.float64, device=device)
    nearest = {k: torch.empty((rows, links), dtype=torch.long, device=device) for k in ("x", "xy")}
    for block, own, region in _blocks([cell[each] for each in regions], _AT_ONCE[device.type]):
        squares = {name: (each[block] - each[region].T).square_() for name, each in points.items()}
        squares["x"] = left[block] @ right[region].T
        squares["x"].diagonal(block.start - region.start).fill_(torch.inf)
        if k := min(neighbours, own.stop - own.start - 1):
            joint = reduce(torch.maximum, (each[:, own] for each in squares.values()))
            radii[block] = joint.gather(1, _smallest(joint, k)).amax(dim=1)
        if links:
            nearest["x"][block] = region.start + _smallest(squares["x"], links)
            if "y" in squares:
                with_target = torch.maximum(squares["x"], squares["y"])
            else:
                with_target = (
                    squares["x"] + 1e9 * (classes[region] != classes[block.start]).double()
                )
            nearest["xy"][block] = region.start + _smallest(with_target, links)
        # In place, each distance becomes 1 if it is inside the radius, and else 0.
        near = {name: each.lt_(radii[block, None]) for name, each in squares.items()}
        alike = keys[:, region].clone().eq_(keys[:, block.start, None])
        for names, positions in by_distance.items():
            inside = reduce(torch.mul, (near[name] for name in names))
            counts[positions, block] = alike[positions] @ inside.T
        context.progress(block.stop / rows)

    back = np.argsort(order)
    squared = radii.cpu().numpy()[back]
    found = squared[np.isfinite(squared)]
    counted = dict(zip(with_x, counts.cpu().numpy()[:, back], strict=True))
    counted |= {s: _count_without_x(space, s, squared) for s in subsets if s not in with_x}
    return Neighbourhoods(
        logs={subset: digamma(each + 1) for subset, each in counted.items()},
        blur=float(found.mean()) if len(found) else np.inf,
        starved=1 - len(found) / rows,
        links={name: order[each.cpu().numpy()][back] for name, each in nearest.items()},
    )


def _regions(x: Floats, rows: Ints, near: int) -> list[Ints]:
    """These `rows`, halved across their longest axis while few lose any of their `near` nearest.

    In many dimensions every cut parts many neighbours, and would blur the estimate.
    """
    if len(rows) <= max(_FEWEST_ROWS_TO_CUT, 4 * near):
        return [rows]
    # The rows are in random order, so the first ones are a sample.
    points = x[rows]
    some = points[:_TRIAL_ROWS]
    axis = principal_axes(some - some.mean(axis=0))[1][:, -1]
    upper = (along := points @ axis) > np.median(along)
    distances = np.vecdot(points, points) - 2 * some @ points.T
    parted = upper[distances.argpartition(near)[:, :near]] != upper[: len(some), None]
    if parted.mean() > _MOST_PARTED or upper.mean() < 1 / 3:
        return [rows]
    return _regions(x, rows[~upper], near) + _regions(x, rows[upper], near)


def _smallest(values: torch.Tensor, k: int) -> torch.Tensor:
    """(rows, k) positions of each row's smallest values, in no order."""
    sets = values.shape[1] // _SET
    if sets < 4 * k:
        return values.topk(k, largest=False, sorted=False).indices
    # A minimum costs far less than `topk`, and the k smallest lie in the sets with the k least.
    least = values[:, : sets * _SET].view(-1, _SET, sets).amin(dim=1)
    starts = torch.arange(0, sets * _SET, sets, device=values.device)
    rest = torch.arange(sets * _SET, values.shape[1], device=values.device)
    members = (_smallest(least, k)[:, :, None] + starts).flatten(1)
    candidates = torch.hstack([members, rest.expand(len(values), -1)])
    return candidates.gather(1, values.gather(1, candidates).topk(k, largest=False).indices)


def _count_without_x(space: Space, subset: str, squared_radii: Floats) -> Floats:
    """The other rows within each row's radius, in the whole table."""
    cell = space.cells(subset)
    counts = np.bincount(cell)[cell]
    if columns := [space.points[name] for name in subset if name in space.points]:
        # The neighbour that set the radius lies on it, and is not counted.
        values, radii = np.hstack(columns), np.nextafter(np.sqrt(squared_radii.clip(0)), 0)
        for rows in rows_by_group(cell).values():
            tree = KDTree(values[rows], metric="chebyshev")
            counts[rows] = tree.query_radius(values[rows], radii[rows], count_only=True)
    return counts - 1.0


def _factors(points: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
    """A row of one times a row of the other is a squared distance, |a|² − 2a·b + |b|²."""
    norms = points.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(norms)
    return torch.hstack([points, norms, ones]), torch.hstack([-2 * points, ones, norms])


def _blocks(regions: list[Ints], at_once: int) -> Iterator[tuple[slice, slice, slice]]:
    """Some rows of one cell, that cell within its region, and the region, from sorted cells."""
    region = slice(0, 0)
    for cells in regions:
        region, stop = slice(region.stop, region.stop + len(cells)), 0
        step = max(_FEWEST_AT_ONCE, at_once // len(cells))
        for size in np.unique(cells, return_counts=True)[1].tolist():
            start, stop = stop, stop + size
            for first in range(start, stop, step):
                block = slice(region.start + first, region.start + min(stop, first + step))
                yield block, slice(start, stop), region
