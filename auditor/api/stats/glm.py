"""A linear or logistic regression on a few columns, whose coefficients are `Estimate`s."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self, TypeVar

import numpy as np

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.links import Link, inverse_link, link_slope
from auditor.api.stats.weights import outcome_variance

_Found = TypeVar("_Found")


def newton(
    step_at: Callable[[Floats], tuple[Floats, _Found]],
    start: Floats,
    damped: bool,
    tolerance: float = 1e-4,
    relative: float = 0.0,
    most_steps: int = 40,
) -> tuple[Floats, _Found, bool]:
    """Where the steps end, what else the last `step_at` found, and whether they converged.

    They end with one under `tolerance` + `relative` × the largest value. A `damped` step is at most
    1, which on a link scale changes no curvature enough to overshoot. Each row of a 2-D `start` is
    a problem that stops on its own, so none depends on the others.
    """
    values, moving = start.astype(float), np.True_
    for _ in range(most_steps):
        step, found = step_at(values)
        size = np.abs(step).max(axis=-1, keepdims=True)
        values = values + moving * (step / np.maximum(size, 1) if damped else step)
        enough = tolerance + relative * np.abs(values).max(axis=-1, keepdims=True)
        if not (moving := moving & ~(size < enough)).any():
            break
    return values, found, not moving.any()


def _pseudo_inverse(information: Floats) -> Floats:
    """As `np.linalg.pinv`, which takes five times as long for a small symmetric matrix."""
    sizes, axes = np.linalg.eigh(information)
    kept = sizes > 1e-15 * sizes[-1]
    return np.asarray(axes[:, kept] / sizes[kept] @ axes[:, kept].T)


@dataclass(frozen=True)
class Glm:
    """A generalised linear model of n rows and k columns. Columns may repeat one another."""

    coefficients: Floats
    margin: Floats
    """(n,) fitted values on the link scale, with the offset."""
    link: Link
    converged: bool
    """False if the columns separate the classes, so that some coefficient has no finite value."""
    _design: Floats
    _inverse: Floats
    """(k, k), of the information."""
    _y: Floats
    _weights: Floats | None

    @classmethod
    def fit(
        cls,
        design: Floats,
        y: Floats,
        link: Link,
        offset: Floats | None = None,
        weights: Floats | None = None,
    ) -> Self:
        """By Newton's method, for columns on a scale of about 1. No intercept is added.

        `weights` are sampling weights, and never counts.
        """
        given, weights = weights, np.ones(len(y)) if weights is None else weights
        design = np.asfortranarray(design)  # Each of a few long columns is then one run of memory.

        def step_at(coefficients: Floats) -> tuple[Floats, tuple[Floats, Floats]]:
            margin = design @ coefficients + (0.0 if offset is None else offset)
            fitted = inverse_link(margin, link)
            information = (design.T * (weights * link_slope(fitted, link))) @ design
            inverse = _pseudo_inverse(information)
            return inverse @ (design.T @ (weights * (y - fitted))), (margin, inverse)

        coefficients, (margin, inverse), converged = newton(
            step_at, np.zeros(design.shape[1]), link != "identity", 1e-6, relative=1e-6
        )
        return cls(coefficients, margin, link, converged, design, inverse, y, given)

    @cached_property
    def fitted(self) -> Floats:
        """(n,) means or probabilities."""
        return inverse_link(self.margin, self.link)

    def coefficient(self, column: int, unit: Ints) -> Estimate:
        """With the sandwich standard error, in which units are independent."""
        value, fitted = float(self.coefficients[column]), self.fitted
        # How far each row's outcome moves the coefficient.
        pull = self._design @ self._inverse[:, column]
        pull = pull if self._weights is None else pull * self._weights
        seen = Estimate.of(value, pull * (self._y - fitted), unit, weights=self._weights)
        if self.link != "logit":
            return seen
        # Where the classes barely overlap, the rows show far less error than the model implies.
        implied = math.sqrt(pull**2 @ outcome_variance(self._y, fitted, self._weights))
        if not implied > seen.standard_error or seen.influence is None:
            return seen
        unseen = math.sqrt(implied**2 - seen.standard_error**2)
        influence = replace(seen.influence, unseen=unseen)
        return Estimate.from_influence(value, influence, seen.n, seen.units)
