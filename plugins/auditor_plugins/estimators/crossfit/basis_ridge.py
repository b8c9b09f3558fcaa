"""A flexible regression on a model's few features, for which trees would be slow and noisy.

The features are expanded once into blocks of columns. Each coefficient has a normal prior whose
variance is chosen by the evidence (empirical Bayes): one for each block, and a larger one for a
coefficient that stands out alone. A block that shows no evidence takes no part in the fit.
"""

from dataclasses import dataclass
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
_VARIANCES = np.logspace(-4, 2, 19)[:, None, None]
# In nats. The evidence that a block must show.
_LEAST_EVIDENCE = 0.5
_MOST_SWEEPS = 4


@dataclass(frozen=True)
class Basis:
    """`columns` is (rows, columns), with the constant first. It is made without any target."""

    columns: Columns
    block: Ints
    """Of each column, from 0 upwards."""
    straight: Mask
    """The columns that are the features themselves, or the constant."""

    @classmethod
    def of(cls, x: pd.DataFrame, seed: int) -> Self:
        """The first feature is the model's score, which matters most and gets the finest curve."""
        linear = Encoder.fit(x, least_rows=3).transform(x)
        inner = (linear > linear.min(axis=0)) & (linear < linear.max(axis=0))
        numbers = linear[:, inner.any(axis=0)][:, :_MOST_CURVED]
        centred = linear - linear.mean(axis=0)
        blocks = [np.ones((len(x), 1), np.float32), centred[:, :1], centred[:, 1:]]
        blocks = [each for each in blocks if each.any()]
        straight = sum(each.shape[1] for each in blocks)
        if numbers.size:
            ranks, tame = percentiles(numbers).astype(np.float32), numbers.clip(-4, 4)
            first, second = np.triu_indices(numbers.shape[1])
            blocks += _beyond(tame[:, first] * tame[:, second], blocks)
            blocks += _beyond(_waves(ranks[:, :1], _SLOW_WAVES), blocks)
            blocks += _beyond(_waves(ranks[:, 1:], _SLOW_WAVES), blocks)
            if len(x) >= _FEWEST_ROWS_FOR_QUICK_WAVES:
                blocks.append(_waves(ranks[:, :1], _QUICK_WAVES))
            if len(x) >= _FEWEST_ROWS_FOR_BUMPS and ranks.shape[1] > 1:
                for bumps in _beyond(_bumps(ranks, seed), blocks):
                    blocks.append(bumps @ principal_axes(bumps, relative=1e-4)[1].astype("f4"))
        blocks = [each / np.sqrt(_squares(each).max() / len(x)) for each in blocks]
        block = np.repeat(np.arange(len(blocks)), [each.shape[1] for each in blocks])
        return cls(np.hstack(blocks), block, np.arange(len(block)) < straight)


def _waves(ranks: Columns, speeds: range) -> Columns:
    """Cosines of each column's ranks. The quicker ones are smaller, so curves are smooth."""
    each = np.array(speeds, dtype=np.float32)
    return np.asarray((np.cos(np.pi * ranks[:, :, None] * each) / each).reshape(len(ranks), -1))


def _bumps(ranks: Columns, seed: int) -> Columns:
    """Gaussian bumps about random rows, for what takes several features at once."""
    count = min(_MOST_BUMPS, int(2 * len(ranks) ** 0.5))
    centres = np.random.default_rng(seed).choice(ranks, count, replace=False)
    distances = _squares(ranks.T)[:, None] - 2 * ranks @ centres.T + _squares(centres.T)
    # More bumps are narrower. Two random rows' ranks differ by 1/6 in square, so the narrowest have
    # fallen to 1% at a typical row.
    return np.asarray(np.exp(distances * (-count / 3 / ranks.shape[1])))


def _beyond(block: Columns, earlier: list[Columns]) -> list[Columns]:
    """What the `earlier` blocks cannot express of `block`, or nothing if that is only rounding."""
    if not block.size:
        return []
    known = np.hstack(earlier)
    gram = (known.T @ known).astype(float)
    gram += 1e-5 * np.diag(np.diag(gram) + 1e-9)
    left = block - known @ np.linalg.solve(gram, known.T @ block).astype(np.float32)
    kept = _squares(left) > 1e-4 * _squares(block)
    return [left.compress(kept, axis=1)] if kept.any() else []


def _squares(columns: Columns) -> Columns:
    return np.asarray(np.einsum("ij,ij->j", columns, columns))


class BasisRidge:
    """Learns from the `train` rows, of which `rows_per_unit` count as one, and answers for all."""

    def __init__(
        self, basis: Basis, train: Mask, weights: Floats | None, rows_per_unit: float
    ) -> None:
        self._basis, self._train, self._rows_per_unit = basis, train, rows_per_unit
        self._x = basis.columns[train]
        self._squares = self._x**2
        self._weights = relative_weights(weights, len(self._x)).astype(np.float32)

    def margins(
        self, y: NDArray[Any], classes: int, offset: Floats, group: Ints | None = None
    ) -> Floats:
        """(groups, rows, margin width): `offset` plus what each group's own rows add to it.

        `y` and `offset` are as for `fit_ridge`, and like `group` they cover all rows.
        """
        group = np.zeros(len(y), dtype=int) if group is None else group
        member = (np.arange(group.max() + 1)[:, None] == group[self._train]).astype(np.float32)
        problem = _Problem(
            y[self._train],
            classes,
            np.asfortranarray(offset[self._train], np.float32),
            member[:, None, :],
            self._weights,
        )
        coefficients = self._fit(problem)
        added = coefficients.reshape(-1, len(self._basis.block)) @ self._basis.columns.T
        return np.asarray(offset + added.reshape(len(member), -1, len(y)).transpose(0, 2, 1))

    def _fit(self, problem: "_Problem") -> Columns:
        """Coefficients (groups, margin width, columns). Each sweep frees those that the last one's
        residuals call for."""
        block, margin = self._basis.block, problem.offset
        coefficients = np.zeros((len(problem.member), margin.shape[1], len(block)), np.float32)
        variance: Floats = np.zeros(coefficients.shape)
        freedom = float(len(margin))
        for sweep in range(_MOST_SWEEPS):
            residual = problem.loss_and_residual(margin)[1]
            slopes = np.ones_like(margin)
            if problem.classes:
                slopes = link_slope(mean_from_margin(margin, problem.classes), "logit")
            curvature = problem.totals(slopes * self._weights[:, None], self._squares) + 1e-6
            # A score's variance is the larger of what the model implies and what the rows show.
            dispersion = 1.0 if problem.classes else float((residual**2).sum()) / freedom + 1e-9
            spread = np.maximum(dispersion * curvature, problem.totals(residual**2, self._squares))
            # Each coefficient as if it alone were free of its prior, and the variance of that.
            alone = coefficients + problem.totals(residual, self._x) / curvature
            noise = self._rows_per_unit * spread / curvature.astype(float) ** 2
            wanted = _prior_variance(alone, noise, block) * (block > 0)
            if not sweep:
                # Curves are judged on what a straight line leaves.
                wanted *= self._basis.straight
            elif np.abs(np.log((wanted + noise) / (variance + noise))).max() < np.log(3):
                break
            variance = wanted
            penalty = curvature * noise / variance.clip(1e-12)
            penalty[:, :, 0] = 1
            spent = self._rows_per_unit * (curvature / (curvature + penalty)).sum()
            freedom = max(len(margin) / 4, len(margin) - spent)
            free = (variance > 0).any(axis=(0, 1)) | (block == 0)
            coefficients *= (variance > 0) | (block == 0)
            coefficients[..., free], margin = problem.solve(
                self._x[:, free],
                coefficients[..., free],
                curvature[..., free],
                penalty[..., free],
                dispersion,
            )
        return coefficients


def _prior_variance(estimates: Floats, noise: Floats, block: Ints) -> Floats:
    """For independent `estimates` (groups, outputs, columns) that have this much `noise`."""
    squares = estimates**2 / noise
    bar = critical_value(among=squares.size) ** 2
    ratio = _VARIANCES / noise.reshape(-1, len(block))
    # The log-likelihood of each variance against none. One strong term must not free its block.
    gains = squares.reshape(-1, len(block)).clip(max=bar) * ratio / (1 + ratio) - np.log1p(ratio)
    starts = np.flatnonzero(np.diff(block, prepend=-1))
    evidence = np.add.reduceat(gains.sum(axis=1), starts, axis=1) / 2
    shared = _VARIANCES.ravel()[evidence.argmax(axis=0)] * (evidence.max(axis=0) > _LEAST_EVIDENCE)
    return np.asarray(np.maximum(shared[block], estimates**2 * (squares > bar)))


@dataclass(frozen=True)
class _Problem:
    """One regression for each group, of the training rows' `y` on top of their `offset`."""

    y: NDArray[Any]
    classes: int
    offset: Columns
    member: Columns
    """(groups, 1, rows): 1 where the row is in the group."""
    weights: Columns

    def loss_and_residual(self, margin: Floats) -> tuple[float, Floats]:
        return loss_and_residual(margin, self.y, self.classes, weights=self.weights)

    def totals(self, values: Floats, x: Columns) -> Floats:
        """(groups, outputs, columns): each group's sums of `values` (rows, outputs) times `x`."""
        own = (self.member * values.T.astype(np.float32)).reshape(-1, len(x))
        return np.asarray(own @ x).reshape(len(self.member), -1, x.shape[1])

    def solve(
        self, x: Columns, start: Floats, curvature: Floats, penalty: Floats, dispersion: float
    ) -> tuple[Floats, Floats]:
        """The coefficients and the margin. L-BFGS runs in units of about one standard error."""
        scale = np.sqrt(dispersion / (curvature + penalty))

        def margin_at(values: Floats) -> Floats:
            every = values.reshape(-1, x.shape[1]).astype(np.float32) @ x.T
            own = (every.reshape(len(values), -1, len(x)) * self.member).sum(axis=0)
            return np.asarray(self.offset + own.T)

        def objective(flat: Floats) -> tuple[float, Floats]:
            values = flat.reshape(scale.shape) * scale
            loss, residual = self.loss_and_residual(margin_at(values))
            gradient = (penalty * values - self.totals(residual, x)) * scale
            loss += float((penalty * values**2).sum()) / 2
            return loss / dispersion, gradient.ravel() / dispersion

        options = {"maxiter": 60, "gtol": 0.1, "ftol": 1e-5, "maxcor": 5}
        best = minimize(
            objective, (start / scale).ravel(), jac=True, method="L-BFGS-B", options=options
        )
        values = best.x.reshape(scale.shape) * scale
        return values, margin_at(values)
