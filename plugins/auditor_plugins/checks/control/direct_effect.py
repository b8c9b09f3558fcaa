"""The confounders' direct effect f_Z, freed of the method's shrinkage, and the bias that it causes.

The penalty on f_X leaks mediated signal into the method's own f_Z. So f_Z = b(z)θ is estimated
again from held-out rows, by solving Σ r (y − g⁻¹(intercept + f_X + b(z)θ)) = 0 in one Newton step.
r is the part of b(z) that is unrelated to the features, so an error in f_X cancels. With many
features for the rows it cannot cancel fully, and tests and intervals allow for what may be left.
The sum is weighted by the rows' sampling weights.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd
from scipy import linalg, stats

from auditor.api import Estimate, Floats
from auditor.api.stats import (
    Z_95,
    covariance,
    design_effect,
    is_category,
    percentiles,
    principal_axes,
    whitening,
)
from auditor_plugins.checks.control.held_out import HeldOut


@dataclass(frozen=True)
class DirectEffect:
    """`theta` (p,) and its `covariance`, on the link scale.

    Each row of the three arrays has been multiplied by the root of its weight.
    """

    sample: HeldOut
    instrument: Floats
    weighted_basis: Floats
    working: Floats
    """w f_Z + y − μ, with w = dμ/dη: what `weighted_basis` @ θ should predict."""
    theta: Floats
    covariance: Floats

    @classmethod
    def estimate(cls, sample: HeldOut) -> Self:
        slope, weights = sample.slope, sample.weights
        root = np.sqrt(weights)
        instrument, basis = (
            root[:, None] * (matrix - np.average(matrix, axis=0, weights=weights * slope))
            for matrix in (sample.instrument, sample.basis)
        )
        weighted = slope[:, None] * basis
        working = slope * sample.confounder_effect + sample.y - sample.prediction
        working = root * (working - slope * (weights @ working) / (weights @ slope))
        inverse = _inverse(instrument.T @ weighted, sample)
        theta = inverse @ (instrument.T @ working)
        spread = _score_covariance(sample, instrument, working - weighted @ theta)
        return cls(sample, instrument, weighted, working, theta, inverse @ spread @ inverse.T)

    def p_value(self, name: str) -> float:
        """A score test of f_Z = 0 for one confounder, given the features and the others."""
        own, others = self.sample.columns[name], self.sample.others(name)
        rest, theirs = self.instrument[:, others], self.weighted_basis[:, others]
        inverse = _inverse(rest.T @ theirs, self.sample)
        residual = self.working - theirs @ (inverse @ (rest.T @ self.working))
        instrument = self.instrument[:, own]
        instrument = instrument - rest @ (inverse.T @ (theirs.T @ instrument))
        directions = [instrument]
        values = self.sample.rows.z[name]
        if not is_category(values) and instrument.shape[1] > 1:
            # Most effects rise or fall throughout, and one degree of freedom sees that best.
            ranks = percentiles(values.to_numpy(), self.sample.rows.weight) - 0.5
            ranks *= self.sample.weights
            directions.append(instrument @ (self.sample.basis[:, own].T @ ranks)[:, None])
        smallest = min(self._score_test(name, columns, residual) for columns in directions)
        return min(1.0, len(directions) * smallest)

    def size(self, name: str) -> Estimate:
        """The standard deviation of one confounder's f_Z over the rows."""
        width = self.theta[self.sample.columns[name]].size
        return self._norm(name, np.eye(width), self.p_value(name))

    def bias(self, name: str) -> Estimate:
        """The size of E[f_Z | features], which an uncontrolled model adds to f_X.

        It is in standard deviations of the target. Its p-value is the larger of two, since the
        confounder must both affect the target and be revealed by the features.
        """
        own, rows = self.sample.columns[name], self.sample.rows
        basis, hidden = self.sample.basis[:, own], self.sample.hidden[:, own]
        whole, left = (each.T * self.sample.weights @ each for each in (basis, hidden))
        values, vectors = np.linalg.eigh((whole - left) / len(rows))
        gains = (basis @ self.theta[own]) ** 2 - (hidden @ self.theta[own]) ** 2
        size = self.size(name)
        # Features that reveal nothing give no spread, yet could hide an R² of a few parts in n.
        unseen = 2 * size.high**2 * design_effect(rows.weight) / len(rows)
        gain = Estimate.mean(gains, rows.unit, rows.weight, unseen).tested("above")
        scale = self.sample.size
        root = scale * vectors * np.sqrt(values.clip(0))
        return self._norm(
            name, root, max(size.p_value, gain.p_value), scale**2 * gain.standard_error
        )

    def at(self, name: str, values: pd.Series) -> tuple[Floats, Floats]:
        """f_Z at these values of one confounder, and the half-width of its 95% interval."""
        basis = self.sample.basis_at(name, values)
        variance = ((basis @ self.covariance) * basis).sum(axis=1)
        return basis @ self.theta, self._half_width(name) * np.sqrt(variance.clip(0))

    def _possible_drift(self, name: str) -> float:
        """How many standard errors from 0 mediation alone could move the estimate."""
        return self.sample.unlearned[name] * math.sqrt(self.sample.units)

    def _half_width(self, name: str) -> float:
        """The half-width of a 95% interval, in standard errors."""
        return math.sqrt(stats.ncx2.ppf(0.95, 1, self._possible_drift(name) ** 2))

    def _score_test(self, name: str, instrument: Floats, residual: Floats) -> float:
        white = instrument @ whitening(instrument)
        if not white.size:
            return 1.0
        score = white.T @ residual
        spread = _score_covariance(self.sample, white, residual)
        statistic = score @ np.linalg.pinv(spread) @ score
        return float(stats.ncx2.sf(statistic, len(score), self._possible_drift(name) ** 2))

    def _norm(self, name: str, root: Floats, p_value: float, root_error: float = 0.0) -> Estimate:
        """|rootᵀθ|, less what noise adds to it. `root_error` is the standard error of its square
        that comes from `root`."""
        own = self.sample.columns[name]
        vector, noise = root.T @ self.theta[own], root.T @ self.covariance[own, own] @ root
        variances, axes = np.linalg.eigh(noise)
        vector, variances = axes.T @ vector, variances.clip(0)
        raw = float(vector @ vector)
        above = (math.sqrt(raw) + self._half_width(name) * math.sqrt(variances[-1])) ** 2 - raw
        high = math.sqrt(raw + math.hypot(above, Z_95 * root_error))

        def lower_bound(kept: int) -> tuple[float, float]:
            squares = vector[:kept] ** 2
            square = max(0.0, float(squares.sum() - variances[:kept].sum()))
            along = math.sqrt(squares @ variances[:kept] / squares.sum()) if squares.any() else 0.0
            below = square - max(0.0, math.sqrt(square) - self._half_width(name) * along) ** 2
            return math.sqrt(max(0.0, square - math.hypot(below, Z_95 * root_error))), square

        # A spline's two ends may be all but unknown. What is left without them is still a bound.
        bounds = [lower_bound(kept) for kept in range(len(vector), 0, -1)[:3]]
        low = max(bounds)[0]
        square = bounds[0][1] if bounds[0][0] > 0 or low == 0 else max(bounds)[1]
        # The best of several directions looks significant too often, so the test decides that.
        low = min(low, math.sqrt(square)) if p_value < 0.05 else 0.0
        return Estimate(math.sqrt(square), low, high, p_value, len(self.working))


def _inverse(information: Floats, sample: HeldOut) -> Floats:
    """A direction with next to no information is left out. Its concurvity is then near 1."""
    return np.asarray(linalg.pinv(information, atol=1e-6 * sample.weights @ sample.slope))


def _score_covariance(sample: HeldOut, instrument: Floats, residual: Floats) -> Floats:
    """Of instrumentᵀ residual: in each direction, the larger of two estimates.

    The one from subjects' totals allows for repeated rows and unequal variances. The model's own
    is needed where few rows carry a direction, as with a rare level or a rare class.
    """
    slope, weights = sample.slope, sample.weights
    dispersion = float(residual @ residual / (weights @ slope))
    if sample.rows.task.link == "logit":
        dispersion = max(1.0, dispersion)
    dispersion *= design_effect(weights, residual / np.sqrt(weights))
    weighted = instrument * np.sqrt(dispersion * slope)[:, None]
    values, vectors = principal_axes(weighted, relative=1e-12)
    root = vectors * np.sqrt(values)
    scores = residual[:, None] * instrument @ (root / values)
    ratios, axes = np.linalg.eigh(covariance(scores, sample.rows.unit))
    return np.asarray((root @ axes * ratios.clip(1)) @ (root @ axes).T)
