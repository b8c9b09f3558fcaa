"""One method's calibration and error rates: overall, by environment and by confounder."""

import math
from dataclasses import dataclass, replace
from typing import Self, get_args

import numpy as np

from auditor.api import Dataset, Estimate, Measure, Predictions, Scale, SplitKind
from auditor_plugins.checks.calibration.error_curve import (
    ErrorCurve,
    as_probabilities,
    average,
    commonest_classes,
)
from auditor_plugins.checks.calibration.rates import error_rates
from auditor_plugins.checks.calibration.strata import (
    FEWEST_SHOWN,
    Stratum,
    confounder_strata,
    environment_strata,
    scored_in,
)
from auditor_plugins.checks.reliance.scored import Scored

# Predictions this close count as the same, as a share of the target's typical deviation.
_SAME_PREDICTION = 0.1


def typical_deviation(data: Dataset) -> float:
    """The target's mean absolute deviation, which is small for a rare class."""
    if data.task != "multiclass":
        return float(np.abs(data.y - data.y.mean()).mean())
    shares = np.sort(np.bincount(data.y))[-6:] / len(data)
    return float((2 * shares * (1 - shares)).mean())


@dataclass(frozen=True)
class Line:
    """`rates` has a `calibration_gap` where the stratum could be compared with other rows."""

    stratum: Stratum
    rates: dict[str, Estimate]
    elsewhere: float
    """For an environment, the most that the calibration error can be in those other rows."""


@dataclass(frozen=True)
class Card:
    method: str
    scale: Scale
    lines: tuple[Line, ...]
    """Those for all rows come first."""

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset) -> Self:
        scale = predictions.scale if data.classes else "mean"
        if scale == "score":
            predictions = _on_one_curve(predictions, data)
        everything = Scored.once(data, predictions)
        classes = commonest_classes(everything)
        strata = [
            Stratum(scored, kind)
            for kind in get_args(SplitKind)
            if (scored := scored_in(data, predictions, kind)) and scored.units >= FEWEST_SHOWN
        ]
        strata += environment_strata(data, predictions) + confounder_strata(everything)

        step = _SAME_PREDICTION * typical_deviation(data) or 1.0

        def line(stratum: Stratum) -> Line:
            rates, elsewhere = {}, math.nan
            if scale == "mean":
                rates["calibration_error"] = ErrorCurve.of(stratum.scored, classes).length()
                if stratum.pairs and stratum.environment is not None:
                    others = [ErrorCurve.of(other, classes).length() for _, other in stratum.pairs]
                    elsewhere = max(each.high for each in others)
            if scale != "label" and stratum.pairs:
                gaps = [ErrorCurve.between(*pair, classes, step) for pair in stratum.pairs]
                rates["calibration_gap"] = replace(
                    average(gaps).length(), n=len(stratum.scored.rows)
                )
            rates |= error_rates(stratum.scored, scale)
            return Line(replace(stratum, pairs=()), rates, elsewhere)

        return cls(predictions.request.method, scale, tuple(map(line, strata)))

    def measures(self) -> list[Measure]:
        """A confounder's stratum follows the name, as in "bias[up to 50]"."""
        return [
            Measure.of(
                name if line.stratum.confounder is None else f"{name}[{line.stratum.level}]",
                estimate,
                method=self.method,
                split=line.stratum.split,
                environment=line.stratum.environment,
                confounder=line.stratum.confounder,
            )
            for line in self.lines
            for name, estimate in line.rates.items()
        ]


def _on_one_curve(predictions: Predictions, data: Dataset) -> Predictions:
    """With scores turned into probabilities, so that strata can be compared at the same score."""
    chances = as_probabilities(Scored.of(data, predictions, list(predictions.fits))).prediction
    ends = np.cumsum([len(fit.split.test) for fit in predictions.fits])
    parts = zip(predictions.fits, np.split(chances, ends[:-1]), strict=True)
    fits = tuple(replace(fit, outputs={"prediction": part}) for fit, part in parts)
    return replace(predictions, fits=fits)
