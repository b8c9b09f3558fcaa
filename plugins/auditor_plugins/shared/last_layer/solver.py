"""The last layer of given features, terms and target, solved for a path of penalties."""

from dataclasses import dataclass

import numpy as np

from auditor_plugins.shared.last_layer.arrays import (
    Array,
    HostArray,
    as_type,
    beside,
    namespace,
    to_host,
    zeros,
)
from auditor_plugins.shared.last_layer.axes import Axes, Components, nonzero
from auditor_plugins.shared.last_layer.links import Link, link_of, weight_of
from auditor_plugins.shared.last_layer.newton import Design, minimise

TOLERANCE = 1e-8
"""Of the paths that choose a penalty, for which float32 is enough."""
FULL_TOLERANCE = 1e-21
# A longer path is interpolated between so many penalties, and then needs a step at most.
_SKETCH_PENALTIES = 24


@dataclass(frozen=True)
class Path:
    """One column per penalty: `intercept` (L,), `beta` (q, L) and `gamma` (p, L).

    Classes add an axis before the last to each of them, and cuts to the intercept alone.
    """

    intercept: Array
    beta: Array
    gamma: Array

    def linear_predictor(self, features: Array, terms: Array) -> Array:
        """(n, L), or (n, classes or cuts, L)."""
        product = namespace(features).tensordot
        effect = product(features, self.beta, 1) + product(terms, self.gamma, 1)
        return self.intercept + (effect[:, None] if self.intercept.ndim == effect.ndim else effect)


class Problem:
    """Features Φ (n, q), confounder terms B (n, p) and a target (n,), ready to be solved.

    The target of the softmax is (n, classes) indicators, and that of cumulative logits (n, cuts)
    indicators of lying above each cut. The identity link may have several targets. Each row's
    deviance counts by its entry in `row_weights`, once those have a mean of 1.
    """

    def __init__(
        self, features: Array, terms: Array, y: Array, link: Link, row_weights: Array | None = None
    ) -> None:
        self.components, self.link = Components(features, terms, row_weights), link
        self.spectrum, self._outputs = self.components.spectrum, y.shape[1:]
        self.y = namespace(y).stack(list(as_type(y, "float64").reshape(len(y), -1).T))
        """(outputs, n)."""

    def mean(self, values: Array, axes: Axes | None = None) -> Array:
        """(F, 1, outputs, 1), of (outputs, n) values over the rows of each fit."""
        axes = axes or self.components.axes
        if axes.weights is None:
            return values.mean(-1)[None, None, :, None]
        return (axes.weights @ values.T / nonzero(axes.sizes[:, :1]))[:, None, :, None]

    def curvature(self, means: Array) -> float:
        """Of the loss in one slope, for each unit of its axis's sum of squares, where the rows
        have these `means` (outputs, n)."""
        weight = self.mean(weight_of(means, self.link))
        return float(weight.sum() if self.link == "cumulative" else weight.mean())

    @property
    def null_curvature(self) -> float:
        """Of a layer that has only its intercepts."""
        return max(1e-9, self.curvature(self.mean(self.y)[0, 0] + 0 * self.y))

    def penalties(self, count: int) -> HostArray:
        """A falling grid, from one that all but removes the features to one that spares them."""
        if not len(spectrum := self.spectrum):
            return np.ones(1)
        smallest = max(spectrum[-1], 1e-6 * spectrum[0])
        return self.null_curvature * np.geomspace(spectrum[0] * 100, smallest / 1000, count)

    def solve(
        self,
        penalties: Array,
        term_penalty: Array | float = 0.0,
        rank: HostArray | int | None = None,
        tolerance: float = FULL_TOLERANCE,
    ) -> Path:
        """Newton's method, until a further step is expected to gain under `tolerance` × Σy.

        A small `term_penalty` on the total effect of B keeps it finite when a confounder separates
        the classes. With a `rank`, β is confined to that many leading axes. Each of the two is one
        number, or one for each penalty.
        """
        axes = self.components.axes
        return self.path(self.fit(axes, penalties, term_penalty, rank, tolerance))

    def path(self, theta: Array) -> Path:
        """Of coefficients (1, L, outputs, k) of the axes of all rows."""
        intercept, *slopes = self.components.coefficients(theta)
        shared = self.link == "cumulative" or not self._outputs
        beta, gamma = (each[:, 0].T if shared else each.swapaxes(0, 2) for each in slopes)
        return Path(intercept.T if self._outputs else intercept[:, 0], beta, gamma)

    def fit(
        self,
        axes: Axes,
        penalties: Array,
        term_penalty: Array | float,
        rank: HostArray | int | None,
        tolerance: float,
        start: Array | None = None,
    ) -> Array:
        """As `solve`, for each fit of `axes`: the coefficients (F, L, outputs, k) of its axes.

        Any `start` is such coefficients of a problem that is much like this one.
        """
        cuts = len(self.y) if self.link == "cumulative" else 0
        first, penalties = max(1, cuts), to_host(penalties)
        axis = np.arange(1 - first, axes.sizes.shape[1]) - axes.fixed
        table = np.where(axis < 0, np.reshape(to_host(term_penalty), (-1, 1)), penalties[:, None])
        table[:, :first] = 0
        within = axis < np.reshape(np.inf if rank is None else rank, (-1, 1))
        both = np.stack(np.broadcast_arrays(table, within), dtype=float)[:, None, :, None]
        penalty, free = beside(self.y, both)

        mean, design = self.mean(self.y, axes), Design(axes, cuts)
        theta = zeros(mean, len(mean), 1, 1 if cuts else len(self.y), len(axis))
        theta[..., :first] = link_of(mean.mT if cuts else mean, self.link)
        if self.link == "identity":
            products = axes.products(self.y - self.mean(self.y)[0, 0])
            slopes = products * free / nonzero(axes.sizes[:, None, None] + penalty)
            slopes[..., :1] = theta[..., :1]
            return slopes
        y, theta = self.y, theta if start is None else design.shared(start) * free
        if tolerance >= TOLERANCE:
            design = Design(axes.rough, cuts)
            y, penalty, free, theta = (as_type(a, "float32") for a in (y, penalty, free, theta))
        if len(penalties) > 2 * _SKETCH_PENALTIES and not isinstance(rank, np.ndarray):
            theta = self._sketched(design, y, penalty, free, theta, penalties, tolerance)
        theta = minimise(design, y, self.link, penalty, free, theta, tolerance)
        return as_type(design.by_output(theta), "float64")

    def _sketched(
        self,
        design: Design,
        y: Array,
        penalty: Array,
        free: Array,
        theta: Array,
        path: HostArray,
        tolerance: float,
    ) -> Array:
        """A start for a long `path`, interpolated in log λ between the fits of a few penalties.

        What is interpolated is each coefficient times its curvature plus its penalty. That changes
        little with the penalty, and for the identity link not at all.
        """
        chosen = np.linspace(0, len(path) - 1, _SKETCH_PENALTIES, dtype=int)
        # Such functions of λ are sums of ratios like 1 / (s + λ), which this kernel reproduces.
        root = np.sqrt(path / path[chosen, None])
        kernel = 100 + 1 / (root + 1 / root)
        shares = np.linalg.lstsq(kernel[:, chosen], kernel, rcond=1e-12)[0]
        few = beside(y, chosen)
        fitted = minimise(
            design, y, self.link, penalty[:, few], free[:, few], theta, tolerance / 10
        )
        # With one weight for all classes, the start still sums to 0 over them.
        weight = y[:, :1] * 0 + self.null_curvature / max(1, design.cuts)
        curvature = nonzero(design.diagonal(weight[None, None]) + penalty)
        unshrunk = (fitted * curvature[:, few]).swapaxes(1, 3)
        shares = beside(y, shares.astype(f"f{y.dtype.itemsize}"))
        return (unshrunk @ shares).swapaxes(1, 3) / curvature
