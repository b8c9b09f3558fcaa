"""One pass over all distances, which gives the neighbour counts for every term.

This is the estimator of Kraskov, Stögbauer and Grassberger. A row's radius is the distance to its
k-th neighbour in all variables at once. With n rows nearer than that in a set of variables alone,
ψ(n + 1) is that set's log density, up to a volume which cancels in any information.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce

import numpy as np
import torch
from scipy.special import digamma

from auditor.api import Context, Floats, Ints
from auditor_plugins.estimators.knn.space import Space

# Distances in memory at once, for each variable. A CPU is quickest when they fit in its cache.
_AT_ONCE = {"cpu": 2**19, "cuda": 2**25}


@dataclass(frozen=True)
class Neighbourhoods:
    logs: dict[str, Floats]
    """ψ(n + 1) for each row, by set of variables, such as "xe"."""
    blur: float
    """The mean squared radius, in one input's variances. Detail finer than that is lost."""
    starved: float
    """The share of rows that have no other of their class and environment."""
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
    # Sorted by cell, the rows that can set a radius are one slice.
    order = np.argsort(cell, kind="stable")
    factors = {name: _factors(points[order], device) for name, points in space.points.items()}
    keys = torch.as_tensor(np.column_stack([space.cells(s)[order] for s in subsets]), device=device)
    classes = torch.as_tensor(space.cells("y")[order], device=device)
    by_distance: dict[str, list[int]] = {}
    for position, subset in enumerate(subsets):
        by_distance.setdefault("".join(k for k in subset if k in factors), []).append(position)

    counts = torch.empty(keys.shape, dtype=torch.float32, device=device)
    radii = torch.full((rows,), torch.inf, dtype=torch.float64, device=device)
    nearest = {k: torch.empty((rows, links), dtype=torch.long, device=device) for k in ("x", "xy")}
    for block, own in _blocks(np.bincount(cell), max(1, _AT_ONCE[device.type] // rows)):
        squares = {name: left[block] @ right for name, (left, right) in factors.items()}
        for each in squares.values():
            each.diagonal(block.start).fill_(torch.inf)
        if k := min(neighbours, own.stop - own.start - 1):
            joint = reduce(torch.maximum, (each[:, own] for each in squares.values()))
            radii[block] = joint.topk(k, largest=False).values[:, -1]
        near = {name: each < radii[block, None] for name, each in squares.items()}
        alike = (keys == keys[block.start]).float()
        for names, positions in by_distance.items():
            if names:
                inside = reduce(torch.logical_and, (near[name] for name in names))
                counts[block, positions] = inside.float() @ alike[:, positions]
            else:
                counts[block, positions] = alike[:, positions].sum(dim=0) - 1
        if links:
            if "y" in squares:
                with_target = torch.maximum(squares["x"], squares["y"])
            else:
                with_target = squares["x"] + 1e9 * (classes != classes[block.start])
            for name, each in (("x", squares["x"]), ("xy", with_target)):
                nearest[name][block] = each.topk(links, largest=False, sorted=False).indices
        context.progress(block.stop / rows)

    back = np.argsort(order)
    logs = digamma(counts.cpu().numpy()[back].astype(float) + 1)
    found = radii[radii.isfinite()]
    return Neighbourhoods(
        logs=dict(zip(subsets, logs.T, strict=True)),
        blur=float(found.mean()) if len(found) else np.inf,
        starved=1 - len(found) / rows,
        links={name: order[each.cpu().numpy()][back] for name, each in nearest.items()},
    )


def _factors(points: Floats, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """Their product is the matrix of squared distances, |a|² − 2a·b + |b|²."""
    values = torch.as_tensor(points, dtype=torch.float64, device=device)
    norms = values.square().sum(dim=1, keepdim=True)
    ones = torch.ones_like(norms)
    return torch.hstack([values, norms, ones]), torch.hstack([-2 * values, ones, norms]).T


def _blocks(sizes: Ints, step: int) -> Iterator[tuple[slice, slice]]:
    """At most `step` rows of one cell, and that whole cell."""
    stop = 0
    for size in sizes.tolist():
        start, stop = stop, stop + size
        for first in range(start, stop, step):
            yield slice(first, min(stop, first + step)), slice(start, stop)
