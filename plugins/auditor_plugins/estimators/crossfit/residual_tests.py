"""Tests that the environment is independent of something, from products of residuals.

A difference of losses is degenerate when there is no shift, so it gives no p-value. A product of
two residuals has mean zero if either model is right, and its bias is the product of their errors.
"""

import math
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse, stats

from auditor.api import Floats, Ints

_MOST_ENVIRONMENTS = 6
_MOST_RESIDUALS = 3


def centred_within(values: Floats, strata: Ints) -> Floats:
    codes = np.unique(strata, return_inverse=True)[1]
    return np.asarray(values - (_sums(values, codes) / np.bincount(codes)[:, None])[codes])


def any_of(*p_values: float) -> float:
    """Bonferroni's p-value for the strongest of several tests of one hypothesis."""
    return min(1.0, len(p_values) * min(p_values))


@dataclass(frozen=True)
class ResidualTests:
    """`chances` is p(e|…) under the null hypothesis, of shape (rows, environments).

    Each variance is the larger of two. The observed one allows for subjects, and the one that
    `chances` implies stays honest when an environment or a class has only a few rows.
    """

    environment: Ints
    chances: Floats
    unit: Ints
    fold: Ints

    def _surprise(self) -> Floats:
        return np.asarray(
            (self.environment[:, None] == np.arange(self.chances.shape[1])) - self.chances
        )

    def along(self, direction: Floats) -> float:
        """One-sided, along a direction learned on the other folds. It sees interactions."""
        products = (self._surprise() * direction).sum(axis=1)
        implied = (self.chances * direction**2).sum(axis=1)
        implied -= (self.chances * direction).sum(axis=1) ** 2
        # Every fold counts equally, unless it learned nothing.
        typical = (np.bincount(self.fold, implied) / np.bincount(self.fold))[self.fold]
        weight = np.where(typical > 1e-12, typical.clip(1e-12) ** -0.5, 0)
        totals = np.bincount(self.unit, products * weight)
        variance = max(totals @ totals, implied @ weight**2)
        # Each pair of rows meets twice, once with either as the training row. With no shift the
        # two terms are nearly equal, which doubles the variance.
        return float(stats.norm.sf(totals.sum() / math.sqrt(2 * variance))) if variance else 1.0

    def by_cell(self, residuals: Floats) -> float:
        """The generalised covariance measure, for each environment and column of `residuals`."""
        surprise = self._surprise()
        if surprise.shape[1] == 2:
            surprise = surprise[:, 1:]
        spread = (self.chances * (1 - self.chances))[:, -surprise.shape[1] :]
        largest = 0.0
        for column in (residuals - residuals.mean(axis=0)).T:
            totals = _sums(column[:, None] * surprise, self.unit)
            variance = np.maximum((totals**2).sum(axis=0), column**2 @ spread)
            z = np.abs(totals.sum(axis=0)) / np.sqrt(variance.clip(1e-12))
            largest = max(largest, z.max())
        cells = residuals.shape[1] * surprise.shape[1]
        return min(1.0, 2 * cells * float(stats.norm.sf(largest)))

    def by_slope(self, residuals: Floats, x: Floats) -> float:
        """The same, weighted by each column of `x`, for the largest environments.

        It finds one changed slope in fewer rows than it takes to learn a direction.
        """
        surprise = self._surprise()
        most = 1 if surprise.shape[1] == 2 else _MOST_ENVIRONMENTS
        largest = np.argsort(-np.bincount(self.environment), kind="stable")[:most]
        residuals = residuals[:, np.argsort(-residuals.var(axis=0))[:_MOST_RESIDUALS]]
        squares, strongest = x**2, 0.0
        for column, code in product((residuals - residuals.mean(axis=0)).T, largest):
            totals = _sums(x, self.unit, column * surprise[:, code])
            spread = self.chances[:, code] * (1 - self.chances[:, code])
            variance = np.maximum((totals**2).sum(axis=0), (column**2 * spread) @ squares)
            z = np.abs(totals.sum(axis=0)) / np.sqrt(variance.clip(1e-12))
            strongest = max(strongest, z.max(initial=0))
        tests = residuals.shape[1] * len(largest) * max(1, x.shape[1])
        return min(1.0, 2 * tests * float(stats.norm.sf(strongest)))


def _sums(values: Floats, codes: Ints, weights: Floats | None = None) -> Floats:
    """(codes, columns)"""
    weights = np.ones(len(codes)) if weights is None else weights
    return np.asarray(sparse.csr_array((weights, (codes, np.arange(len(codes))))) @ values)
