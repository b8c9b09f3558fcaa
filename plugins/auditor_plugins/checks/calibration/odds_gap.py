"""How a class's odds differ between two sides at the same prediction.

The odds ratio is Mantel and Haenszel's, over narrow bands of the prediction. Each side counts by
the precision of its rows, whatever the size of the population that they stand for.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from auditor.api import Estimate, Floats, Mask
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import effective_units, gapless, log_odds, outcome_weights
from auditor_plugins.checks.calibration.agreement import one_outcome
from auditor_plugins.checks.calibration.error_curve import steps_from_median

Pair = tuple[PredictedRows, PredictedRows]
"""A group's rows and those that it is compared with, scored by models with the same training."""

# In log-odds. Rows whose predictions fall in one band this wide are compared with each other.
_BAND = 0.25
_NOTHING_ALIKE = "no rows with like predictions differ in outcome"


@dataclass(frozen=True)
class OddsGap:
    """In log odds ratios."""

    level: Estimate
    """Over all predictions."""
    tilt: Estimate
    """How far those of the lower and the higher predictions lie either side of it, as a root mean
    square. They cancel in `level` where the two sides differ in slope."""
    halves: tuple[float, float] = (math.nan, math.nan)
    """Those two."""

    @classmethod
    def of(cls, pairs: tuple[Pair, ...], position: int) -> Self:
        sides = [side for pair in pairs for side in pair]
        outcomes = zip(*(one_outcome(side, position) for side in sides), strict=True)
        y, prediction = (np.concatenate(parts) for parts in outcomes)
        number = np.repeat(np.arange(len(sides)), [len(side.rows) for side in sides])
        unit, inside = np.concatenate([side.rows.unit for side in sides]), 1 - (number & 1)
        weights = np.concatenate([outcome_weights(each.rows.y, each.rows.weight) for each in sides])
        margin = log_odds(prediction)
        band = steps_from_median(margin, _BAND)
        band = gapless((band - band.min()) * len(pairs) + (number >> 1))
        cell = 4 * band + 2 * inside + (y > 0)
        mass, margins = (
            np.bincount(cell, each, 4 * band.max() + 4).reshape(-1, 4).T.astype(float)
            for each in (weights, weights * margin)
        )
        units = effective_units(unit, weights)

        def estimate(value: float, moved: Floats, least_error: float) -> Estimate:
            seen = Estimate.of(value, weights * moved.T.ravel()[cell], unit).standard_error
            return Estimate.normal(value, max(seen, least_error), int(inside.sum()), units)

        bands, unknown = _Bands(mass, margins), Estimate.undefined(_NOTHING_ALIKE, len(y))
        information = bands.information
        if (total := information.sum()) <= 0:
            return cls(unknown, unknown)
        level = estimate(*bands.log_ratio(np.ones(len(information), dtype=bool)))
        is_high = information.cumsum() - information / 2 > total / 2
        if not min(information[is_high].sum(), information[~is_high].sum()) > 0:
            return cls(level, unknown)
        share = float(information[is_high].sum() / total)
        scale = math.sqrt(share * (1 - share))
        low, high = bands.log_ratio(~is_high), bands.log_ratio(is_high)
        tilt = estimate(high[0] - low[0], high[1] - low[1], math.hypot(low[2], high[2]))
        return cls(level, tilt * scale, (low[0], high[0]))


class _Bands:
    """The sums of the weights and of the predicted log-odds, each (4, bands).

    A cell is a band's rows of one side and one outcome. In the order d, c, b, a, the cells a and b
    are inside, and a and c are cases.
    """

    def __init__(self, mass: Floats, margins: Floats) -> None:
        self._mass, self._totals = mass, mass.sum(axis=0)
        d, c, b, a = self._shares = mass / self._totals
        side = np.array([[0], [0], [1], [1]]) - (a + b)
        pull = side * (a + c) * (b + d)
        self.information: Floats = (pull * side * mass).sum(axis=0)
        # Within a band one side's predictions may still be the higher, which is no gap.
        self._lead = (pull * margins).sum(axis=0)

    def log_ratio(self, among: Mask) -> tuple[float, Floats, float]:
        """Its value, how far a row of each cell moves it, and the least standard error it has."""
        (d, c, b, a), totals = self._shares, self._totals * among
        # Half an event on each side keeps the ratio finite.
        higher, lower = float(totals @ (a * d)) + 0.5, float(totals @ (b * c)) + 0.5
        moved = np.array([a / higher, -b / lower, -c / lower, d / higher]) * among
        moved -= (moved * self._mass).sum(axis=0) / self._totals
        lead = float(self._lead[among].sum() / self.information[among].sum())
        # A side with no events shows no spread at all.
        return math.log(higher / lower) - lead, moved, math.sqrt((1 / higher + 1 / lower) / 2)
