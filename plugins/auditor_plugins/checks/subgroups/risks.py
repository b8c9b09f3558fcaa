"""A model's predictions as one outcome and one margin, in which any group's error can be fitted."""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Dataset, Estimate, Floats, Ints, Mask, PredictedRows, Scale
from auditor.api.stats import (
    Glm,
    Link,
    curves,
    effective_units,
    gapless,
    inverse_link,
    kish_size,
    link_slope,
    normal_scores,
    outcome_variance,
    relative_weights,
    weights_at,
)
from auditor.api.stats.estimate import Side

_CURVE = 5
# Predictions that spread less than this, in normal scores, have no slope.
_LEAST_SPREAD = 0.05


@dataclass(frozen=True)
class Risks:
    """n rows. With several classes, the outcome is whether the likeliest one was right."""

    y: Floats
    stated: Floats
    """What the model said: a probability, a number or a plain score."""
    position: Floats
    """Each prediction's normal score, which is the same on any scale and tames wild values."""
    curve: Floats
    """(n, k) columns that can follow the mean outcome at each prediction."""
    link: Link
    unit: Ints
    weights: Floats

    @classmethod
    def of(cls, scored: PredictedRows) -> Self:
        rows, y, stated = scored.rows, scored.rows.y.astype(float), scored.prediction
        if stated.ndim > 1:
            y, stated = 1.0 * (stated.argmax(axis=1) == y), stated.max(axis=1)
        position = normal_scores(stated, rows.weight)
        # Models that learned from other environments have other levels.
        levels = np.eye(scored.model.max() + 1)[scored.model][:, 1:]
        line = position if rows.classes else (stated - stated.mean()) / (stated.std() or 1.0)
        curve = np.column_stack([curves(stated, _CURVE), line, levels])
        weights = relative_weights(rows.weight, len(y))
        link: Link = "logit" if rows.classes else "identity"
        return cls(y, stated, position, curve, link, rows.unit, weights)

    def take(self, rows: Ints | Mask) -> Self:
        own = self.y[rows], self.stated[rows], self.position[rows], self.curve[rows]
        return type(self)(*own, self.link, self.unit[rows], self.weights[rows])

    def recalibrated(self, environment: Ints | None = None) -> Floats:
        """(n,) the margin that each prediction has over all rows, with each environment's level."""
        margin = Glm.fit(self.curve, self.y, self.link, weights=self.weights).margin
        if environment is None or not np.ptp(environment):
            return margin
        site = gapless(environment)
        # One Newton step at a time for all levels. One more row keeps a one-class site's finite.
        one_row = np.bincount(site, self.weights) / np.bincount(site)
        for _ in range(5):
            fitted = inverse_link(margin, self.link)
            information = np.bincount(site, self.weights * link_slope(fitted, self.link)) + one_row
            step = np.bincount(site, self.weights * (self.y - fitted)) / information
            margin = margin + (step.clip(-1.5, 1.5) if self.link == "logit" else step)[site]
        return margin

    def tilt(self, inside: Mask, margin: Floats) -> Floats:
        """(n,) `position` with mean 0 and spread 1 `inside`, by information, and 0 outside."""
        information = (self.weights * link_slope(inverse_link(margin, self.link), self.link))[
            inside
        ]
        centred = self.position - np.average(self.position[inside], weights=information)
        spread = np.sqrt(np.average(centred[inside] ** 2, weights=information))
        return np.asarray(inside * centred / spread if spread > _LEAST_SPREAD else 0.0 * inside)

    def correction(self, design: Floats, margin: Floats, inside: Mask) -> Glm:
        """What `design` adds to `margin`. The rows `inside` gain one that agrees with `margin`, so
        that the fit is finite where they all have one class."""
        pseudo_row = inside / (kish_size(self.weights[inside]) + 1) * (self.link == "logit")
        y = self.y + pseudo_row * (inverse_link(margin, self.link) - self.y)
        return Glm.fit(design, y, self.link, margin, self.weights)

    def p_value(self, direction: Floats, margin: Floats, side: Side) -> float:
        """Of the score test that the outcomes depart from `margin` along `direction`, (n,)."""
        mean, least_error = inverse_link(margin, self.link), 0.0
        if self.link == "logit":
            # Rows with no event show less spread than their probabilities promise.
            parts = self.weights / self.weights.sum() * direction
            least_error = math.sqrt(parts**2 @ outcome_variance(self.y, mean, self.weights))
        score = Estimate.mean(direction * (self.y - mean), self.unit, self.weights)
        return score.tested(side, least_error=least_error).p_value

    def units(self, inside: Mask) -> float:
        """How many independent ones these rows are worth."""
        return effective_units(self.unit[inside], self.weights[inside])

    def mean(self, values: Floats, inside: Mask) -> Estimate:
        return Estimate.mean(values[inside], self.unit[inside], self.weights[inside]).unpaired()


def can_be_calibrated(scale: Scale, data: Dataset) -> bool:
    """A class label says nothing of how sure it is, nor do several classes' plain scores."""
    return not data.classes or scale == "mean" or (scale == "score" and data.task.is_binary)


def ranking(scored: PredictedRows, among: Mask, scale: Scale) -> Estimate:
    """The AUC or rank correlation of some rows, each against those that the same models scored."""
    rows, name = scored.rows, scored.rows.task.ranking
    weights = weights_at(rows.weight, among)
    own = rows.y[among], scored.prediction[among], rows.unit[among], weights, scale
    found = rows.task.scores(*own, [name], scored.model[among]) if among.any() else {}
    return found.get(name, Estimate.undefined("classes have no ranks")).unpaired()
