"""Weighted least squares on a few columns, with errors that allow for units."""

import math
from dataclasses import replace

import numpy as np

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import (
    Z_95,
    covariance,
    design_effect,
    effective_units,
    magnitude,
    relative_weights,
)

_MOST_LEVERAGE = 0.8


class Regression:
    """Of any values on one design, which is these blocks of columns side by side.

    A row counts by its sampling weight times its `precision`, which is 1 / its relative variance.
    """

    def __init__(
        self,
        blocks: list[Floats],
        unit: Ints,
        weights: Floats | None = None,
        precision: Floats | float = 1.0,
    ) -> None:
        self._design, self._unit, self._precision = np.column_stack(blocks), unit, precision
        self._weights = relative_weights(weights, len(unit))
        self.units = effective_units(unit, weights)
        weighted = self._design * (self._weights * precision)[:, None]
        self._inverse = np.linalg.pinv(weighted.T @ self._design, rcond=1e-10, hermitian=True)
        self._pull = weighted @ self._inverse
        self._leverage = (self._pull * self._design).sum(axis=1)

    def coefficients(self, values: Floats) -> Floats:
        return np.asarray(self._pull.T @ values)

    def residuals(self, values: Floats) -> Floats:
        return np.asarray(values - self._design @ self.coefficients(values))

    def slope(self, values: Floats, column: int = 0) -> Estimate:
        """One coefficient. Those of different values, or of other designs, can be combined."""
        pull = self._pull[:, column]
        return Estimate.of(float(pull @ values), pull * self._errors(values), self._unit)

    def usual_error(self, values: Floats, column: int = 0) -> float:
        """The standard error if rows varied as their precision says. With a rare class, the rows'
        own errors can look too small."""
        return math.sqrt(self._variance(values) * max(0.0, self._inverse[column, column]))

    def spread(self, values: Floats, width: int) -> Estimate:
        """The standard deviation of what the first `width` columns, which are white, add."""
        pull, units = self._pull[:, :width], self.units
        observed = covariance(pull * self._errors(values)[:, None], self._unit)
        implied = self._variance(values) * float(np.diag(self._inverse)[:width].mean())
        found = magnitude(pull.T @ values, observed, implied, units, len(values))
        if found.undefined_because:
            return replace(found, high=math.inf, p_value=1.0)
        # The columns are white only in this sample, so their own spread errs too.
        reach = Z_95 * found.value / math.sqrt(2 * units)
        below, above = (math.hypot(end - found.value, reach) for end in (found.low, found.high))
        return replace(found, low=max(0.0, found.value - below), high=found.value + above)

    def _errors(self, values: Floats) -> Floats:
        """Each row's residual, had it been left out of the fit."""
        return np.asarray(self.residuals(values) / (1 - self._leverage.clip(max=_MOST_LEVERAGE)))

    def _variance(self, values: Floats) -> float:
        """Of a row of precision 1, times the design effect of the sampling weights."""
        errors = self.residuals(values) * np.sqrt(self._precision)
        freedom = max(1.0, len(values) - self._weights @ self._leverage)
        return float(self._weights @ errors**2 / freedom) * design_effect(self._weights, errors)
