"""The true size of each harm, as a multiple of the smallest that matters.

Nothing here uses the product. Outcomes are averaged over exactly, and never drawn, so a rare class
is measured as closely as a common one.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from scipy.special import logit

from benchmarks.audit.verdicts.outcomes import Binary, Family, three_classes

SKILL_MINIMUM = 0.02
ERROR_RATE_MINIMUM = 0.05
BIAS_MINIMUM = 0.08
SHARE_MINIMUM = 0.1
# Log odds ratios. For a number, twice the standardised difference stands in for one.
LABEL_MINIMUM = np.log(1.4)
CALIBRATION_MINIMUM = np.log(1.25)
_STRATA = 20


@dataclass(frozen=True)
class Population:
    """Many rows of one site, each with its true linear predictor and the model's."""

    family: Family
    weight: np.ndarray
    eta: np.ndarray
    score: np.ndarray
    sides: tuple[np.ndarray, np.ndarray] | None = None
    """With three classes, the true log odds between the first two, and the model's."""
    threshold: float | None = None
    """The score above which a row is called positive, if the model gives only a class."""

    def only(self, kept: np.ndarray) -> Self:
        sides = self.sides and (self.sides[0][kept], self.sides[1][kept])
        arrays = {name: getattr(self, name)[kept] for name in ("weight", "eta", "score")}
        return replace(self, sides=sides, **arrays)

    def average(self, values: np.ndarray) -> float:
        return float(np.average(values, weights=self.weight))

    @property
    def has_classes(self) -> bool:
        return isinstance(self.family, Binary)

    @cached_property
    def expected(self) -> np.ndarray:
        return self.family.mean(self.eta)

    @cached_property
    def predicted(self) -> np.ndarray:
        if self.threshold is None:
            return self.family.mean(self.score)
        return (self.score > self.threshold).astype(float)

    @cached_property
    def mean(self) -> float:
        return self.average(self.expected)

    def squared_error(self, prediction: np.ndarray | float) -> float:
        return self.average(self.family.variance(self.eta) + (self.expected - prediction) ** 2)

    @cached_property
    def variance(self) -> float:
        return self.squared_error(self.mean)

    @property
    def skill(self) -> float:
        """AUC − ½, averaged over the classes, or R² against this population's own mean."""
        if not self.has_classes:
            return 1 - self.squared_error(self.predicted) / self.variance
        if self.sides is None:
            return _auc(self.predicted, self.expected, self.weight) - 0.5
        chances = three_classes(self.eta, self.sides[0])
        pairs = zip(three_classes(self.score, self.sides[1]), chances, strict=True)
        return float(np.mean([_auc(risk, chance, self.weight) for risk, chance in pairs])) - 0.5

    @property
    def sensitivity(self) -> float:
        return self.average(self.predicted * self.expected) / self.mean

    @property
    def specificity(self) -> float:
        return self.average((1 - self.predicted) * (1 - self.expected)) / (1 - self.mean)

    def calibration_offset(self, variance: float) -> float:
        """The log of the factor by which the predicted odds are too low."""
        if self.has_classes:
            return self.family.offset(self.score, self.mean, self.weight)
        return 2 * (self.mean - self.average(self.predicted)) / np.sqrt(variance)


def label_shift(usual: Population, changed: Population) -> float:
    if usual.has_classes:
        return abs(logit(changed.mean) - logit(usual.mean)) / LABEL_MINIMUM
    spread = np.sqrt((usual.variance + changed.variance) / 2)
    return 2 * abs(changed.mean - usual.mean) / spread / LABEL_MINIMUM


def drop(usual: Population, changed: Population) -> float:
    if usual.threshold is None:
        return (usual.skill - changed.skill) / SKILL_MINIMUM
    losses = usual.sensitivity - changed.sensitivity, usual.specificity - changed.specificity
    return max(losses) / ERROR_RATE_MINIMUM


def miscalibration(rows: Population) -> float:
    return abs(rows.calibration_offset(rows.variance)) / CALIBRATION_MINIMUM


def calibration_gap(usual: Population, changed: Population) -> float:
    offsets = [each.calibration_offset(usual.variance) for each in (usual, changed)]
    return abs(offsets[0] - offsets[1]) / CALIBRATION_MINIMUM


def gap_between_strata(rows: Population, confounder: np.ndarray) -> float:
    """Of the level, or the third of a number, that differs most from the other rows."""
    strata = _strata(confounder, 3)
    return max(calibration_gap(rows.only(~kept), rows.only(kept)) for kept in strata)


def bias(rows: Population, fair_score: np.ndarray) -> float:
    """How far the predictions lie from those of a model without the confounder's effect.

    A link leaves two readings: the spread of the difference in predictions, and that of the
    difference in scores times the link's slope at the mean. This is the smaller.
    """
    mean, step = rows.family.mean, 1e-3
    centre = rows.family.offset(np.zeros(1), rows.mean)
    slope = np.diff(mean(np.array([centre - step, centre + step])))[0] / (2 * step)
    differences = mean(rows.score) - mean(fair_score), slope * (rows.score - fair_score)
    variance = min(rows.average((each - rows.average(each)) ** 2) for each in differences)
    return float(np.sqrt(variance / rows.variance)) / BIAS_MINIMUM


def confounded_share(rows: Population, confounder: np.ndarray) -> float:
    """The part of the skill that is lost within strata of the confounder."""
    strata = [rows.only(kept) for kept in _strata(confounder, _STRATA)]
    # A stratum counts by the variation of the outcome in it: for classes, by its unlike pairs.
    weights = [each.weight.sum() * each.variance for each in strata]
    within = np.average([_skill_within(each) for each in strata], weights=weights)
    return float(1 - within / rows.skill) / SHARE_MINIMUM


def _skill_within(stratum: Population) -> float:
    if stratum.has_classes:
        return stratum.skill
    centred = stratum.predicted - stratum.average(stratum.predicted) + stratum.mean
    return 1 - stratum.squared_error(centred) / stratum.variance


def _strata(confounder: np.ndarray, most: int) -> list[np.ndarray]:
    codes, levels = pd.factorize(confounder)
    if len(levels) > most:
        codes = pd.qcut(confounder, most, labels=False, duplicates="drop")
    return [codes == code for code in np.unique(codes)]


def _auc(score: np.ndarray, chance: np.ndarray, weight: np.ndarray) -> float:
    """Each row is a case with its `chance`, and a control otherwise. Ties count half."""
    _, rank = np.unique(score, return_inverse=True)
    cases, controls = np.bincount(rank, weight * chance), np.bincount(rank, weight * (1 - chance))
    return float(cases @ (controls.cumsum() - controls / 2) / cases.sum() / controls.sum())
