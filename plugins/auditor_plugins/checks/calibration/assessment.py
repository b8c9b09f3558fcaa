"""One method's calibration and error rates, in all its rows and in each stratum of them."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    Predictions,
    Scale,
    SplitKind,
    Threshold,
)
from auditor.api.predicted_rows import PredictedRows, judged_split
from auditor.api.stats import (
    THRESHOLD,
    Glm,
    curves,
    effective_units,
    weights_at,
)
from auditor.api.thresholds import given_thresholds
from auditor_plugins.checks.calibration.agreement import Agreement, exponential
from auditor_plugins.checks.calibration.error_curve import ErrorCurve, average, spline_size
from auditor_plugins.checks.calibration.odds_gap import OddsGap
from auditor_plugins.checks.calibration.strata import (
    FEWEST_SHOWN,
    NO_GAP,
    Stratum,
    by_environment,
    by_split,
    column_strata,
    environment_strata,
)
from auditor_plugins.shared.doubts import score_doubt

_MOST_CLASSES = 6
# Predictions this close count as the same, as a share of the target's typical deviation.
_SAME_PREDICTION = 0.1
# A score with fewer values is a count of points, and no percentage.
_FEWEST_PERCENTAGES = 20
_PERCENT_SLOPES = (0.5, 1.5)


@dataclass(frozen=True)
class Assessment:
    """One method's calibration and error rates. The strata of all rows come first."""

    method: str
    scale: Scale
    strata: list[Stratum]
    classes: tuple[str, ...]
    """Those that `agreements` and `odds_gaps` are about."""
    whole: Stratum | None
    """The rows that show whether it works here, unless they are too few."""
    places: list[Stratum]
    """Each environment's part of those rows."""
    doubt: tuple[str, str] | None
    """As from `score_doubt`."""
    marginalised: bool
    """Whether it averages over confounders."""
    as_percent: Agreement | None
    """If its scores could be percentages, how they would then agree with the outcomes. If
    they also act like risks, they are assessed as such, and `scale` is "mean"."""
    threshold: Threshold | None
    """The user's first, at which the error rates are taken."""

    @classmethod
    def of(cls, predictions: Predictions, data: Dataset) -> Self:
        scale = predictions.scale if data.classes else "mean"
        kind, as_percent = judged_split(data, predictions), None
        threshold = next(iter(given_thresholds(data, predictions)), None)
        if scale == "score":
            as_percent = _as_percent(predictions, data, kind)
            if as_percent and _acts_like_risks(predictions.scored(kind), as_percent):
                parts = [fit.outputs["prediction"] / 100 for fit in predictions.fits]
                scale, predictions = "mean", _with_outputs(predictions, parts)
                threshold = threshold and replace(threshold, cut=threshold.cut / 100)
            else:
                predictions = _as_probabilities(predictions, data)
        # Taking rows is quicker with no columns.
        bare = replace(data.without_inputs(), subgroups=pd.DataFrame())
        sides = by_split(bare, predictions)
        classes = np.array([1])
        if sides[kind].prediction.ndim > 1:
            classes = np.argsort(-np.bincount(data.y, data.weight))[:_MOST_CLASSES]
        step = _SAME_PREDICTION * data.task.typical_deviation(data.y, data.weight) or 1.0

        def measured(groups: Iterable[Stratum]) -> list[Stratum]:
            shown = (each for each in groups if each.scored.units >= FEWEST_SHOWN)
            cut = threshold.cut if threshold else THRESHOLD
            return [_measured(each, scale, classes, step, cut) for each in shown]

        def highest_error(other: PredictedRows) -> float:
            return ErrorCurve.of(other, classes).length().high if scale == "mean" else math.nan

        # Strata are made one at a time, since each holds all the rows that it is compared with.
        strata = measured(Stratum(scored, split) for split, scored in sides.items())
        strata += measured(environment_strata(bare, predictions, kind, highest_error))
        if not data.z.columns.empty:
            numbered = replace(bare, row=np.arange(len(data)))
            scored = PredictedRows.of(numbered, predictions, kind if kind == "ood" else None)
            strata += measured(column_strata(scored, data.z.take(scored.rows.row)))
        judged = [each for each in strata if each.split == kind]
        whole, places = next(iter(judged), None), judged[1:]
        if whole and not places and scale == "mean":
            own = (e for e in by_environment(whole, data) if e.scored.units >= FEWEST_SHOWN)
            places = [_against_outcomes(each, classes) for each in own]
        return cls(
            predictions.request.method,
            scale,
            strata,
            tuple(data.classes[each] for each in classes) if data.classes else (),
            whole,
            places,
            score_doubt(data, predictions),
            predictions.marginalised and not data.z.columns.empty,
            as_percent,
            threshold,
        )


def _as_percent(predictions: Predictions, data: Dataset, kind: SplitKind) -> Agreement | None:
    scored = PredictedRows.of(data, predictions, kind)
    values, stated = np.unique(scored.prediction), data.roles.scale_of(predictions.request.method)
    if stated or len(values) < _FEWEST_PERCENTAGES or values[0] < 0 or values[-1] > 100:
        return None
    return Agreement.of(replace(scored, prediction=scored.prediction / 100), 1)


def _acts_like_risks(values: Floats, as_percent: Agreement) -> bool:
    """Risks have decimals, which points lack, and rise in step with the log-odds.

    A percentile, or a score scaled to this range, may do both, but then lies about its middle.
    """
    in_step = _PERCENT_SLOPES[0] < as_percent.slope.value < _PERCENT_SLOPES[1]
    return in_step and bool((values % 1).any()) and abs(as_percent.expected - 0.5) > 0.1


def _as_probabilities(predictions: Predictions, data: Dataset) -> Predictions:
    """Scores that only rank, as the share of positives among all rows that score alike."""
    rows = np.concatenate([fit.split.test for fit in predictions.fits])
    scores = [fit.outputs["prediction"] for fit in predictions.fits]
    weights = weights_at(data.weight, rows)
    size = spline_size(round(effective_units(data.unit[rows], weights)))
    basis = curves(np.concatenate(scores), size)
    chances = Glm.fit(basis, data.y[rows], "identity", weights=weights).margin.clip(0, 1)
    ends = np.cumsum([len(each) for each in scores])
    return _with_outputs(predictions, np.split(chances, ends[:-1]))


def _with_outputs(predictions: Predictions, parts: Sequence[Floats]) -> Predictions:
    fits = zip(predictions.fits, parts, strict=True)
    return replace(predictions, fits=tuple(replace(f, outputs={"prediction": p}) for f, p in fits))


def _against_outcomes(stratum: Stratum, classes: Ints) -> Stratum:
    """With how its predictions agree with its own outcomes."""
    error = ErrorCurve.of(stratum.scored, classes).length()
    agreements = tuple(Agreement.of(stratum.scored, position) for position in classes)
    return replace(stratum, rates={"calibration_error": error}, agreements=agreements)


def _measured(stratum: Stratum, scale: Scale, classes: Ints, step: float, cut: float) -> Stratum:
    """With its rates, and without the rows that it was compared with."""
    stratum = _against_outcomes(stratum, classes) if scale == "mean" else stratum
    scored, rates, odds_gaps, level_gap = stratum.scored, dict(stratum.rates), [], NO_GAP
    if scale != "label" and stratum.pairs:
        gap = average([ErrorCurve.between(*pair, classes, step) for pair in stratum.pairs])
        rates["calibration_gap"] = replace(gap.length(), n=len(scored.rows))
        level_gap = gap.level(0) if scored.prediction.ndim == 1 else NO_GAP
        for number, position in enumerate(classes if scored.rows.classes else ()):
            # The curve's tests hold with few events, where those of an odds ratio do not.
            odds = OddsGap.of(stratum.pairs, position)
            level = replace(odds.level, p_value=gap.level(number).p_value)
            p_value = max(odds.tilt.tested("either").p_value, rates["calibration_gap"].p_value)
            odds_gaps.append(replace(odds, level=level, tilt=replace(odds.tilt, p_value=p_value)))
    if scored.prediction.ndim == 1:
        rates |= _plain_measures(odds_gaps, stratum, scale)
    rates |= _error_rates(scored, scale, cut)
    return replace(
        stratum,
        pairs=(),
        rates={name: rate.unpaired() for name, rate in rates.items()},
        odds_gaps=tuple(odds_gaps),
        level_gap=level_gap,
    )


def _plain_measures(
    odds_gaps: list[OddsGap], stratum: Stratum, scale: Scale
) -> dict[str, Estimate]:
    """Of a number, or of two classes. Bias is the mean prediction less the mean outcome."""
    rows, rates = stratum.scored.rows, {}
    # Scores were turned into the shares of these very rows, so over all of them they have no bias.
    if scale == "mean" or (scale == "score" and (stratum.environment or stratum.column)):
        rates["bias"] = Estimate.mean(stratum.scored.prediction - rows.y, rows.unit, rows.weight)
    for each in stratum.agreements:
        if rows.classes:
            rates["observed_expected"] = each.observed_expected
        rates["calibration_slope"] = each.slope
    if odds_gaps:
        rates["gap_odds_ratio"] = exponential(odds_gaps[0].level)
    return rates


def _error_rates(scored: PredictedRows, scale: Scale, cut: float) -> dict[str, Estimate]:
    rows, prediction = scored.rows, scored.prediction
    if not rows.classes:
        errors = np.abs(prediction - rows.y)
        return {"mean_absolute_error": Estimate.mean(errors, rows.unit, rows.weight)}
    if scale == "score":
        return {}
    called = rows.task.decide(prediction, cut)
    right = called == rows.y
    rates = {"error_rate": Estimate.share(~right, rows.unit, rows.weight)}
    if rows.task.is_binary:
        among = {
            "sensitivity": rows.y == 1,
            "specificity": rows.y == 0,
            "positive_predictive_value": called == 1,
            "negative_predictive_value": called == 0,
        }
        for name, marked in among.items():
            own = np.flatnonzero(marked)
            rates[name] = Estimate.share(right[own], rows.unit[own], weights_at(rows.weight, own))
    return rates
