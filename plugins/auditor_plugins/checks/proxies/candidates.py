"""Which covariates inform the target within environments, and one number to stand for each.

A site identifier removes all concept shift and helps nowhere new. It says nothing within an
environment, so it is no candidate; nor do a covariate's site-specific codes or blanks enter its
number.
"""

from dataclasses import dataclass

import numpy as np
from scipy import sparse, special, stats

from auditor.api import Floats, Ints, Mask, count_distinct
from auditor_plugins.checks.features.columns import Column

_CHANCE_OF_A_FALSE_CANDIDATE = 0.01
# A number stays a straight line unless its curve is clearly better.
_CURVATURE_P = 0.001


@dataclass(frozen=True)
class Within:
    """Regressions within environments. `targets` is (n, k): the target or class indicators."""

    targets: Floats
    environment: Ints
    unit: Ints

    def centred(self, values: Floats) -> Floats:
        """(n, k), less each environment's mean."""
        means = _totals(values, self.environment) / np.bincount(self.environment).clip(1)[:, None]
        return np.asarray(values - means[self.environment])

    def take(self, rows: Mask) -> "Within":
        return Within(self.targets[rows], self.environment[rows], self.unit[rows])

    def informative(self, columns: list[Column], given: Floats) -> list[Column]:
        """Those that depend on the target given the environment and the (n, k) `given`."""
        known = _span(self.centred(given))
        residuals = self.centred(self.targets)
        residuals -= known @ (known.T @ residuals)

        def p_value(terms: Floats) -> float:
            within = self.centred(terms)
            directions = _span(within - known @ (known.T @ within))
            if not directions.shape[1]:
                return 1.0
            statistic = max(self._statistic(directions, residual) for residual in residuals.T)
            return float(special.chdtrc(directions.shape[1], statistic) * residuals.shape[1])

        def least(column: Column) -> float:
            straight = [column.linear[:1].T] if column.numbers is not None else []
            return 2 * min(map(p_value, [column.basis.T, *straight]))

        return [c for c in columns if least(c) * len(columns) < _CHANCE_OF_A_FALSE_CANDIDATE]

    def _statistic(self, directions: Floats, residual: Floats) -> float:
        """Chi-squared, by the more cautious of the plain and the subject-robust variance."""
        totals = _totals(directions * residual[:, None], self.unit)
        score = totals.sum(axis=0)
        robust = score @ np.linalg.lstsq(totals.T @ totals, score)[0]
        return float(min(robust, score @ score / ((residual**2).mean() + 1e-12)))

    def numbers(self, columns: list[Column], learn: Mask) -> Floats:
        """(n, columns): each one's value, or its effect in the `learn` rows, standardised."""
        rows = self.take(learn)
        targets = rows.centred(rows.targets)
        targets /= targets.std(axis=0) + 1e-12
        units = count_distinct(rows.unit)

        def fit(terms: Floats) -> tuple[Floats, float]:
            x = rows.centred(terms[learn])
            # The ridge leaves a direction that varies only between environments at zero.
            slopes = np.linalg.solve(x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]), x.T @ targets)
            explained = (x @ slopes).var(axis=0)
            return terms @ slopes[:, explained.argmax()], units * float(explained.max())

        numbers = np.zeros((len(learn), len(columns)))
        for at, column in enumerate(columns):
            numbers[:, at], explained = fit(column.basis.T)
            if column.numbers is not None:
                beyond = explained - fit(column.linear[:1].T)[1]
                if beyond < stats.chi2.isf(_CURVATURE_P, max(1, len(column.basis) - 1)):
                    numbers[:, at] = column.linear[0]
        return np.asarray((numbers - numbers.mean(axis=0)) / (numbers.std(axis=0) + 1e-12))


def _totals(values: Floats, codes: Ints) -> Floats:
    rows = np.arange(len(codes))
    return np.asarray(sparse.csr_array((np.ones(len(codes)), (codes, rows))) @ values)


def _span(values: Floats) -> Floats:
    """Orthonormal columns for the directions in which standardised `values` really vary."""
    spectrum, axes = np.linalg.eigh(values.T @ values)
    kept = spectrum > 1e-6 * len(values)
    return np.asarray(values @ axes[:, kept] / np.sqrt(spectrum[kept]))
