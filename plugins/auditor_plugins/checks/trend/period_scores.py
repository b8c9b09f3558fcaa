"""A model's scores and calibration in some stretch of its rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from auditor.api import Estimate, Floats, Ints
from auditor.api.stats import SCORE_NAMES, CalibrationLine, Link, gapless, log_odds
from auditor_plugins.checks.trend.histories import History

_FEWEST_FOR_AN_INTERVAL = 4


def ranking_score(history: History) -> str:
    """The name of the score that says how well it ranks. For classes it is an AUC of its own."""
    return "balanced_accuracy" if history.scale == "label" else history.rows.task.ranking


def ranking_words(history: History) -> str:
    return SCORE_NAMES[ranking_score(history)]


@dataclass(frozen=True)
class Stretch:
    history: History
    places: Ints
    """Rows are ranked within these."""
    position: int | None = None
    """Of the class whose calibration is measured, where there are several."""

    @classmethod
    def of(cls, whole: History, rows: Ints | slice, position: int | None = None) -> "Stretch":
        own = np.arange(len(whole))[rows]
        return cls(whole.take(own), whole.places[own], position)

    @cached_property
    def scores(self) -> dict[str, Estimate]:
        """That of ranking first."""
        history, rows = self.history, self.history.rows
        scored = rows.y, history.prediction, rows.unit, rows.weight, history.scale
        within = gapless(self.places * (history.fit.max() + 1) + history.fit)
        found = rows.task.scores(*scored, [ranking_score(history)], within)
        if history.scale == "mean":
            found |= rows.task.scores(*scored, ["brier", "r2"])
        return {name: _steady(estimate) for name, estimate in found.items()}

    @property
    def ranking(self) -> Estimate:
        return self.scores[ranking_score(self.history)]

    @cached_property
    def observed(self) -> Estimate:
        mean = self._mean(self.history.outcome(self.position)[0])
        return _steady(mean.as_share(mean.units) if self.history.rows.classes else mean)

    @cached_property
    def predicted(self) -> Estimate:
        return self._mean(self.history.outcome(self.position)[1])

    @property
    def mean_error(self) -> Estimate:
        """The outcome less its prediction."""
        return _steady(self._mean(np.subtract(*self.history.outcome(self.position))))

    @property
    def observed_expected(self) -> Estimate:
        observed = self._mean(self.history.outcome(self.position)[0])
        return _steady(observed / self.predicted).clipped(0)

    @cached_property
    def slope(self) -> Estimate:
        rows, (y, margin) = self.history.rows, self.history.outcome(self.position)
        link: Link = "logit" if rows.classes else "identity"
        margin = log_odds(margin) if rows.classes else margin
        return _steady(CalibrationLine.of(y, margin, rows.unit, link, rows.weight).slope)

    def calibration(self) -> dict[str, Estimate]:
        """By the names of their measures. Nothing for a model whose output claims none."""
        if self.history.scale != "mean" or len(self.history.rows.classes) > 2:
            return {}
        if self.history.rows.classes:
            return {"observed_expected": self.observed_expected, "calibration_slope": self.slope}
        return {"mean_error": self.mean_error, "calibration_slope": self.slope}

    def _mean(self, values: Floats) -> Estimate:
        return Estimate.mean(values, self.history.rows.unit, self.history.rows.weight)


def _steady(estimate: Estimate) -> Estimate:
    """A period may hold only a block or two of dependent rows, which give no useful interval."""
    if estimate.units >= _FEWEST_FOR_AN_INTERVAL:
        return estimate.unpaired()
    return Estimate(estimate.value, n=estimate.n)
