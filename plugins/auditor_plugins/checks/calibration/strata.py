"""The groups of rows whose calibration is reported, each with the rows that it is compared with.

Both sides of a comparison are scored by models that were trained on the same environments. A
model that learned from few rows is worse than one that learned from many, wherever it is used.
"""

import math
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    Predictions,
    Scale,
    SplitKind,
    count_distinct,
)
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import FEWEST_UNITS, Bins, curves, orthonormal
from auditor_plugins.checks.calibration.error_curve import ErrorCurve, average, spline_size

_FEWEST_SHOWN = 5
_FEWEST_IN_A_PAIR = 10
_MOST_ENVIRONMENTS = 30
_MOST_LEVELS = 10
_MOST_CLASSES = 6
# Predictions this close count as the same, as a share of the target's typical deviation.
_SAME_PREDICTION = 0.1

_Pair = tuple[PredictedRows, PredictedRows]


@dataclass(frozen=True, eq=False)
class Stratum:
    """With no environment and no confounder, it is every row of its `split`."""

    scored: PredictedRows
    split: SplitKind | None = None
    environment: str | None = None
    confounder: str | None = None
    level: str = ""
    pairs: tuple[_Pair, ...] = ()
    """Its own rows and those to compare with, for each set of models. Empty if there are few."""
    against: str = ""
    rates: dict[str, Estimate] = field(default_factory=dict)
    """By the names of their measures. Only a stratum that had `pairs` has a `calibration_gap`."""
    error_elsewhere: float = math.nan
    """For an environment, the most that the calibration error can be in those other rows."""

    @property
    def label(self) -> str:
        if self.confounder is not None:
            return f"{self.confounder}: {self.level}"
        if self.environment is not None:
            return f"{self.environment} (new)" if self.split == "ood" else self.environment
        return "All new environments" if self.split == "ood" else "All rows in distribution"

    @property
    def place(self) -> str:
        """For a sentence."""
        if self.confounder is not None:
            return f'where "{self.confounder}" is {self.level}'
        return f'in "{self.environment}"'


@dataclass(frozen=True)
class Assessment:
    """One method's calibration and error rates. The strata of all rows come first."""

    method: str
    scale: Scale
    strata: list[Stratum]

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset) -> Self:
        scale = predictions.scale if data.classes else "mean"
        # A marginalised prediction is off within each stratum on purpose, and advice to
        # recalibrate it there would put the confounder back.
        outputs = [fit.outputs["prediction"] for fit in predictions.fits]
        if scale == "score":
            outputs = _as_probabilities(outputs, predictions, data)
        parts = zip(predictions.fits, outputs, strict=True)
        fits = tuple(replace(fit, outputs={"prediction": output}) for fit, output in parts)
        predictions = replace(predictions, fits=fits)

        everything = PredictedRows.of(data, predictions)
        strata = [Stratum(scored, kind) for kind, scored in _by_split(data, predictions).items()]
        strata += _environment_strata(data, predictions) + _confounder_strata(everything)
        classes = np.arange(0)
        if everything.prediction.ndim > 1:
            classes = np.argsort(-np.bincount(everything.rows.y))[:_MOST_CLASSES]
        step = _SAME_PREDICTION * data.task.typical_deviation(data.y) or 1.0
        shown = (each for each in strata if each.scored.units >= _FEWEST_SHOWN)
        measured = [_measured(each, scale, classes, step) for each in shown]
        return cls(predictions.request.method, scale, measured)


def _as_probabilities(
    scores: list[Floats], predictions: Predictions, data: Dataset
) -> list[Floats]:
    """Each fit's scores that only rank, as the share of positives among all that score alike."""
    rows = np.concatenate([fit.split.test for fit in predictions.fits])
    size = spline_size(count_distinct(data.unit[rows]))
    basis = orthonormal(curves(np.concatenate(scores), size))
    chances = (basis @ (basis.T @ data.y[rows])).clip(0, 1)
    return np.split(chances, np.cumsum([len(each) for each in scores])[:-1])


def _measured(stratum: Stratum, scale: Scale, classes: Ints, step: float) -> Stratum:
    """With its rates, and without the rows that it was compared with."""
    rates, elsewhere = {}, math.nan
    if scale == "mean":
        rates["calibration_error"] = ErrorCurve.of(stratum.scored, classes).length()
        if stratum.pairs and stratum.environment is not None:
            others = [ErrorCurve.of(other, classes).length() for _, other in stratum.pairs]
            elsewhere = max(each.high for each in others)
    if scale != "label" and stratum.pairs:
        gap = average([ErrorCurve.between(*pair, classes, step) for pair in stratum.pairs])
        rates["calibration_gap"] = replace(gap.length(), n=len(stratum.scored.rows))
    rates |= _error_rates(stratum.scored, scale)
    return replace(stratum, pairs=(), rates=rates, error_elsewhere=elsewhere)


def _error_rates(scored: PredictedRows, scale: Scale) -> dict[str, Estimate]:
    """Bias is the mean prediction less the mean outcome."""
    rows, prediction = scored.rows, scored.prediction
    rates = {}
    if prediction.ndim == 1 and scale != "label":
        rates["bias"] = Estimate.mean(prediction - rows.y, rows.unit)
    if not rows.classes:
        error = Estimate.mean(np.abs(prediction - rows.y), rows.unit)
        return {**rates, "mean_absolute_error": error}
    if scale == "score":
        return rates
    called = rows.task.decide(prediction)
    right = called == rows.y
    rates["error_rate"] = Estimate.share(~right, rows.unit)
    if rows.task == "binary":
        among = {
            "sensitivity": rows.y == 1,
            "specificity": rows.y == 0,
            "positive_predictive_value": called == 1,
            "negative_predictive_value": called == 0,
        }
        rates |= {name: Estimate.share(right[own], rows.unit[own]) for name, own in among.items()}
    return rates


def _by_split(data: Dataset, predictions: Predictions) -> dict[SplitKind, PredictedRows]:
    kinds = sorted({fit.split.kind for fit in predictions.fits})
    return {kind: PredictedRows.of(data, predictions, kind) for kind in kinds}


def shown_environments(data: Dataset) -> list[int]:
    """The held-out ones and then the largest, in their own order."""
    sizes = np.bincount(data.environment)
    order = sorted(range(len(sizes)), key=lambda code: (code not in data.held_out, -sizes[code]))
    return sorted(order[:_MOST_ENVIRONMENTS]) if len(sizes) > 1 else []


def _environment_strata(data: Dataset, predictions: Predictions) -> list[Stratum]:
    """A new environment against the training ones, and any that is never new against the rest."""
    strata, shown = [], shown_environments(data)
    for left_out in dict.fromkeys(fit.split.left_out for fit in predictions.fits):
        sides = _by_split(data, predictions.leaving_out(left_out))
        home, away = sides.get("id"), sides.get("ood")
        for code in shown:
            name = data.environments[code]
            if away and code in left_out:
                own = away.take(away.rows.environment == code)
                pairs = _testable([(own, home)] if home else [])
                strata.append(Stratum(own, "ood", name, pairs=pairs, against="the training ones"))
            elif home and (data.held_out or predictions.supplied):
                inside = home.rows.environment == code
                own, pairs = home.take(inside), _against_the_rest(home, inside)
                strata.append(Stratum(own, "id", name, pairs=pairs, against="the other ones"))
    return strata


def _confounder_strata(scored: PredictedRows) -> list[Stratum]:
    """Each common level of a category, or each third of a number's range, against the rest."""
    strata = []
    for name, values in scored.rows.z.items():
        bins = Bins.of(values, 5 if values.nunique() <= 5 else 3, _MOST_LEVELS)
        for level, inside in bins.masks(scored.rows.unit, _FEWEST_SHOWN):
            own, pairs = scored.take(inside), _against_the_rest(scored, inside)
            strata.append(Stratum(own, None, None, str(name), level, pairs, "the other rows"))
    return strata


def _against_the_rest(scored: PredictedRows, inside: Mask) -> tuple[_Pair, ...]:
    models = (scored.model == model for model in np.unique(scored.model))
    return _testable([(scored.take(own & inside), scored.take(own & ~inside)) for own in models])


def _testable(pairs: list[_Pair]) -> tuple[_Pair, ...]:
    sizes = [min(a.units, b.units) for a, b in pairs]
    kept = [(p, size) for p, size in zip(pairs, sizes, strict=True) if size >= _FEWEST_IN_A_PAIR]
    return tuple(pair for pair, _ in kept) if sum(s for _, s in kept) >= FEWEST_UNITS else ()
