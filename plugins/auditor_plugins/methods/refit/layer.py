"""One last layer, with its penalty and rank chosen by cross-validation over subjects.

A ridge penalty alone cannot spare a few strong axes and ignore hundreds of noisy ones, as voxel
components need. So keeping only the leading axes is tried as well.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import wraps
from typing import Concatenate, ParamSpec, TypeVar

import numpy as np
import torch
from torch import Tensor

from auditor.api import Context, Floats, Ints, assign_folds
from auditor.api.stats import design_effect, effective_units
from auditor.neural.devices import or_on_cpu
from auditor_plugins.methods.refit.axes import Axes, mean_row, product, weigh
from auditor_plugins.methods.refit.newton import Link, loss_of, mean_of, weight_of
from auditor_plugins.methods.refit.solver import Path, Problem

_PENALTIES = 24
TOLERANCE = 1e-5
"""Of the paths that choose the penalty. The chosen layer is then solved in full."""
# The smallest penalties are much the slowest to solve. So the path is cut at these places, and
# abandoned once its loss has risen to this multiple of the best.
_STAGES = (12, 15, 18, 21)
_OVERFITTED = 1.25
_FOLDS = 5
_RANKS = (4, 16, 64)
# Each larger rank must beat the one before by the loss of this many rows, or chance would pick it.
_ROWS_PER_RANK = 6
_ENOUGH_VALIDATION_ROWS = 4000
# A prior SD of 10 on the link scale: it matters only where a confounder separates the classes.
_TERM_PENALTY = 0.01
_FREEDOM_OF_AN_INSTRUMENT = 1 / 3

P = ParamSpec("P")
T = TypeVar("T")


@dataclass(frozen=True)
class Readout:
    """An affine map of features: `weights` (q, m) and `offset` (m,)."""

    weights: Floats
    offset: Floats

    def __call__(self, features: Floats) -> Floats:
        return features @ self.weights + self.offset

    @classmethod
    def beside(cls, readouts: Sequence["Readout"]) -> "Readout":
        """With the outputs of them all."""
        weights = np.hstack([each.weights for each in readouts])
        return cls(weights, np.hstack([each.offset for each in readouts]))

    def column(self, at: int) -> "Readout":
        return Readout(self.weights[:, [at]], self.offset[[at]])


@dataclass(frozen=True)
class Layer:
    """`readout` gives the intercept plus Φβ. `freedom` is β's degrees of freedom per subject."""

    readout: Readout
    """Its offset has an entry for each class or cut, and its weights a column for each class."""
    gamma: Floats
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
        def work(device: torch.device) -> T:
            return method(replace(rows, device=device), *args, **options)

        return or_on_cpu(work, rows.device, rows.context.note)

    return attempt


@dataclass(frozen=True)
class LayerRows:
    """The rows that one layer is fitted on: `features` (n, q) and their `unit` codes."""

    features: Floats
    unit: Ints
    context: Context
    device: torch.device
    row_weights: Floats | None = None

    @property
    def units(self) -> float:
        return effective_units(self.unit, self.row_weights)

    @_with_cpu_fallback
    @torch.inference_mode()
    def fit(self, basis: Floats, y: Floats, link: Link) -> Layer:
        """`y` is a target as `Problem` takes it."""
        features, terms, target = map(self._tensor, (self.features, basis, y))
        problem = Problem(features, terms, target, link, self._weights())
        penalties, ranks = problem.penalties(_PENALTIES), _ranks(problem.spectrum)
        folds = [
            (
                Problem(features[train], terms[train], target[train], link, self._weights(train)),
                (features[test], terms[test], target[test][..., None], self._weights(test)),
            )
            for train, test in self._folds(_strata(y, link))
        ]
        losses = penalties.new_full((len(ranks), len(penalties), 1), torch.inf)
        for loss, rank in zip(losses[:, :, 0], ranks, strict=True):
            paths: dict[Problem, Path] = {}
            for stage, part in zip(
                loss.tensor_split(_STAGES), penalties.tensor_split(_STAGES), strict=True
            ):
                stage.zero_()
                for fold, (held_features, held_terms, truth, counted) in folds:
                    paths[fold] = fold.solve(part, _TERM_PENALTY, rank, TOLERANCE, paths.get(fold))
                    margins = paths[fold].linear_predictor(held_features, held_terms)
                    stage += loss_of(margins, truth, link, counted)
                if len(stage) < 2 or stage[-1] > _OVERFITTED * loss.min():
                    break
        row, column = divmod(int(self._best(losses)), len(penalties))
        best = problem.solve(penalties[column, None], _TERM_PENALTY, ranks[row])
        weight = weight_of(mean_of(best.linear_predictor(features, terms), link), link)
        spectrum = (
            problem.curvature(mean_row(weight, self._weights())) * problem.spectrum[: ranks[row]]
        )
        return Layer(
            _readout(best),
            best.gamma[..., 0].cpu().numpy(),
            float((spectrum / (spectrum + penalties[column])).sum()) / self.units,
            float(penalties[column]),
            ranks[row],
            float(penalties[losses[-1].argmin()]),
        )

    @_with_cpu_fallback
    @torch.inference_mode()
    def fit_like(self, layer: Layer, y: Floats, link: Link) -> Readout:
        """With the axes and the penalty of a `layer` of these rows that has no confounder."""
        features = self._tensor(self.features)
        problem = Problem(features, features[:, :0], self._tensor(y), link, self._weights())
        return _readout(problem.solve(features.new_full((1,), layer.penalty), rank=layer.rank))

    @_with_cpu_fallback
    @torch.inference_mode()
    def ridge(self, penalty: float, basis: Floats, y: Floats, link: Link) -> tuple[Readout, Floats]:
        """A layer that keeps every axis, and each row's f_X (n,) from such a layer of the other
        folds. With many rows, some of those are left NaN."""
        features, terms, target = map(self._tensor, (self.features, basis, y))

        def fitted(rows: Tensor | slice) -> Path:
            problem = Problem(features[rows], terms[rows], target[rows], link, self._weights(rows))
            return problem.solve(features.new_full((1,), penalty), _TERM_PENALTY, None, TOLERANCE)

        scores = features.new_full((len(y),), torch.nan)
        for train, test in self._folds():
            centred = features[test] - mean_row(features[train], self._weights(train))
            scores[test] = centred @ fitted(train).beta[:, 0]
        return _readout(fitted(slice(None))), scores.cpu().numpy()

    @_with_cpu_fallback
    @torch.inference_mode()
    def reveal(self, basis: Floats) -> tuple[Readout, Floats]:
        """The best prediction of each column of `basis` (n, p) from the features, and its
        degrees of freedom per subject (p,)."""
        features, terms = self._tensor(self.features), self._tensor(basis)
        whole = Axes.of_centred(features, self._weights())
        grid = torch.logspace(2, -9, _PENALTIES, dtype=torch.float64, device=self.device)
        position = torch.arange(len(whole.eigenvalues), device=self.device)
        # (candidates, axes). An axis beyond a candidate's rank has an infinite penalty.
        penalties = torch.cat(
            [
                torch.where(position < rank, whole.eigenvalues.sum() * grid[:, None], torch.inf)
                for rank in _ranks(whole.eigenvalues)
            ]
        )
        losses = terms.new_zeros(len(penalties), terms.shape[1])
        for train, test in self._folds():
            own, counted = self._weights(train), self._weights(test)
            axes = Axes.of_centred(features[train], own)
            shared = slice(min(len(axes.eigenvalues), len(position)))
            products = axes.products(terms[train])[shared]
            centred = features[test] - mean_row(features[train], own)
            scores = product(centred, axes.rotation[:, shared])
            wanted = terms[test] - mean_row(terms[train], own)
            for loss, penalty in zip(losses, penalties[:, shared], strict=True):
                predicted = scores @ (products / (axes.eigenvalues[shared] + penalty)[:, None])
                loss += weigh((wanted - predicted).square(), counted).sum(dim=0)
        best = self._best(torch.unflatten(losses, 0, (-1, _PENALTIES)))
        shrunk = whole.eigenvalues[:, None] + penalties[best].T
        weights = whole.rotation @ (whole.products(terms) / shrunk)
        freedom = (whole.eigenvalues[:, None] / shrunk).sum(dim=0).cpu().numpy() / self.units
        means = mean_row(features, whole.row_weights), mean_row(terms, whole.row_weights)
        return _through(*means, weights), freedom

    @_with_cpu_fallback
    def absorb(self, basis: Floats, weights: Floats) -> Readout:
        """All of `basis` that the features can account for, by weighted least squares.

        What is left must be unrelated to the features, which shrinkage would spoil. So there is a
        penalty only when the features would use up more than a third of the degrees of freedom.
        """
        features, terms = self._tensor(self.features), self._tensor(basis)
        share = weigh(self._tensor(weights + 1e-12), self._weights())
        share /= share.sum()
        axes = Axes.of_centred(features, share)
        spectrum = axes.eigenvalues[:, None]
        penalties = spectrum.sum() * torch.logspace(2, -12, 100, device=self.device).double()
        freedom = (spectrum / (spectrum + penalties)).sum(dim=0)
        allowed = _FREEDOM_OF_AN_INSTRUMENT * self.units
        penalty = penalties[freedom <= allowed][-1]
        slopes = axes.rotation @ (axes.products(terms) / (spectrum + penalty))
        return _through(share @ features, share @ terms, slopes)

    def _best(self, losses: Tensor) -> Tensor:
        """From losses (ranks, penalties, m), the flat positions (m,) of the best candidates."""
        steps = torch.arange(len(losses), device=self.device)[:, None, None]
        handicap = 1 + steps * _ROWS_PER_RANK / min(self.units, _ENOUGH_VALIDATION_ROWS)
        return (losses * handicap).flatten(0, 1).argmin(dim=0)

    def _folds(self, strata: Ints | None = None) -> Iterator[tuple[Tensor, Tensor]]:
        """Training and validation positions. With many rows, fewer folds are enough.

        With masks, the host would wait for a GPU to count them at each use.
        """
        fold = assign_folds(self.unit, _FOLDS, self.context.seed, strata)
        counted = np.ones(len(fold))
        if strata is not None:
            counted = 2.0 * (strata != np.bincount(strata).argmax())
        enough = _ENOUGH_VALIDATION_ROWS * design_effect(self.row_weights)
        for number in range(fold.max() + 1 if fold.any() else 0):
            if counted[fold < number].sum() < enough:
                train, test = (
                    torch.as_tensor(np.flatnonzero(rows), device=self.device)
                    for rows in (fold != number, fold == number)
                )
                yield train, test

    def _weights(self, rows: Tensor | slice = slice(None)) -> Tensor | None:
        return None if self.row_weights is None else self._tensor(self.row_weights)[rows]

    def _tensor(self, values: Floats) -> Tensor:
        return torch.tensor(values, dtype=torch.float64, device=self.device)


def _strata(y: Floats, link: Link) -> Ints | None:
    if link in ("identity", "log"):
        return None
    codes = y.argmax(axis=1) if link == "softmax" else y.reshape(len(y), -1).sum(axis=1)
    return np.asarray(codes, dtype=int)


def _readout(path: Path) -> Readout:
    """Of a path with one penalty."""
    return Readout(path.beta.flatten(1).cpu().numpy(), path.intercept.flatten().cpu().numpy())


def _ranks(spectrum: Tensor) -> list[int]:
    return [*(rank for rank in _RANKS if 2 * rank <= len(spectrum)), len(spectrum)]


def _through(features: Tensor, values: Tensor, weights: Tensor) -> Readout:
    """The readout with these `weights` that takes `features` (q,) to `values` (m,)."""
    return Readout(weights.cpu().numpy(), (values - features @ weights).cpu().numpy())
