"""How far outcomes lie from predictions, as a smooth curve from the lowest prediction to the top.

The curve has three orthonormal terms in the prediction's rank: a level, a tilt and a bend. So the
length of its coefficients is the root mean square of the calibration error that they describe,
with none of the noise that binning adds. Finer departures are missed, so it is a lower bound.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, Ints, count_distinct
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import (
    covariance,
    curves,
    distinct_codes,
    magnitude,
    outcome_variance,
    outcome_weights,
    percentiles,
    percentiles_within,
    principal_axes,
)

_TERMS = 3
_MOST_STEPS = 2.0**52


@dataclass(frozen=True)
class ErrorCurve:
    coefficients: Floats
    """(terms × classes,), scaled so that their squared length is the mean over classes."""
    covariance: Floats
    implied: float
    """The variance that each coefficient would have if all rows were alike and independent."""
    rows: int
    units: int

    @classmethod
    def of(cls, scored: PredictedRows, classes: Ints) -> Self:
        """`classes` are those to look at, for a multiclass target."""
        y, prediction = _columns(scored, classes)
        weights, unit, folded = _weights(scored), scored.rows.unit, bool(np.ptp(scored.fold))
        residuals, size = y - prediction, float(weights.sum())
        # A fold's outcomes are high when those that trained its model were low. Ranking within
        # folds keeps that from looking like a tilt.
        ranks = (percentiles_within(each, scored.fold, weights) for each in prediction)
        bases = [_in_order(_terms(each), weights) for each in ranks]
        seen = (residuals - (residuals @ weights / size)[:, None]) ** 2 @ weights**2 / size
        variance = max(seen.mean(), _promised(scored, y, prediction, weights))
        return cls._fit(bases, residuals, weights, size, unit, variance, scored.units, folded)

    @classmethod
    def between(cls, one: PredictedRows, other: PredictedRows, classes: Ints, step: float) -> Self:
        """The difference between two sides' errors at the same prediction, where both have rows.

        Predictions within about `step` of each other count as the same. Otherwise two fits of one
        nearly constant model would have no prediction in common.
        """
        sides = [(*_columns(each, classes), _weights(each)) for each in (one, other)]
        y, prediction, weights = (np.hstack(parts) for parts in zip(*sides, strict=True))
        inside, units = np.arange(len(weights)) < len(one.rows), min(one.units, other.units)
        bases, errors, sizes = [], y - prediction, []
        for error, column in zip(errors, prediction, strict=True):
            # A cell is one side's rows with the same prediction. Only their errors differ.
            steps = steps_from_median(column, step)
            values, value = distinct_codes(steps - steps.min())
            cell, count = 2 * value + inside, 2 * len(values)
            mass = np.bincount(cell, weights, count).astype(float)
            total, rows = (
                np.bincount(cell, weights * error, count),
                np.bincount(value).astype(float),
            )
            by_value = mass[::2] + mass[1::2]
            line = (values + steps.min()) / (steps.std() or 1)
            known = np.vstack([curves(line, spline_size(units), rows).T, line])
            squares, axes = principal_axes((known * np.sqrt(by_value)).T)
            common = ((axes / np.sqrt(squares)).T @ known).repeat(2, axis=1)
            terms = _terms(percentiles(line, by_value)).repeat(2, axis=1)
            terms[:, ::2] = 0
            # What is left of the side and of the error, once the prediction is known.
            terms -= terms * mass @ common.T @ common
            error -= (common @ total @ common)[cell]
            bases.append(_in_order(terms, mass).take(cell, axis=1))
            sizes.append(float(terms[0] ** 2 @ mass))
        size, share = max(min(sizes), 1e-9), float(weights @ inside / weights.sum())
        shared = round(units * size / (weights.sum() * share * (1 - share)))
        promised = _promised(other, *sides[1]) if share > 0.5 else _promised(one, *sides[0])
        variance = max((errors**2 @ weights**2).mean() / weights.sum(), promised)
        unit = np.concatenate([one.rows.unit, other.rows.unit])
        folded = bool(np.ptp(one.fold) or np.ptp(other.fold))
        return cls._fit(bases, errors, weights, size, unit, variance, shared, folded)

    @classmethod
    def _fit(
        cls,
        bases: list[Floats],
        errors: Floats,
        weights: Floats,
        size: float,
        unit: Ints,
        variance: float,
        units: int,
        folded: bool,
    ) -> Self:
        """Each class has a basis (terms, rows) that is orthonormal under the `weights`, and a row
        of `errors`. They are worth `size` rows."""
        coefficients, influences = [], np.empty((len(bases), _TERMS, len(unit)))
        for basis, error, influence in zip(bases, errors, influences, strict=True):
            coefficients.append(basis @ (weights * error))
            np.multiply(basis, weights * (error - coefficients[-1] @ basis), out=influence)
        # `covariance` allows for one fitted term among all units. There are more, among fewer.
        correction = (1 - 1 / count_distinct(unit)) * units / max(1, units - _TERMS)
        observed = covariance(influences.reshape(-1, len(unit)).T, unit) * correction
        if folded:
            # In cross-validation each pair of rows meets twice, once with either as the training
            # row. That can double the variance of every term but the level.
            factor = np.tile([1.0, 2**0.5, 2**0.5], len(bases))
            observed *= np.outer(factor, factor)
        size *= len(bases)
        vector = np.concatenate(coefficients) / size**0.5
        return cls(vector, observed / size, float(variance) / size, len(unit), units)

    def length(self) -> Estimate:
        return magnitude(self.coefficients, self.covariance, self.implied, self.units, self.rows)

    def level(self, number: int) -> Estimate:
        """The first term alone, for the class with this number, and a test that it is zero."""
        at = _TERMS * number
        error = float(np.fmax(self.covariance[at, at], self.implied)) ** 0.5
        level = Estimate.normal(float(self.coefficients[at]), error, self.rows, self.units)
        return level.tested("either")


def average(parts: list[ErrorCurve]) -> ErrorCurve:
    """Of independent curves, each weighted by its precision."""
    precisions = np.array([1 / max(each.implied, 1e-300) for each in parts])
    shares = precisions / precisions.sum()
    return ErrorCurve(
        shares @ np.array([each.coefficients for each in parts]),
        np.tensordot(shares**2, [each.covariance for each in parts], axes=1),
        float(shares**2 @ [each.implied for each in parts]),
        sum(each.rows for each in parts),
        sum(each.units for each in parts),
    )


def steps_from_median(values: Floats, step: float) -> Ints:
    """How many whole steps each value lies above the median."""
    # Sorting takes a third of the time of `np.median`.
    middle = np.sort(values)[[(len(values) - 1) // 2, len(values) // 2]].mean()
    return np.asarray(np.round((values - middle) / step).clip(-_MOST_STEPS, _MOST_STEPS), dtype=int)


def spline_size(units: int) -> int:
    """How many columns a curve in the prediction can afford."""
    return int(np.clip(units**0.35, 4, 20))


def _columns(scored: PredictedRows, classes: Ints) -> tuple[Floats, Floats]:
    """Outcomes and predictions, each (classes, rows)."""
    if scored.prediction.ndim == 1:
        return scored.rows.y[None].astype(float), scored.prediction[None]
    return 1.0 * (scored.rows.y == classes[:, None]), scored.prediction.T[classes]


def _weights(scored: PredictedRows) -> Floats:
    """They sum to what the rows are worth, whatever the size of the population behind them."""
    return outcome_weights(scored.rows.y, scored.rows.weight)


def _promised(scored: PredictedRows, y: Floats, prediction: Floats, weights: Floats) -> float:
    """The variance of an outcome if the probabilities were right; 0 for a numeric target."""
    if not scored.rows.classes:
        return 0.0
    variances = (
        outcome_variance(*each, scored.rows.weight) for each in zip(y, prediction, strict=True)
    )
    return float(sum(weights**2 @ each for each in variances) / len(y) / weights.sum())


def _terms(ranks: Floats) -> Floats:
    centred = ranks - 0.5
    return np.array([np.ones(len(centred)), centred, centred**2])


def _in_order(terms: Floats, weights: Floats) -> Floats:
    """Each term less the earlier ones, of length 1, or 0 where predictions are too few."""
    basis = terms.copy()
    for at, term in enumerate(basis):
        for earlier in basis[:at]:
            term -= (weights * earlier) @ term * earlier
        length = float((weights * term) @ term) ** 0.5
        term *= 1 / length if length > 1e-4 else 0
    return basis
