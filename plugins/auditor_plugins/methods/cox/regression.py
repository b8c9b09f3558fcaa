"""Cox regression on plain arrays, penalised only where the partial likelihood is not enough."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import design_effect, fit_ridge, principal_axes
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
        unbounded, ridge = np.empty((rank, 0)), penalty / problem.variances
        theta = problem.solve(ridge, unbounded)
        if not penalty and (unbounded := problem.flat_directions(theta)).size:
            spans = np.ptp(problem.x @ (problem.axes @ unbounded), axis=0)
            prior = unbounded * spans / _PRIOR_SD
            theta = problem.solve(ridge, prior)
            if np.abs(theta @ prior).max() > _FAR_IN_THE_PRIOR:
                unbounded = np.eye(rank)
        return cls(problem.axes @ theta, centre, penalty, problem, unbounded)

    def estimate(self, contrast: Floats, unit: Ints) -> Estimate:
        """Of `contrast` @ `coefficients`, with the sandwich error in which units are independent.

        A penalised one has no interval, since it is biased by design.
        """
        problem, value = self._problem, float(contrast @ self.coefficients)
        if self.penalty:
            return Estimate(value)
        along = contrast @ problem.axes
        if np.linalg.norm(problem.axes @ (along * problem.variances) - contrast) > _ALIASED:
            return Estimate.undefined("it repeats other inputs")
        runs_off = np.abs(along @ self._unbounded).max(initial=0) > _ALIASED * np.linalg.norm(along)
        if runs_off or np.abs(self._margin).max() > LARGEST_MARGIN / 2:
            return Estimate.undefined("it has no finite estimate")
        return Estimate.of(value, self._influence @ along, unit)

    @cached_property
    def _margin(self) -> Floats:
        return self._problem.x @ self.coefficients

    @cached_property
    def _influence(self) -> Floats:
        """(n, k): each row's part of the error along each axis."""
        sets, white = self._problem.sets, self._problem.x @ self._problem.axes
        inverse = np.linalg.pinv(sets.information(white, self._margin), hermitian=True)
        return np.asarray(sets.scores(white, self._margin) @ inverse)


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
