"""One last layer, with its penalty and rank chosen by cross-validation.

A ridge penalty alone cannot spare a few strong axes and ignore hundreds of noisy ones, as voxel
components need. So keeping only the leading axes is tried as well.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Any, Concatenate, ParamSpec, TypeVar

import numpy as np

from auditor_plugins.shared.last_layer.arrays import HostArray, to_device, to_host, weigh
from auditor_plugins.shared.last_layer.links import Link, means_and_losses
from auditor_plugins.shared.last_layer.solver import Path, Problem
from auditor_plugins.shared.last_layer.validation import CrossValidation

_PENALTIES = 24
_RANKS = (4, 16, 64)
# Each larger rank must beat the one before by the loss of this many rows, or chance would pick it.
_ROWS_PER_RANK = 6
# A rank that least squares finds worse than a larger one by so many rows has no chance.
_ROWS_OF_A_DEFEAT = 50
ENOUGH_VALIDATION_ROWS = 4000
# A prior SD of 10 on the link scale: it matters only where a confounder separates the classes.
_TERM_PENALTY = 0.01
_FREEDOM_OF_AN_INSTRUMENT = 1 / 3
# It leaves an error in the margins of about 1e-7, which is that of features in float32.
_LAYER_TOLERANCE = 1e-15

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Readout:
    """An affine map of features: `weights` (q, m) and `offset` (m,)."""

    weights: HostArray
    offset: HostArray

    def __call__(self, features: HostArray) -> HostArray:
        return np.asarray(features @ self.weights + self.offset)

    @classmethod
    def beside(cls, readouts: Sequence["Readout"]) -> "Readout":
        """With the outputs of them all."""
        weights = np.hstack([each.weights for each in readouts])
        return cls(weights, np.hstack([each.offset for each in readouts]))

    @classmethod
    def of(cls, path: Path) -> "Readout":
        """Of a path with one penalty."""
        beta = to_host(path.beta)
        return cls(beta[..., 0] if beta.ndim == 3 else beta, to_host(path.intercept).ravel())

    def column(self, at: int) -> "Readout":
        return Readout(self.weights[:, [at]], self.offset[[at]])


@dataclass(frozen=True)
class Layer:
    """`readout` gives the intercept plus Φβ. `freedom` is β's degrees of freedom per subject."""

    readout: Readout
    """Its offset has an entry for each class or cut, and its weights a column for each class."""
    gamma: HostArray
    """(p,), or (p, classes)."""
    freedom: float
    penalty: float
    rank: int
    ridge_penalty: float
    """The best penalty if every axis is kept."""


def _with_cpu_fallback(
    method: Callable[Concatenate["LayerRows", P], T],
) -> Callable[Concatenate["LayerRows", P], T]:
    @wraps(method)
    def attempt(rows: "LayerRows", /, *args: P.args, **options: P.kwargs) -> T:
        def work(device: Any) -> T:
            placed = rows if device == rows.device else replace(rows, device=None)
            return method(placed, *args, **options)

        if rows.device is None:
            return work(None)
        from auditor.neural.devices import or_on_cpu

        return or_on_cpu(work, rows.device, rows.note)

    return attempt


@dataclass(frozen=True)
class LayerRows:
    """The rows that one layer is fitted on: `features` (n, q) of this many effective `units`."""

    features: HostArray
    units: float
    folds: Callable[[HostArray | None], Sequence[HostArray]]
    """From the rows' strata, if they have any, to the positions that each fold holds out."""
    row_weights: HostArray | None = None
    device: Any = None
    """A torch device, or None for numpy."""
    note: Callable[[str], None] = print
    """Is told if the device runs out of memory."""

    @_with_cpu_fallback
    def fit(self, basis: HostArray, y: HostArray, link: Link) -> Layer:
        """`y` is a target as `Problem` takes it."""
        problem = self._problem(basis, y, link, self.row_weights)
        penalties, ranks = problem.penalties(_PENALTIES), _ranks(problem.spectrum)
        validation = CrossValidation(problem, self.folds(_strata(y, link)))
        losses = validation.search(penalties, _TERM_PENALTY, ranks, self._share(_ROWS_OF_A_DEFEAT))
        (row,), (column,) = self._best(losses[..., None])
        axes, rank, penalty = problem.components.axes, ranks[row], penalties[column]
        start = validation.consensus(rank, penalty)
        theta = problem.fit(axes, penalty[None], _TERM_PENALTY, rank, _LAYER_TOLERANCE, start)
        means = means_and_losses(axes.times(theta)[0, 0], problem.y, link)[0]
        spectrum, best = problem.curvature(means) * problem.spectrum[:rank], problem.path(theta)
        return Layer(
            Readout.of(best),
            to_host(best.gamma)[..., 0],
            float(_freedom(spectrum, penalty)) / self.units,
            float(penalty),
            rank,
            float(penalties[losses[-1].argmin()]),
        )

    @_with_cpu_fallback
    def fit_like(self, layer: Layer, y: HostArray, link: Link) -> Readout:
        """With the axes and the penalty of a `layer` of these rows that has no confounder."""
        problem = self._problem(None, y, link, self.row_weights)
        return Readout.of(problem.solve([layer.penalty], rank=layer.rank))

    @_with_cpu_fallback
    def ridge(
        self, penalty: float, basis: HostArray, y: HostArray, link: Link
    ) -> tuple[Readout, HostArray]:
        """A layer that keeps every axis, and each row's f_X (n,) from such a layer of the other
        folds. With many rows, some of those are left NaN."""
        problem, folds = self._problem(basis, y, link, self.row_weights), self.folds(None)
        rank = np.array([len(problem.spectrum)])
        theta = CrossValidation(problem, folds).fit(np.array([penalty]), _TERM_PENALTY, rank)
        effects = self.features @ to_host(problem.path(theta.swapaxes(0, 1)).beta)
        scores = np.full(len(y), np.nan)
        for fold, effect in zip(folds, effects.T, strict=True):
            trained = weigh(np.ones(len(y)), self.row_weights)
            trained[fold] = 0
            scores[fold] = effect[fold] - trained @ effect / trained.sum()
        return Readout.of(problem.solve([penalty], _TERM_PENALTY)), scores

    @_with_cpu_fallback
    def reveal(self, basis: HostArray) -> tuple[Readout, HostArray]:
        """The best prediction of each column of `basis` (n, p) from the features, and its
        degrees of freedom per subject (p,)."""
        if not basis.shape[1]:
            return self._no_outputs(), np.empty(0)
        problem = self._problem(None, basis, "identity", self.row_weights)
        spectrum, ranks = problem.spectrum, _ranks(problem.spectrum)
        grid = spectrum.sum() * np.logspace(2, -9, _PENALTIES)
        squares = CrossValidation(problem, self.folds(None)).squares(problem.y, grid, 0, ranks)
        # Many columns may have made the same choice.
        (rows, columns), choice = np.unique(self._best(squares), axis=1, return_inverse=True)
        penalties, chosen = grid[columns], np.take(ranks, rows)
        path, own = problem.solve(penalties, rank=chosen), (np.arange(choice.size), choice.ravel())
        freedom = [_freedom(spectrum[:r], each) for r, each in zip(chosen, penalties, strict=True)]
        readout = Readout(to_host(path.beta)[:, *own], to_host(path.intercept)[own])
        return readout, np.take(freedom, own[1]) / self.units

    @_with_cpu_fallback
    def absorb(self, basis: HostArray, weights: HostArray) -> Readout:
        """All of `basis` that the features can account for, by weighted least squares.

        What is left must be unrelated to the features, which shrinkage would spoil. So there is a
        penalty only when the features would use up more than a third of the degrees of freedom.
        """
        if not basis.shape[1]:
            return self._no_outputs()
        problem = self._problem(None, basis, "identity", weigh(weights + 1e-12, self.row_weights))
        penalties = problem.spectrum.sum() * np.logspace(2, -12, 100)
        freedom = _freedom(problem.spectrum, penalties[:, None])
        allowed = penalties[freedom <= _FREEDOM_OF_AN_INSTRUMENT * self.units]
        return Readout.of(problem.solve(allowed[-1:]))

    def _no_outputs(self) -> Readout:
        return Readout(np.empty((self.features.shape[1], 0)), np.empty(0))

    def _problem(
        self, basis: HostArray | None, y: HostArray, link: Link, weights: HostArray | None
    ) -> Problem:
        terms = np.empty((len(y), 0)) if basis is None else basis
        features, terms, target = (to_device(a, self.device) for a in (self.features, terms, y))
        own = None if weights is None else to_device(weights, self.device)
        return Problem(features, terms, target, link, own)

    def _share(self, rows: int) -> float:
        """Of the held-out loss, that of this many independent rows."""
        return rows / min(self.units, ENOUGH_VALIDATION_ROWS)

    def _best(self, losses: HostArray) -> tuple[HostArray, ...]:
        """From losses (ranks, penalties, m), the positions (m,) of the best rank and penalty."""
        steps = np.arange(len(losses))[:, None, None]
        handicap = 1 + steps * self._share(_ROWS_PER_RANK)
        best = (losses * handicap).reshape(-1, losses.shape[2]).argmin(axis=0)
        return np.divmod(best, losses.shape[1])


def _strata(y: HostArray, link: Link) -> HostArray | None:
    if link in ("identity", "log"):
        return None
    codes = y.argmax(axis=1) if link == "softmax" else y.reshape(len(y), -1).sum(axis=1)
    return np.asarray(codes, dtype=int)


def _ranks(spectrum: HostArray) -> list[int]:
    return [*(rank for rank in _RANKS if 2 * rank <= len(spectrum)), len(spectrum)]


def _freedom(spectrum: HostArray, penalty: HostArray | float) -> HostArray:
    """A ridge regression's degrees of freedom."""
    return np.asarray((spectrum / (spectrum + penalty)).sum(axis=-1))
