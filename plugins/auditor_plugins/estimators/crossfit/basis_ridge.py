"""A flexible regression on a model's few features, for which trees would be slow and noisy.

The features are expanded once into blocks of columns. Each coefficient has a normal prior whose
variance is chosen by the evidence (empirical Bayes): one for each block, and a larger one for a
coefficient that stands out alone. A block that shows no evidence takes no part in the fit.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy.optimize import minimize

from auditor.api import Encoder, Floats, Ints, Mask
from auditor.api.stats import (
    critical_value,
    link_slope,
    loss_and_residual,
    percentiles,
    principal_axes,
    relative_weights,
)
from auditor.api.stats.links import mean_from_margin

Columns = NDArray[np.float32]

_MOST_CURVED = 10
_SLOW_WAVES, _QUICK_WAVES = range(1, 6), range(6, 25)
_FEWEST_ROWS_FOR_QUICK_WAVES, _FEWEST_ROWS_FOR_BUMPS = 600, 150
_MOST_BUMPS = 80
_MOST_BENDS = (_MOST_CURVED + len(_SLOW_WAVES)) * _MOST_CURVED + len(_QUICK_WAVES) + _MOST_BUMPS
"""Room for the constant and for all the products, waves and bumps."""
_VARIANCES = np.logspace(-4, 2, 19, dtype=np.float32)[:, None, None]
# In nats. The evidence that a block must show.
_LEAST_EVIDENCE = 0.5
_MOST_SWEEPS = 4


@dataclass(frozen=True)
class Basis:
    """`columns` is (columns, rows), with the constant first. It is made without any target."""

    columns: Columns
    block: Ints
    """Of each column, from 0 upwards."""
    straight: int
    """How many of the first columns are the features themselves, or the constant."""

    @classmethod
    def of(cls, x: pd.DataFrame, seed: int) -> Self:
        """The first feature is the model's score, which matters most and gets the finest curve."""
        linear = np.ascontiguousarray(Encoder.fit(x, least_rows=3).transform(x).T)
        low, high = linear.min(axis=1, keepdims=True), linear.max(axis=1, keepdims=True)
        numbers = linear[((linear > low) & (linear < high)).any(axis=1)][:_MOST_CURVED]
        centred = linear - linear.mean(axis=1, keepdims=True)
        blocks = _Blocks(len(linear) + _MOST_BENDS, len(x))
        for each in np.ones((1, len(x)), np.float32), centred[:1], centred[1:]:
            if each.any():
                blocks.add(each)
        straight = len(blocks.columns)
        if numbers.size:
            ranks = np.ascontiguousarray(percentiles(numbers.T).T, np.float32)
            tame, (first, second) = numbers.clip(-4, 4), np.triu_indices(len(numbers))
            blocks.add(blocks.beyond(tame[first] * tame[second]))
            blocks.add(blocks.beyond(_waves(ranks[:1], _SLOW_WAVES)))
            blocks.add(blocks.beyond(_waves(ranks[1:], _SLOW_WAVES)))
            if len(x) >= _FEWEST_ROWS_FOR_QUICK_WAVES:
                blocks.add(_waves(ranks[:1], _QUICK_WAVES))
            if len(x) >= _FEWEST_ROWS_FOR_BUMPS and len(ranks) > 1:
                bumps = blocks.beyond(_bumps(ranks, seed))
                blocks.add(principal_axes(bumps.T, relative=1e-4)[1].T.astype("f4") @ bumps)
        block = np.repeat(np.arange(len(blocks.widths)), blocks.widths)
        return cls(blocks.columns, block, straight)


class _Blocks:
    """Blocks (columns, rows), gathered in one array that has room for `most` columns."""

    def __init__(self, most: int, rows: int) -> None:
        self._room, self._gram = np.empty((most, rows), np.float32), np.zeros((most, most))
        self._multiplied = 0
        self.widths: list[int] = []

    @property
    def columns(self) -> Columns:
        return self._room[: sum(self.widths)]

    def add(self, block: Columns) -> None:
        """Scaled so that its largest column has a mean square of 1."""
        if len(block):
            room = self._room[sum(self.widths) :][: len(block)]
            np.divide(block, np.sqrt(_squares(block).max() / block.shape[1]), out=room)
            self.widths.append(len(block))

    def beyond(self, block: Columns) -> Columns:
        """What the blocks so far cannot express of this one, unless that is only rounding."""
        known, new = self.columns, slice(self._multiplied, sum(self.widths))
        gram, self._multiplied = self._gram[: len(known), : len(known)], len(known)
        gram[new] = known[new] @ known.T
        gram[:, new] = gram[new].T
        gram = gram + 1e-5 * np.diag(np.diag(gram) + 1e-9)
        left = np.linalg.solve(gram, known @ block.T).T.astype(np.float32) @ known
        np.subtract(block, left, out=left)
        kept = _squares(left) > 1e-4 * _squares(block)
        return np.asarray(left if kept.all() else left[kept])


def _waves(ranks: Columns, speeds: range) -> Columns:
    """Cosines of each column's ranks. The quicker ones are smaller, so curves are smooth."""
    each = np.array(speeds, dtype=np.float32)[:, None]
    return np.asarray((np.cos(np.pi * ranks[:, None] * each) / each).reshape(-1, ranks.shape[1]))


def _bumps(ranks: Columns, seed: int) -> Columns:
    """Gaussian bumps about random rows, for what takes several features at once."""
    count = min(_MOST_BUMPS, int(2 * ranks.shape[1] ** 0.5))
    centres = np.random.default_rng(seed).choice(ranks.T, count, replace=False)
    distances = -2 * centres @ ranks
    distances += _squares(ranks.T)
    distances += _squares(centres)[:, None]
    # More bumps are narrower. Two random rows' ranks differ by 1/6 in square, so the narrowest have
    # fallen to 1% at a typical row.
    distances *= -count / 3 / len(ranks)
    return np.asarray(np.exp(distances, out=distances))


def _squares(columns: Columns) -> Columns:
    return np.asarray(np.einsum("ij,ij->i", columns, columns))


class BasisRidge:
    """Learns from the `train` rows, of which `rows_per_unit` count as one, and answers for all."""

    def __init__(
        self, basis: Basis, train: Mask, weights: Floats | None, rows_per_unit: float
    ) -> None:
        self._basis, self._train, self._rows_per_unit = basis, np.flatnonzero(train), rows_per_unit
        self._x = basis.columns.take(self._train, axis=1)
        self._squares = self._x**2
        self._weights = None
        if weights is not None:
            self._weights = relative_weights(weights, len(weights)).astype(np.float32)

    def margins(
        self, y: NDArray[Any], classes: int, offset: Floats, group: Ints | None = None
    ) -> Floats:
        """(groups, rows, margin width): `offset` plus what each group's own rows add to it.

        `y` and `offset` are as for `fit_ridge`, and like `group` they cover all rows. One row of
        `offset` may stand for them all.
        """
        offset = np.broadcast_to(offset, (len(y), offset.shape[1]))
        group = np.zeros(len(y), dtype=int) if group is None else group
        own = np.asfortranarray(offset.take(self._train, axis=0), np.float32)
        problem = _Problem(
            y[self._train], classes, own, group[self._train], group.max() + 1, self._weights
        )
        coefficients = self._fit(problem).reshape(-1, len(self._x))
        used = np.flatnonzero(coefficients.any(axis=0)).max(initial=0) + 1
        added = coefficients[:, :used] @ self._basis.columns[:used]
        return np.asarray(offset.T + added.reshape(problem.groups, -1, len(y))).transpose(0, 2, 1)

    def _fit(self, problem: "_Problem") -> Columns:
        """Coefficients (groups, margin width, columns). Each sweep frees those that the last one's
        residuals call for."""
        margin = problem.offset
        every = np.zeros((problem.groups, margin.shape[1], len(self._x)), np.float32)
        variance, freedom = np.zeros(every.shape), float(len(margin))
        residual = problem.loss_and_residual(margin)[1]
        for sweep in range(_MOST_SWEEPS):
            # Curves are judged on what a straight line leaves.
            judged = slice(None if sweep else self._basis.straight)
            block, coefficients = self._basis.block[judged], every[..., judged]
            slopes = np.ones_like(margin)
            if problem.classes:
                slopes = link_slope(mean_from_margin(margin, problem.classes), "logit")
            if self._weights is not None:
                slopes *= self._weights[:, None]
            both = problem.totals(np.vstack([slopes.T, residual.T**2]), self._squares[judged])
            curvature, shown = both[:, : margin.shape[1]] + 1e-6, both[:, margin.shape[1] :]
            # A score's variance is the larger of what the model implies and what the rows show.
            dispersion = 1.0 if problem.classes else float((residual**2).sum()) / freedom + 1e-9
            spread = np.maximum(dispersion * curvature, shown)
            # Each coefficient as if it alone were free of its prior, and the variance of that.
            alone = coefficients + problem.totals(residual.T, self._x[judged]) / curvature
            noise = self._rows_per_unit * spread / curvature.astype(float) ** 2
            wanted = _prior_variance(alone, noise, block, every.size) * (block > 0)
            if sweep and np.abs(np.log((wanted + noise) / (variance + noise))).max() < np.log(3):
                break
            variance[..., judged] = wanted
            penalty = curvature * noise / wanted.clip(1e-12)
            penalty[:, :, 0] = 1
            spent = self._rows_per_unit * (curvature / (curvature + penalty)).sum()
            freedom = max(len(margin) / 4, len(margin) - spent)
            is_free = (wanted > 0) | (block == 0)
            coefficients *= is_free
            free = np.flatnonzero(is_free.any(axis=(0, 1)))
            coefficients[..., free], margin, residual = problem.solve(
                self._x[free],
                coefficients[..., free],
                curvature[..., free],
                penalty[..., free],
                dispersion,
            )
        return every


def _prior_variance(estimates: Floats, noise: Floats, block: Ints, among: int) -> Floats:
    """For independent `estimates` (groups, outputs, columns) that have this much `noise`, and are
    `among` so many."""
    squares, bar = estimates**2 / noise, critical_value(among=among) ** 2
    ratio = _VARIANCES / noise.reshape(-1, len(block)).astype(np.float32)
    # The log-likelihood of each variance against none. One strong term must not free its block.
    capped = squares.reshape(-1, len(block)).clip(max=bar).astype(np.float32)
    gains = capped * ratio / (1 + ratio) - np.log1p(ratio)
    starts = np.searchsorted(block, np.arange(block[-1] + 1))
    evidence = np.add.reduceat(gains.sum(axis=1), starts, axis=1) / 2
    shared = _VARIANCES.ravel()[evidence.argmax(axis=0)] * (evidence.max(axis=0) > _LEAST_EVIDENCE)
    return np.asarray(np.maximum(shared[block], estimates**2 * (squares > bar)), dtype=float)


@dataclass(frozen=True)
class _Problem:
    """One regression for each `group`, of the training rows' `y` on top of their `offset`."""

    y: NDArray[Any]
    classes: int
    offset: Columns
    group: Ints
    groups: int
    weights: Columns | None

    def loss_and_residual(self, margin: Floats) -> tuple[float, Floats]:
        return loss_and_residual(margin, self.y, self.classes, weights=self.weights)

    @cached_property
    def _member(self) -> Columns:
        """(groups, 1, rows): 1 where the row is in the group."""
        return np.asarray(np.arange(self.groups)[:, None, None] == self.group, np.float32)

    def totals(self, values: Floats, x: Columns) -> Floats:
        """(groups, outputs, columns): each group's sums of `values` (outputs, rows) times `x`."""
        own = values.astype(np.float32, copy=False)
        if self.groups > 1:
            own = (self._member * own).reshape(-1, x.shape[1])
        return np.asarray(x @ own.T).T.reshape(self.groups, -1, len(x))

    def solve(
        self, x: Columns, start: Floats, curvature: Floats, penalty: Floats, dispersion: float
    ) -> tuple[Floats, Floats, Floats]:
        """The coefficients, the margin and the residuals. L-BFGS runs in units of about one
        standard error."""
        scale = np.sqrt(dispersion / (curvature + penalty))
        last: list[Floats] = []

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(scale.shape) * scale
            added = values.reshape(-1, len(x)).astype(np.float32) @ x
            if self.groups > 1:
                by_group = added.reshape(self.groups, -1, x.shape[1])
                added = np.einsum("gwn,gwn->wn", by_group, self._member)
            margin = self.offset + added.T
            loss, residual = self.loss_and_residual(margin)
            last[:] = values, margin, residual
            gradient = (penalty * values - self.totals(residual.T, x)) * scale
            loss += float((penalty * values**2).sum()) / 2
            return loss / dispersion, gradient.ravel() / dispersion

        options = {"maxiter": 60, "gtol": 0.1, "ftol": 1e-5, "maxcor": 5}
        best = minimize(
            objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        if not np.array_equal(last[0], best.x.reshape(scale.shape) * scale):
            objective(best.x)
        return last[0], last[1], last[2]
