"""Cox regression on plain arrays, penalised only where the partial likelihood is not enough."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import count_distinct, covariance, design_effect, fit_ridge, principal_axes
from auditor.api.stats.hazards import LARGEST_MARGIN, RiskSets

EVENTS_PER_COEFFICIENT = 5
"""With fewer, an unpenalised fit is mostly noise (Vittinghoff and McCulloch, "Relaxing the rule of
ten events per variable in logistic and Cox regression")."""
# Along a direction of unit variance, one event gives an information of about 1. Far less is left
# only where the likelihood rises for ever, as for a level in which nobody has the event.
_LEAST_INFORMATION = 0.01
# The prior SD of the log hazard ratio between the two ends of such a direction.
_PRIOR_SD = 2.5
# So many prior SDs mean that an input gives the order of the times away. No coefficient then holds.
_FAR_IN_THE_PRIOR = 3.0
_ALIASED = 0.01


@dataclass(frozen=True)
class CoxRegression:
    """The margin of the rows `x` (n, p) is (x − `centre`) @ `coefficients`."""

    coefficients: Floats
    centre: Floats
    penalty: float
    """Of the ridge on every coefficient, given or chosen."""
    _problem: "_Problem"
    _unbounded: Floats
    """(k, m): the directions in which only the prior keeps the coefficients finite."""

    @classmethod
    def fit(
        cls, x: NDArray[np.float32], sets: RiskSets, rows_per_unit: float, penalty: float | None
    ) -> Self:
        """The weights of `sets` have a mean of 1. `rows_per_unit` is as for `fit_ridge`."""
        centre = np.average(x, axis=0, weights=sets.weights)
        problem = _Problem.of(x - centre, sets)
        rank = len(problem.variances)
        if penalty is None:
            penalty = _penalty_needed(x, sets, rank, rows_per_unit)
        ridge = penalty / problem.variances
        unbounded: Floats = np.empty((rank, 0))
        theta = problem.solve(ridge, unbounded)
        if not penalty and (unbounded := problem.flat_directions(theta)).size:
            spans = np.ptp(problem.x @ (problem.axes @ unbounded), axis=0)
            prior = unbounded * spans / _PRIOR_SD
            theta = problem.solve(ridge, prior)
            if np.abs(theta @ prior).max() > _FAR_IN_THE_PRIOR:
                unbounded = np.eye(rank)
        return cls(problem.axes @ theta, centre, penalty, problem, unbounded)

    def estimates(self, contrasts: Floats, unit: Ints) -> list[Estimate]:
        """Of each of `contrasts` (m, p) @ `coefficients`, with the sandwich error over units.

        A penalised one has no interval, since it is biased by design.
        """
        problem, values = self._problem, (contrasts @ self.coefficients).tolist()
        if self.penalty:
            return [Estimate(value) for value in values]
        along, white = contrasts @ problem.axes, problem.x @ problem.axes
        margin, units = problem.x @ self.coefficients, count_distinct(unit)
        # Only a contrast that lies among the axes is the same in every fit that is as good.
        beyond = np.linalg.norm(along * problem.variances @ problem.axes.T - contrasts, axis=1)
        unbounded = np.abs(along @ self._unbounded).max(axis=1, initial=0)
        runs_off = unbounded > _ALIASED * np.linalg.norm(along, axis=1)
        runs_off |= np.abs(margin).max() > LARGEST_MARGIN / 2
        pull = along @ np.linalg.pinv(problem.sets.information(white, margin), hermitian=True)
        variances = (pull @ covariance(problem.sets.scores(white, margin), unit) * pull).sum(axis=1)

        def estimate(at: int) -> Estimate:
            if beyond[at] > _ALIASED:
                return Estimate.undefined("it repeats other inputs")
            if runs_off[at]:
                return Estimate.undefined("it has no finite estimate")
            return Estimate.normal(values[at], math.sqrt(abs(variances[at])), len(unit), units)

        return [estimate(at) for at in range(len(values))]


def _penalty_needed(x: NDArray[np.float32], sets: RiskSets, rank: int, per_unit: float) -> float:
    """0 with events enough. Otherwise the one with most evidence in the matching Poisson model,
    whose offset is each row's cumulative hazard if no input mattered."""
    weights, exposure = sets.weights, sets.exposures()
    events = weights @ sets.event / design_effect(weights, sets.event - exposure)
    if events / per_unit >= EVENTS_PER_COEFFICIENT * rank:
        return 0.0
    offset = np.log(exposure.clip(1e-12))[:, None]
    y = sets.event.astype(float)
    return fit_ridge(
        x, y, 0, link="log", weights=weights, offset=offset, rows_per_unit=per_unit
    ).penalty


@dataclass(frozen=True)
class _Problem:
    """In coordinates θ, where the k columns of `x` @ `axes` are uncorrelated with variance 1.

    Columns that repeat others add no axis, so of equal fits this gives the least coefficients.
    """

    x: Floats
    axes: Floats
    variances: Floats
    """Of `x` along each axis, were that of length 1."""
    sets: RiskSets

    @classmethod
    def of(cls, centred: Floats, sets: RiskSets) -> Self:
        scaled = centred * np.sqrt(sets.weights / len(centred))[:, None]
        variances, axes = principal_axes(scaled, floor=1e-12)
        return cls(centred, axes / np.sqrt(variances), variances, sets)

    def solve(self, ridge: Floats, prior: Floats) -> Floats:
        """The θ that minimises the loss + ½ Σ `ridge` θ² + ½ |θ @ `prior`|², by L-BFGS."""
        from scipy.optimize import minimize

        observed = self.sets.weights * self.sets.event
        if not (len(ridge) and observed.any()):
            return np.zeros(len(ridge))
        # In these units a step of 1 is about one standard error.
        scale = (observed.sum() + ridge) ** -0.5

        def objective(scaled: Floats) -> tuple[float, Floats]:
            theta = scaled * scale
            margin = self.x @ (self.axes @ theta)
            loss, expected = self.sets.loss_and_expected(margin)
            slopes = (expected - observed) * (np.abs(margin) < LARGEST_MARGIN)
            pull = ridge * theta + prior @ (theta @ prior)
            return loss + float(theta @ pull) / 2, (slopes @ self.x @ self.axes + pull) * scale

        options = {"maxiter": 300, "gtol": 1e-7, "ftol": 1e-14}
        best = minimize(objective, 0 * scale, jac=True, method="L-BFGS-B", options=options)
        return np.asarray(best.x * scale)

    def flat_directions(self, theta: Floats) -> Floats:
        """(k, m), orthonormal: those along which the loss at `theta` has next to no curvature."""
        white = self.x @ self.axes
        curvatures, directions = np.linalg.eigh(self.sets.information(white, white @ theta))
        return np.asarray(directions[:, curvatures < _LEAST_INFORMATION])
