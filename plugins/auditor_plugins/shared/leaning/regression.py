"""Weighted least squares on a few columns, with errors that allow for units."""

import math
from dataclasses import replace
from functools import cached_property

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
        after: "Regression | None" = None,
    ) -> None:
        self.unit, self.precision, self._sampling, self._after = unit, precision, weights, after
        self.weights: Floats = after.weights if after else relative_weights(weights, len(unit))
        self.units: float = after.units if after else effective_units(unit, weights)
        self._root: Floats = after._root if after else np.sqrt(self.weights * precision)
        self._columns = np.empty((sum(each.size for each in blocks) // len(unit), len(unit)))
        np.concatenate([each.T.reshape(-1, len(unit)) for each in blocks], out=self._columns)
        self._columns *= self._root
        squares, self._axes = np.linalg.eigh(self._columns @ self._columns.T)
        least = 1e-10 * max(squares[-1], self._root @ self._root)
        self._squares, kept = squares.clip(least), squares > least
        self.inverse = self._axes * (kept / self._squares) @ self._axes.T

    def beside(self, *blocks: Floats) -> "Regression":
        """On these columns too, at the cost of those alone (Frisch, Waugh and Lovell).

        They, and the values that it is given, must be `residuals` of this regression.
        """
        return Regression(list(blocks), self.unit, self._sampling, self.precision, self)

    def coefficients(self, values: Floats) -> Floats:
        """Of `values`, which are (rows,) or (rows, k)."""
        return np.asarray(self.inverse @ (self._columns @ (values.T * self._root).T))

    def residuals(self, values: Floats) -> Floats:
        return np.asarray(values - (self.coefficients(values).T @ self._columns / self._root).T)

    def fit(self, values: Floats) -> "Fitted":
        return Fitted(self, values)

    def pull(self, columns: int | slice) -> Floats:
        """(columns, rows): how far each row's value moves each of these coefficients."""
        pull = self.inverse[columns] @ self._columns
        pull *= self._root
        return np.asarray(pull)

    @cached_property
    def leverage(self) -> Floats:
        own = np.einsum("ji,ji->i", self.inverse @ self._columns, self._columns)
        return np.asarray(own + self._after.leverage if self._after else own)

    def squares_added(self, coefficients: Floats, columns: slice) -> float:
        """How far the weighted sum of squared residuals would rise without these `columns`."""
        # What other columns repeat has an all but infinite variance here, and so adds nothing.
        axes, own = self._axes[columns], coefficients[columns]
        return float(own @ np.linalg.solve(axes / self._squares @ axes.T, own))


class Fitted:
    """One set of values in a regression."""

    def __init__(self, regression: Regression, values: Floats) -> None:
        self.regression = regression
        self.coefficients = regression.coefficients(values)
        self.residuals = regression.residuals(values)

    def slope(self, column: int = 0) -> Estimate:
        """One coefficient. Those of different values, or of other designs, can be combined."""
        influence = self.regression.pull(column) * self._errors
        return Estimate.of(float(self.coefficients[column]), influence, self.regression.unit)

    def usual_error(self, column: int = 0) -> float:
        """The standard error if rows varied as their precision says. With a rare class, the rows'
        own errors can look too small."""
        return math.sqrt(self._variance * max(0.0, self.regression.inverse[column, column]))

    def spread(self, columns: slice) -> Estimate:
        """The standard deviation of what these columns, which are white, add."""
        on = self.regression
        observed = covariance((on.pull(columns) * self._errors).T, on.unit)
        implied = self._variance * float(np.diag(on.inverse)[columns].mean())
        found = magnitude(self.coefficients[columns], observed, implied, on.units, len(on.unit))
        if found.undefined_because:
            return replace(found, high=math.inf, p_value=1.0)
        # The columns are white only in this sample, so their own spread errs too.
        reach = Z_95 * found.value / math.sqrt(2 * on.units)
        below, above = (math.hypot(end - found.value, reach) for end in (found.low, found.high))
        return replace(found, low=max(0.0, found.value - below), high=found.value + above)

    @cached_property
    def _errors(self) -> Floats:
        """Each row's residual, had it been left out of the fit."""
        return np.asarray(self.residuals / (1 - self.regression.leverage.clip(max=_MOST_LEVERAGE)))

    @cached_property
    def _variance(self) -> float:
        """Of a row of precision 1, times the design effect of the sampling weights."""
        on = self.regression
        errors = self.residuals * np.sqrt(on.precision)
        freedom = max(1.0, len(errors) - float(on.weights @ on.leverage))
        return float(on.weights @ errors**2 / freedom) * design_effect(on.weights, errors)
