"""How far outcomes lie from predictions, as a smooth curve from the lowest prediction to the top.

The curve has three orthonormal terms in the prediction's rank: a level, a tilt and a bend. So the
length of its coefficients is the root mean square of the calibration error that they describe,
with none of the noise that binning adds. Finer departures are missed, so it is a lower bound.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Estimate, Floats, Ints, count_distinct
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import covariance, curves, magnitude, orthonormal, percentiles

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
        bases = [_in_order(_terms(column, scored.fold)) for column in prediction.T]
        variance = max(residuals.var(axis=0).mean(), _promised(scored, prediction))
        rows, unit, folded = len(residuals), scored.rows.unit, bool(np.ptp(scored.fold))
        return cls._fit(bases, residuals, rows, unit, variance, scored.units, folded)

    @classmethod
    def between(cls, one: PredictedRows, other: PredictedRows, classes: Ints, step: float) -> Self:
        """The difference between two sides' errors at the same prediction, where both have rows.

        Predictions within about `step` of each other count as the same. Otherwise two fits of one
        nearly constant model would have no prediction in common.
        """
        sides = _columns(one, classes), _columns(other, classes)
        residuals, prediction = (np.vstack(parts) for parts in zip(*sides, strict=True))
        inside, units = np.arange(len(residuals)) < len(one.rows), min(one.units, other.units)
        bases, errors, sizes = [], [], []
        for error, column in zip(residuals.T, prediction.T, strict=True):
            rounded = np.round((column - np.median(column)) / step)
            line = rounded / (rounded.std() or 1)
            common = orthonormal(np.column_stack([curves(rounded, spline_size(units)), line]))
            terms = np.vander(percentiles(rounded) - 0.5, _TERMS, increasing=True) * inside[:, None]
            # What is left of the side and of the error, once the prediction is known.
            terms, error = (each - common @ (common.T @ each) for each in (terms, error))
            bases.append(_in_order(terms))
            errors.append(error)
            sizes.append(float(terms[:, 0] @ terms[:, 0]))
        size, smaller = max(min(sizes), 1e-9), int(len(one.rows) > len(other.rows))
        shared = round(units * size / (len(residuals) * inside.var()))
        variance = max(np.var(errors), _promised(one, sides[smaller][1]))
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
        """Each class has an orthonormal basis and a column of `errors`, worth `size` rows."""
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


def _promised(scored: PredictedRows, prediction: Floats) -> float:
    """The variance of an outcome if the probabilities were right; 0 for a numeric target."""
    return float((prediction * (1 - prediction)).mean()) if scored.rows.classes else 0.0


def _terms(prediction: Floats, fold: Ints) -> Floats:
    # A fold's outcomes are high when those that trained its model were low. Ranking within folds
    # keeps that from looking like a tilt.
    place = pd.Series(prediction).groupby(fold).rank().to_numpy()
    return np.vander((place - 0.5) / np.bincount(fold)[fold] - 0.5, _TERMS, increasing=True)


def _in_order(terms: Floats) -> Floats:
    """Each column less the earlier ones, of length 1, or 0 where predictions are too few."""
    basis, triangle = np.linalg.qr(terms)
    lengths = np.diag(triangle)
    return np.asarray(basis * np.sign(lengths) * (np.abs(lengths) > 1e-4))
