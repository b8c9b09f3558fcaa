"""A linear or logistic regression on a few columns, whose coefficients are `Estimate`s."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from auditor.api.arrays import Floats, Ints
from auditor.api.stats.estimate import Estimate
from auditor.api.stats.links import Link, inverse_link, link_slope

_NEWTON_STEPS = 40


@dataclass(frozen=True)
class Glm:
    """A generalised linear model of n rows and k columns. Columns may repeat one another."""

    coefficients: Floats
    margin: Floats
    """(n,) fitted values on the link scale, with the offset."""
    link: Link
    converged: bool
    """False if the columns separate the classes, so that some coefficient has no finite value."""
    _pull: Floats
    """(n, k): how far each row's outcome moves each coefficient."""
    _residuals: Floats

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
        weights = np.ones(len(y)) if weights is None else weights
        coefficients, converged = np.zeros(design.shape[1]), False
        for _ in range(_NEWTON_STEPS):
            margin = design @ coefficients + (0.0 if offset is None else offset)
            fitted = inverse_link(margin, link)
            information = (design.T * (weights * link_slope(fitted, link))) @ design
            inverse = np.linalg.pinv(information, hermitian=True)
            step = inverse @ (design.T @ (weights * (y - fitted)))
            if converged := bool(np.abs(step).max() < 1e-6 * (1 + np.abs(coefficients).max())):
                break
            coefficients += step if link == "identity" else step / max(1, np.abs(step).max())
        pull = design @ inverse * weights[:, None]
        return cls(coefficients, margin, link, converged, pull, y - fitted)

    @property
    def fitted(self) -> Floats:
        """(n,) means or probabilities."""
        return inverse_link(self.margin, self.link)

    def coefficient(self, column: int, unit: Ints) -> Estimate:
        """With the sandwich standard error, in which units are independent."""
        pull = self._pull[:, column]
        seen = Estimate.of(float(self.coefficients[column]), pull * self._residuals, unit)
        if self.link != "logit":
            return seen
        # Where the classes barely overlap, the rows show far less error than the model implies.
        implied = math.sqrt(pull**2 @ link_slope(self.fitted, self.link))
        if not implied > seen.standard_error or seen.influence is None:
            return seen
        unseen = math.sqrt(implied**2 - seen.standard_error**2)
        return Estimate.from_influence(seen.value, replace(seen.influence, unseen=unseen), seen.n)
