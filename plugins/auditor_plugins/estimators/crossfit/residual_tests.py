"""Tests that the environment is independent of something, from products of residuals.

A difference of losses is degenerate when there is no shift, so it gives no p-value. A product of
two residuals has mean zero if either model is right, and its bias is the product of their errors.
"""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import special

from auditor.api import Floats, Ints, Sample
from auditor.api.stats import centre_within, relative_weights, sum_by
from auditor_plugins.estimators.crossfit.fold import bounded_log_ratio
from auditor_plugins.estimators.crossfit.held_out import CrossFitted
from auditor_plugins.shared.redraws import Redraws


def shift_p_values(sample: Sample, held: CrossFitted) -> dict[str, float]:
    """By field of `Information`, from the tests that stand behind each measure."""

    weights = relative_weights(sample.weight, len(sample.y))
    classes = sample.y if sample.discrete else None

    def given(logs: Floats) -> ResidualTests:
        redraws = Redraws.of(sample.environment, np.exp(logs), sample.weight, classes)
        return ResidualTests(sample.environment, redraws, sample.unit, held.fold, weights)

    def learned(logs: Floats, strata: Ints) -> Floats:
        centred = centre_within(bounded_log_ratio(logs, held.prior), strata, sample.weight)
        # A heavy row pulls a small stratum's mean towards itself, and its weight may follow its
        # environment. So each row is set against the others, and then shrunk by the same factor.
        others = 1 - weights / np.bincount(strata, weights)[strata]
        scale = (1 - 1 / np.bincount(strata)[strata]) / others.clip(1e-9)
        return np.asarray(centred * scale[:, None])

    residuals = held.residuals
    if sample.discrete:
        # With two classes, one indicator says everything.
        distinct = slice(1 if residuals.shape[1] == 2 else 0, None)
        of_y, residuals = np.eye(residuals.shape[1])[sample.y][:, distinct], residuals[:, distinct]
    else:
        of_y = np.column_stack([sample.y, np.abs(sample.y)])
    plain, with_x = given(held.prior), given(held.given_x)
    label = plain.by_cell(of_y)
    if not sample.discrete or of_y.shape[1] * sample.environment.max() > 1:
        label = _any_of(label, plain.along(learned(held.given_y, held.fold)))
    covariate = plain.along(learned(held.given_x, held.fold))
    concept = _any_of(with_x.by_cell(residuals), with_x.along(held.concept_direction))
    return {
        "label": label,
        "covariate": covariate,
        "conditional_covariate": given(held.given_y).along(learned(held.given_xy, held.strata)),
        "concept": concept,
        "dataset": _any_of(label, covariate, plain.along(learned(held.given_xy, held.fold))),
    }


def _any_of(*p_values: float) -> float:
    """Bonferroni's p-value for the strongest of several tests of one hypothesis."""
    return min(1.0, len(p_values) * min(p_values))


@dataclass(frozen=True)
class ResidualTests:
    """`redraws` holds p(e|…) under the null hypothesis, and `weights` the sampling weights.

    Each variance is the larger of two. The observed one allows for subjects, and the one that
    those chances imply stays honest when an environment or a class has only a few rows.
    """

    environment: Ints
    redraws: Redraws
    unit: Ints
    fold: Ints
    weights: Floats

    @cached_property
    def _unexplained(self) -> Floats:
        """(rows, environments): w × (1[e] − p(e|…))"""
        chances = self.redraws.chances
        return np.asarray(
            (np.eye(chances.shape[1])[self.environment] - chances) * self.weights[:, None]
        )

    def along(self, direction: Floats) -> float:
        """One-sided, along a direction learned on the other folds. It sees interactions."""
        products = (self._unexplained * direction).sum(axis=1)
        apart = direction - (self.redraws.chances * direction).sum(axis=1, keepdims=True)
        implied = (self.redraws.masses(2) * apart**2).sum(axis=1) * self.redraws.relative**2
        # Every fold counts equally, unless it learned nothing.
        typical = (np.bincount(self.fold, implied) / np.bincount(self.fold))[self.fold]
        weight = np.where(typical > 1e-12, typical.clip(1e-12) ** -0.5, 0)
        totals = np.bincount(self.unit, products * weight)
        variance = max(totals @ totals, implied @ weight**2)
        # Each pair of rows meets twice, once with either as the training row. With no shift the
        # two terms are nearly equal, which doubles the variance.
        return float(special.ndtr(-totals.sum() / math.sqrt(2 * variance))) if variance else 1.0

    def by_cell(self, residuals: Floats) -> float:
        """The generalised covariance measure, for each environment and column of `residuals`."""
        # With two environments, one says everything.
        distinct = slice(1 if self.redraws.chances.shape[1] == 2 else 0, None)
        unexplained = self._unexplained[:, distinct]
        spread = self.redraws.moment(2)[:, distinct] * self.redraws.relative[:, None] ** 2
        return _any_of(
            *(
                _largest_sum(sum_by(unexplained, self.unit, column), column**2 @ spread)
                for column in (residuals - np.average(residuals, axis=0, weights=self.weights)).T
            )
        )


def _largest_sum(totals: Floats, implied: Floats) -> float:
    """Bonferroni's p-value that any column of `totals`, (units, k), has a mean other than zero."""
    variance = np.maximum((totals**2).sum(axis=0), implied)
    z = np.abs(totals.sum(axis=0)) / np.sqrt(variance.clip(1e-12))
    return min(1.0, 2 * max(1, len(z)) * float(special.ndtr(-z.max(initial=0))))
