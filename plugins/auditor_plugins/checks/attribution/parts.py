"""Splits a rise in loss into the part from the inputs and the part from Y|X.

This is the decomposition of "Diagnosing Model Performance Under Distribution Shift". With p the
inputs' density at home and q that away, both sides are reweighted to s ∝ pq / (p + q). The rise in
loss that remains there is due to Y|X, and the rest of the rise to X.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

from auditor.api import Dataset, Estimate, Floats, Ints, Mask, count_distinct, standard_error
from auditor.api.stats import FEWEST_UNITS, curves, orthonormal
from auditor_plugins.shared.densities import overlap_terms

_LEAST_OVERLAP = 0.05


@dataclass(frozen=True)
class Comparison:
    """One method's rows at home and away, for one group of left-out environments."""

    left_out: tuple[int, ...]
    rows: Ints
    """Positions in the dataset."""
    away: Mask
    prediction: Floats
    loss: Floats
    chance: Floats
    """q / (p + q) at each row's inputs."""
    moved: Floats
    """(rows, a few): the standardised numbers that `chance` follows most, the first most."""

    @property
    def weights(self) -> Floats:
        """Those that carry each side to the shared distribution. They sum to 1 on each."""
        raw = np.where(self.away, 1 - self.chance, self.chance)
        return np.asarray(raw / np.bincount(self.away, raw)[self.away.astype(int)])


@dataclass(frozen=True)
class Term:
    """A statistic whose error is the sum of `influence` over the dataset's rows."""

    value: float
    influence: Floats

    def minus(self, other: "Term", times: float = 1.0) -> "Term":
        return Term(self.value - times * other.value, self.influence - times * other.influence)


@dataclass(frozen=True)
class Parts:
    """Rises in loss. The two parts add up to the total, or are undefined together."""

    comparisons: tuple[Comparison, ...]
    total: Estimate
    covariate: Estimate
    concept: Estimate
    concept_share: Estimate
    overlap: float
    """The least among the comparisons."""


@dataclass(frozen=True)
class Terms:
    comparison: Comparison
    total: Term
    concept: Term | None
    """None where the sides share too little."""
    variance_if_alike: float
    units: int
    """On the smaller side."""
    overlap: float


def losses(data: Dataset, rows: Ints, prediction: Floats) -> Floats:
    """1 for a wrong class, or the squared error."""
    if not data.classes:
        return np.asarray((data.y[rows] - prediction) ** 2)
    guess = prediction > 0.5 if prediction.ndim == 1 else prediction.argmax(axis=1)
    return np.asarray(guess != data.y[rows], dtype=float)


def terms_of(each: Comparison, data: Dataset) -> Terms:
    def spread(value: float, influence: Floats) -> Term:
        return Term(value, np.bincount(each.rows, influence, len(data)).astype(float))

    away, loss, unit, weights = each.away, each.loss, data.unit[each.rows], each.weights
    contrast = np.where(away, 1 / away.sum(), -1 / (~away).sum())
    means = np.where(away, loss[away].mean(), loss[~away].mean())
    total = spread(float(contrast @ loss), contrast * (loss - means))
    units = [count_distinct(unit[side]) for side in (away, ~away)]
    if_alike = standard_error((loss - means) / len(loss), unit) ** 2 * sum(units) ** 2
    overlap = min(1.0, overlap_terms(each.chance, away, np.ones(len(loss)))[0])
    effective = min(1 / (np.bincount(unit[s], weights[s]) ** 2).sum() for s in (away, ~away))
    shared = overlap >= _LEAST_OVERLAP and effective >= FEWEST_UNITS
    concept = spread(*_shared_rise(each, effective)) if shared else None
    return Terms(each, total, concept, if_alike / math.prod(units), min(units), overlap)


def _shared_rise(each: Comparison, effective: float) -> tuple[float, Floats]:
    """The coefficient of "away" in a weighted regression of the loss, and each row's influence.

    With exact weights it is the plain difference of weighted means. Estimated ones leave the sides
    a little unlike, and curves take up what that does to the loss: in π, in the prediction, and,
    since a fitted π blurs them, in the inputs that moved most.
    """
    size = int(np.clip(effective // 40, 2, 12))
    confidence = each.prediction if each.prediction.ndim == 1 else each.prediction.max(axis=1)
    root = np.sqrt(each.weights)
    # Ranks bunch the extremes together, and a squared error grows fastest there.
    odds = np.log(each.chance / (1 - each.chance).clip(1e-12)).clip(-12, 12)
    design = [curves(each.chance, size), curves(confidence, size), odds[:, None]]
    design += [np.vander(values, 5) for values in each.moved.T[: int(effective // 100)]]
    basis = orthonormal(root[:, None] * np.hstack(design))
    side, loss = (root * v - basis @ (basis.T @ (root * v)) for v in (each.away, each.loss))
    contrast = side / (side @ side)
    rise = float(contrast @ loss)
    leverage = ((basis**2).sum(axis=1) + side * contrast).clip(max=0.9)
    return rise, contrast * (loss - rise * side) / (1 - leverage)


def combine(terms: list[Terms], data: Dataset) -> Parts:
    """The average over comparisons, each weighted by its rows away."""
    sizes = np.array([each.comparison.away.sum() for each in terms])
    shares, rows = sizes / sizes.sum(), int(sizes.sum())
    spread = stats.t(min(each.units for each in terms) - 1)

    def average(parts: list[Term]) -> Term:
        value = float(shares @ [part.value for part in parts])
        return Term(value, shares @ np.array([part.influence for part in parts]))

    def estimate(term: Term, least_variance: float = 0.0) -> Estimate:
        error = standard_error(term.influence, data.unit)
        reach, tested = error * float(spread.ppf(0.975)), max(error, math.sqrt(least_variance))
        p_value = float(spread.sf(term.value / tested)) if tested else float(term.value <= 0)
        return Estimate(term.value, term.value - reach, term.value + reach, p_value, rows, error)

    total = average([each.total for each in terms])
    # A small side that was lucky also looks steady, so the test also takes the sides as alike.
    whole = estimate(total, float(shares**2 @ [each.variance_if_alike for each in terms]))
    covariate = concept = share = Estimate(math.nan, n=rows)
    if all(each.concept for each in terms):
        rise = average([each.concept for each in terms if each.concept])
        covariate, concept = estimate(total.minus(rise)), estimate(rise)
        if total.value > 0:
            ratio = rise.value / total.value
            share = estimate(Term(ratio, rise.minus(total, ratio).influence / total.value))
    comparisons = tuple(each.comparison for each in terms)
    return Parts(comparisons, whole, covariate, concept, share, min(t.overlap for t in terms))
