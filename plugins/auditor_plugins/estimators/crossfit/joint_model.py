"""A quick model of target and environment given a few features, learned on half of the rows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage
from scipy.optimize import minimize
from scipy.special import gammaln

from auditor.api import Floats, Ints, Mask, Sample, count_distinct
from auditor.api.stats import (
    effective_weights,
    log_probabilities,
    log_shares,
    log_softmax,
    margin_from_logs,
    weights_at,
)
from auditor.api.stats.links import softplus
from auditor_plugins.estimators.crossfit.basis_ridge import Basis, BasisRidge

_FEWEST_ROWS_FOR_SPREAD = 80
_STRENGTHS = np.logspace(0, 4, 13)
# This many errors get half of their shape from themselves, and half from a bell.
_UNITS_FOR_SHAPE = 100
_GRID = np.linspace(-10, 10, 801)
# Student's t with 30 degrees of freedom, so that one outlier has a bounded cost.
_BELL = (1 + _GRID**2 / 28) ** -15.5
_EXPERTS = 3
_UNITS_FOR_EXPERTS = 200


class JointModel:
    """Learns from the `train` rows of `sample`, whose codes have no gaps, and answers for all rows.

    Every answer is a natural logarithm, of shape (rows, environments).
    """

    def __init__(self, sample: Sample, basis: Basis, train: Mask) -> None:
        self.sample, self.train = sample, train
        environment, unit = sample.environment, sample.unit[train]
        self._members = [train & (environment == code) for code in range(environment.max() + 1)]
        self._score = basis.columns[min(1, len(basis.block) - 1)]
        self._weights = weights_at(sample.weight, train)
        self._rows_per_unit = len(unit) / count_distinct(unit)
        self._ridge = BasisRidge(basis, train, self._weights, self._rows_per_unit)

    def prior(self) -> Floats:
        """log p(e)"""
        environment = self.sample.environment[self.train]
        shares = log_shares(environment, len(self._members), self._weights)
        return np.broadcast_to(shares, (len(self.train), len(shares)))

    def environment_given_features(self) -> Floats:
        """log p(e|φ)"""
        count = len(self._members)
        if count == 1:
            return self.prior()
        return log_probabilities(self._pooled(self.sample.environment, count))

    def target_given_environment(self) -> Floats:
        """log p(y|e), at each row's own y."""
        y = self.sample.y
        if self.sample.discrete:
            return self.class_given(self.sample.environment)[:, y].T
        overall = np.average(y[self.train], weights=self._weights)
        means = [self._shrunk_mean(y, own, overall, 1) for own in self._members]
        return self._error_density(y[:, None] - means, np.ones((len(y), 1)), None)

    def class_given(self, codes: Ints) -> Floats:
        """log p(y|code) as (codes, classes), pulled towards p(y) as far as the evidence favours."""
        y = self.sample.y
        classes = y.max() + 1
        cells, size = (codes * classes + y)[self.train], (codes.max() + 1) * classes
        totals = np.bincount(cells, self._counted(self.train), size)
        counts = totals.reshape(-1, classes) / self._rows_per_unit
        overall = np.exp(log_shares(y[self.train], classes, self._weights))
        priors = _STRENGTHS[:, None, None] * overall
        # The Dirichlet-multinomial likelihood of each strength.
        evidence = (gammaln(counts + priors) - gammaln(priors)).sum(axis=2)
        evidence -= gammaln((counts + priors).sum(axis=2)) - gammaln(_STRENGTHS)[:, None]
        return log_softmax(np.log(counts + priors[evidence.sum(axis=1).argmax()]))

    def target_given_both(self) -> Floats:
        """log p(y|φ,e), at each row's own y. Each environment learns only what it adds."""
        y, rows = self.sample.y, np.arange(len(self.train))
        classes = int(y.max()) + 1 if self.sample.discrete else 0
        if classes == 1:
            return np.zeros_like(self.prior())
        margins = self._by_environment(y, classes)
        if classes == 2:
            # A row's own class has the log-odds ±margin.
            return -softplus(margins[:, :, 0] * (1 - 2 * y)).T
        if classes:
            return np.column_stack([log_probabilities(margin)[rows, y] for margin in margins])
        errors = y[:, None] - margins[:, :, 0].T
        spread = np.ones((len(y), 1))
        if self.train.sum() >= _FEWEST_ROWS_FOR_SPREAD:
            distance = np.abs(errors[rows, self.sample.environment])
            distance /= max(np.average(distance[self.train], weights=self._weights), 1e-9)
            spread = self._by_environment(distance, 0)[:, :, 0].T.clip(0.2)
        return self._error_density(errors, spread, self._score)

    def _counted(self, rows: Mask) -> Floats:
        """The weights of these rows, which sum to their effective number."""
        return effective_weights(weights_at(self.sample.weight, rows), int(rows.sum()))

    def _shrunk_mean(self, values: Floats, rows: Mask, prior: float, strength: float) -> float:
        """Over these `rows`, and `strength` more that have the `prior` value."""
        counted = self._counted(rows)
        return float((counted @ values[rows] + strength * prior) / (counted.sum() + strength))

    def _by_environment(self, y: NDArray[Any], classes: int) -> Floats:
        """(environments, rows, margin width)"""
        pooled = self._pooled(y, classes)
        if len(self._members) == 1:
            return pooled[None]
        return self._ridge.margins(y, classes, pooled, self.sample.environment)

    def _pooled(self, y: NDArray[Any], classes: int) -> Floats:
        """(rows, margin width)"""
        if classes:
            level = margin_from_logs(log_shares(y[self.train], classes, self._weights)[None])
        else:
            level = np.average(y[self.train, None], axis=0, weights=self._weights)
        return np.asarray(self._ridge.margins(y, classes, level.reshape(1, -1))[0])

    def _error_density(self, errors: Floats, spread: Floats, score: Floats | None) -> Floats:
        """With a scale and a shape for each environment, from its training rows."""
        scaled = errors / spread
        own_error = scaled[np.arange(len(scaled)), self.sample.environment]
        pooled = max(float(np.average(own_error[self.train] ** 2, weights=self._weights)), 1e-8)
        logs = []
        for code, own in enumerate(self._members):
            column, counted = scaled[:, code], self._counted(own) / self._rows_per_unit
            scale = np.sqrt(self._shrunk_mean(column**2, own, pooled, 5))
            mean = self.sample.y - errors[:, code]
            inputs = None if score is None else np.column_stack([score, mean])
            logs.append(_log_density(column / scale, own, counted, inputs) - np.log(scale))
        return np.asarray(np.column_stack(logs) - np.log(spread))


def _log_density(errors: Floats, learn: Mask, counted: Floats, inputs: Floats | None) -> Floats:
    """Of a regression's errors, which need not be bell-shaped or alike for all inputs.

    It is given at every error, and learned from the `learn` rows, each `counted` as so many
    independent units. Errors have about unit variance. `inputs` (rows, a few) may change the shape.
    """
    units = round(float(counted.sum()), 6)
    plain = np.interp(errors, _GRID, np.log(_kernel_estimate(errors[learn], counted)))
    if inputs is None or units < _UNITS_FOR_EXPERTS:
        return plain
    scaled = (inputs - inputs[learn].mean(axis=0)) / inputs[learn].std(axis=0).clip(1e-9)
    design = np.column_stack([np.ones(len(errors)), scaled.clip(-4, 4)])
    weights = _fit_experts(errors[learn], design[learn], counted / counted.mean())
    experts = np.logaddexp.reduce(_experts(weights, errors, design)[0], axis=0)
    mixed = np.logaddexp(np.log(0.98) + experts, np.log(0.02) + plain)
    # Akaike's rule: they must gain a nat for each parameter.
    return mixed if counted @ (mixed - plain)[learn] > weights.size else plain


def _kernel_estimate(errors: Floats, counted: Floats) -> Floats:
    """On `_GRID`."""
    step = _GRID[1] - _GRID[0]
    width = 0.9 * max(counted.sum(), 2) ** -0.2
    # Drawn in, so that smoothing leaves the variance as it was.
    cells = np.rint((errors * np.sqrt(1 - width**2) - _GRID[0]) / step).clip(0, len(_GRID) - 1)
    counts = np.bincount(cells.astype(int), counted, len(_GRID)).astype(float)
    mass = ndimage.gaussian_filter1d(counts, width / step) + _UNITS_FOR_SHAPE * _BELL / _BELL.sum()
    return np.asarray(mass / mass.sum() / step)


def _experts(weights: Floats, errors: Floats, design: Floats) -> tuple[Floats, Floats]:
    """A mixture of normals whose shares, means and log spreads are linear in `design`.

    Returns log(share × density) as (experts, rows), and what its gradient needs: the shares, the
    standardised distances and the spreads, stacked.
    """
    gate, mean, log_spread = weights @ design.T
    log_share = gate - np.logaddexp.reduce(gate, axis=0)
    log_spread = log_spread.clip(-6, 6)
    spread = np.exp(log_spread)
    z = (errors - mean) / spread
    logs = log_share - log_spread - (z**2 + np.log(2 * np.pi)) / 2
    return logs, np.stack([np.exp(log_share), z, spread])


def _fit_experts(errors: Floats, design: Floats, counted: Floats) -> Floats:
    """(3, experts, columns), with a standard normal prior on each weight.

    `counted` are the rows' sampling weights, with a mean of 1.
    """
    start = np.zeros((3, _EXPERTS, design.shape[1]))
    start[1, :, 0] = np.quantile(errors, (np.arange(_EXPERTS) + 0.5) / _EXPERTS)
    start[2, :, 0] = -0.5

    def objective(flat: Floats) -> tuple[float, Floats]:
        weights = flat.reshape(start.shape)
        logs, (share, z, spread) = _experts(weights, errors, design)
        total = np.logaddexp.reduce(logs, axis=0)
        own = np.exp(logs - total)
        slopes = np.stack([own - share, own * z / spread, own * (z**2 - 1)]) * counted @ design
        return (flat @ flat / 2 - (counted * total).sum()) / len(z.T), (
            flat - slopes.ravel()
        ) / len(z.T)

    options = {"maxiter": 60, "ftol": 3e-5}
    best = minimize(objective, start.ravel(), jac=True, method="L-BFGS-B", options=options)
    return np.asarray(best.x.reshape(start.shape))
