"""Which covariates inform the target within environments, and in which order to add them.

A site identifier removes all concept shift and helps nowhere new. It says nothing within an
environment, so it is no candidate; nor do a covariate's site-specific codes or blanks enter its
number.
"""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from auditor.api import Floats, Ints, Mask, count_distinct
from auditor.api.coded_columns import CodedColumn
from auditor.api.stats import centre_within, orthonormal, sum_by

_CHANCE_OF_A_FALSE_CANDIDATE = 0.01
# A number stays a straight line unless its curve is clearly better.
_CURVATURE_P = 0.001


@dataclass(frozen=True)
class WithinEnvironments:
    """Regressions within environments. `targets` is (n, k): the target or class indicators."""

    targets: Floats
    environment: Ints
    unit: Ints

    def take(self, rows: Mask) -> "WithinEnvironments":
        return WithinEnvironments(self.targets[rows], self.environment[rows], self.unit[rows])

    def informative(self, columns: list[CodedColumn], given: Floats) -> list[CodedColumn]:
        """Those that depend on the target given the environment and the (n, k) `given`."""
        # Directions in which standardised values hardly vary are left out.
        floor = 1e-6 * len(given)
        known = orthonormal(centre_within(given, self.environment), floor)
        residuals = centre_within(self.targets, self.environment)
        residuals -= known @ (known.T @ residuals)

        def p_value(terms: Floats) -> float:
            within = centre_within(terms, self.environment)
            directions = orthonormal(within - known @ (known.T @ within), floor)
            if not directions.shape[1]:
                return 1.0
            statistic = max(self._statistic(directions, residual) for residual in residuals.T)
            return float(special.chdtrc(directions.shape[1], statistic) * residuals.shape[1])

        def least(column: CodedColumn) -> float:
            straight = [column.linear[:1].T] if column.numbers is not None else []
            return 2 * min(map(p_value, [column.basis.T, *straight]))

        return [c for c in columns if least(c) * len(columns) < _CHANCE_OF_A_FALSE_CANDIDATE]

    def _statistic(self, directions: Floats, residual: Floats) -> float:
        """Chi-squared, by the more cautious of the plain and the subject-robust variance."""
        totals = sum_by(directions * residual[:, None], self.unit)
        score = totals.sum(axis=0)
        robust = score @ np.linalg.lstsq(totals.T @ totals, score)[0]
        return float(min(robust, score @ score / ((residual**2).mean() + 1e-12)))

    def numbers(self, columns: list[CodedColumn], learn: Mask) -> Floats:
        """(n, columns): each one's value, or its effect in the `learn` rows, standardised."""
        rows = self.take(learn)
        targets = centre_within(rows.targets, rows.environment)
        targets /= targets.std(axis=0) + 1e-12
        units = count_distinct(rows.unit)

        def fit(terms: Floats) -> tuple[Floats, float]:
            x = centre_within(terms[learn], rows.environment)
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


def rank_forwards(
    numbers: Floats, given: int, rows: WithinEnvironments, most: int, minimum: float
) -> list[int]:
    """Columns of `numbers` in order of choice. The first `given` are in the model already.

    I(Y;E|S) − I(Y;E|S,X) = I(Y;X|S) − I(Y;X|S,E): what X says about the target over all rows, less
    what it says within environments. Partial correlations give both for every candidate at once.
    """
    joined = np.hstack([numbers, rows.targets])
    count = numbers.shape[1]
    centred = joined - joined.mean(axis=0), centre_within(joined, rows.environment)
    scatters = [values.T @ values / len(values) for values in centred]
    order: list[int] = []
    for step in range(min(count, given + most)):
        best = step
        if step >= given:
            pooled, within = (_bits(scatter, count) for scatter in scatters)
            gains = pooled - within
            gains[order] = -np.inf
            best = int(gains.argmax())
            if gains[best] < minimum:
                break
        order.append(best)
        scatters = [s - np.outer(s[best], s[best]) / (s[best, best] + 1e-9) for s in scatters]
    return order[given:]


def _bits(scatter: Floats, count: int) -> Floats:
    """What each of the first `count` variables says about the others, if all were normal."""
    across, targets = scatter[:count, count:], scatter[count:, count:]
    explained = (across @ np.linalg.pinv(targets, rtol=1e-6, hermitian=True) * across).sum(axis=1)
    share = explained / (scatter.diagonal()[:count] + 1e-6)
    return np.asarray(-np.log2(1 - share.clip(0, 0.999)) / 2)
