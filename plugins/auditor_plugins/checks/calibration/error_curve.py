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
    magnitude,
    orthonormal,
    outcome_variance,
    outcome_weights,
    percentiles,
    percentiles_within,
)

_TERMS = 3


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
        residuals, prediction = _columns(scored, classes)
        weights, unit, folded = _weights(scored), scored.rows.unit, bool(np.ptp(scored.fold))
        roots, size = np.sqrt(weights)[:, None], float(weights.sum())
        bases = [_in_order(roots * _terms(each, scored.fold, weights)) for each in prediction.T]
        seen = weights**2 @ (residuals - weights @ residuals / size) ** 2 / size
        variance = max(seen.mean(), _promised(scored, residuals, prediction))
        return cls._fit(bases, roots * residuals, size, unit, variance, scored.units, folded)

    @classmethod
    def between(cls, one: PredictedRows, other: PredictedRows, classes: Ints, step: float) -> Self:
        """The difference between two sides' errors at the same prediction, where both have rows.

        Predictions within about `step` of each other count as the same. Otherwise two fits of one
        nearly constant model would have no prediction in common.
        """
        sides = _columns(one, classes), _columns(other, classes)
        residuals, prediction = (np.vstack(parts) for parts in zip(*sides, strict=True))
        inside, units = np.arange(len(residuals)) < len(one.rows), min(one.units, other.units)
        weights = np.concatenate([_weights(one), _weights(other)])
        roots, bases, errors, sizes = np.sqrt(weights)[:, None], [], [], []
        for error, column in zip(residuals.T, prediction.T, strict=True):
            rounded = np.round((column - np.median(column)) / step)
            line = rounded / (rounded.std() or 1)
            known = np.column_stack([curves(rounded, spline_size(units)), line])
            terms = np.vander(percentiles(rounded, weights) - 0.5, _TERMS, increasing=True)
            common, weighted = orthonormal(roots * known), roots * terms * inside[:, None]
            # What is left of the side and of the error, once the prediction is known.
            terms, left = (e - common @ (common.T @ e) for e in (weighted, roots[:, 0] * error))
            bases.append(_in_order(terms))
            errors.append(left)
            sizes.append(float(terms[:, 0] @ terms[:, 0]))
        size, share = max(min(sizes), 1e-9), float(np.average(inside, weights=weights))
        shared = round(units * size / (weights.sum() * share * (1 - share)))
        promised = _promised(other, *sides[1]) if share > 0.5 else _promised(one, *sides[0])
        variance = max(np.average(np.square(errors), axis=1, weights=weights).mean(), promised)
        unit = np.concatenate([one.rows.unit, other.rows.unit])
        folded = bool(np.ptp(one.fold) or np.ptp(other.fold))
        return cls._fit(bases, np.transpose(errors), size, unit, variance, shared, folded)

    @classmethod
    def _fit(
        cls,
        bases: list[Floats],
        errors: Floats,
        size: float,
        unit: Ints,
        variance: float,
        units: int,
        folded: bool,
    ) -> Self:
        """Each class has an orthonormal basis and a column of `errors`, worth `size` rows.

        Both have been multiplied by the square roots of the rows' weights.
        """
        coefficients, influences = [], []
        for basis, error in zip(bases, errors.T, strict=True):
            coefficients.append(basis.T @ error)
            influences.append(basis * (error - basis @ coefficients[-1])[:, None])
        # `covariance` allows for one fitted term among all units. There are more, among fewer.
        correction = (1 - 1 / count_distinct(unit)) * units / max(1, units - _TERMS)
        observed = covariance(np.hstack(influences), unit) * correction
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


def spline_size(units: int) -> int:
    """How many columns a curve in the prediction can afford."""
    return int(np.clip(units**0.35, 4, 20))


def _columns(scored: PredictedRows, classes: Ints) -> tuple[Floats, Floats]:
    """Residuals and predictions, each (rows, classes)."""
    residuals = scored.rows.task.residuals(scored.rows.y, scored.prediction)
    if residuals.ndim == 1:
        return residuals[:, None], scored.prediction[:, None]
    return residuals[:, classes], scored.prediction[:, classes]


def _weights(scored: PredictedRows) -> Floats:
    """They sum to what the rows are worth, whatever the size of the population behind them."""
    return outcome_weights(scored.rows.y, scored.rows.weight)


def _promised(scored: PredictedRows, residuals: Floats, prediction: Floats) -> float:
    """The variance of an outcome if the probabilities were right; 0 for a numeric target."""
    if not scored.rows.classes:
        return 0.0
    weights, classes = _weights(scored), zip((residuals + prediction).T, prediction.T, strict=True)
    variances = np.mean([outcome_variance(*each, scored.rows.weight) for each in classes], axis=0)
    return float(weights**2 @ variances / weights.sum())


def _terms(prediction: Floats, fold: Ints, weights: Floats) -> Floats:
    # A fold's outcomes are high when those that trained its model were low. Ranking within folds
    # keeps that from looking like a tilt.
    return np.vander(percentiles_within(prediction, fold, weights) - 0.5, _TERMS, increasing=True)


def _in_order(terms: Floats) -> Floats:
    """Each column less the earlier ones, of length 1, or 0 where predictions are too few."""
    basis, triangle = np.linalg.qr(terms)
    lengths = np.diag(triangle)
    return np.asarray(basis * np.sign(lengths) * (np.abs(lengths) > 1e-4))
