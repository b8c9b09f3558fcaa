"""The groups of rows whose calibration is reported, each with the rows that it is compared with.

Both sides of a comparison are scored by models that were trained on the same environments. A
model that learned from few rows is worse than one that learned from many, wherever it is used.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Estimate,
    Floats,
    Ints,
    Mask,
    Predictions,
    Scale,
    SplitKind,
    Threshold,
)
from auditor.api.predicted_rows import PredictedRows, judged_split, training_doubt
from auditor.api.stats import (
    FEWEST_UNITS,
    THRESHOLD,
    Bins,
    Glm,
    curves,
    effective_units,
    rows_by_group,
    weights_at,
)
from auditor.api.thresholds import given_thresholds
from auditor_plugins.checks.calibration.agreement import Agreement, Pair, exponential, log_odds_gap
from auditor_plugins.checks.calibration.error_curve import ErrorCurve, average, spline_size

_FEWEST_SHOWN = 5
_FEWEST_IN_A_PAIR = 10
_MOST_ENVIRONMENTS = 30
_MOST_LEVELS = 10
_MOST_CLASSES = 6
# Predictions this close count as the same, as a share of the target's typical deviation.
_SAME_PREDICTION = 0.1
# A score with fewer values is a count of points, and no percentage.
_FEWEST_PERCENTAGES = 20
_PERCENT_SLOPES = (0.5, 1.5)
_NO_GAP = Estimate(0.0)


@dataclass(frozen=True, eq=False)
class Stratum:
    """With no environment and no `column`, it is every row of its `split`."""

    scored: PredictedRows
    split: SplitKind | None = None
    environment: str | None = None
    column: str | None = None
    """A confounder."""
    level: str | None = None
    pairs: tuple[Pair, ...] = ()
    """Its own rows and those to compare with, for each set of models. Empty if there are few."""
    against: str = ""
    rates: dict[str, Estimate] = field(default_factory=dict)
    """By the names of their measures. Only a stratum that had `pairs` has a `calibration_gap`."""
    error_elsewhere: float = math.nan
    """For an environment outside the judged split, the most that the calibration error can be in
    those other rows."""
    agreements: tuple[Agreement, ...] = ()
    """One, or one for each of several classes. None unless the predictions are means."""
    odds_gaps: tuple[Estimate, ...] = ()
    """Likewise, the log odds ratio against those other rows. None for a numeric target."""
    level_gap: Estimate = _NO_GAP
    """How much higher its mean outcome is than in those other rows, at the same prediction."""

    @property
    def can_be_judged(self) -> bool:
        """Whether its predictions can be set against its own outcomes."""
        return bool(self.agreements) and self.scored.units >= FEWEST_UNITS

    @property
    def was_compared(self) -> bool:
        gap = self.rates.get("calibration_gap")
        return gap is not None and not gap.undefined_because

    @property
    def label(self) -> str:
        if self.column is not None:
            return f"{self.column}: {self.level}"
        if self.environment is not None:
            return f"{self.environment} (new)" if self.split == "ood" else self.environment
        if self.scored.rows.external:
            return "All rows"
        return "All left-out environments" if self.split == "ood" else "All rows in distribution"

    @property
    def place(self) -> str:
        """For a sentence."""
        if self.column is not None:
            return f'where "{self.column}" is {self.level}'
        return f'in "{self.environment}"'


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
    """As from `training_doubt`."""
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
        sides = _by_split(bare, predictions)
        classes = np.array([1])
        if sides[kind].prediction.ndim > 1:
            classes = np.argsort(-np.bincount(data.y, data.weight))[:_MOST_CLASSES]
        step = _SAME_PREDICTION * data.task.typical_deviation(data.y, data.weight) or 1.0

        def measured(groups: Iterable[Stratum]) -> list[Stratum]:
            shown = (each for each in groups if each.scored.units >= _FEWEST_SHOWN)
            cut = threshold.cut if threshold else THRESHOLD
            return [_measured(each, scale, classes, step, cut) for each in shown]

        def highest_error(other: PredictedRows) -> float:
            return ErrorCurve.of(other, classes).length().high if scale == "mean" else math.nan

        # Strata are made one at a time, since each holds all the rows that it is compared with.
        strata = measured(Stratum(scored, split) for split, scored in sides.items())
        strata += measured(_environment_strata(bare, predictions, kind, highest_error))
        if not data.z.columns.empty:
            numbered = replace(bare, row=np.arange(len(data)))
            scored = PredictedRows.of(numbered, predictions, kind if kind == "ood" else None)
            strata += measured(_column_strata(scored, data.z.take(scored.rows.row)))
        judged = [each for each in strata if each.split == kind]
        whole, places = next(iter(judged), None), judged[1:]
        if whole and not places and scale == "mean":
            places = measured(_by_environment(whole, data))
        return cls(
            predictions.request.method,
            scale,
            strata,
            tuple(data.classes[each] for each in classes) if data.classes else (),
            whole,
            places,
            training_doubt(data, predictions),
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


def _measured(stratum: Stratum, scale: Scale, classes: Ints, step: float, cut: float) -> Stratum:
    """With its rates, and without the rows that it was compared with."""
    scored, rates = stratum.scored, {}
    agreements: list[Agreement] = []
    odds_gaps, level_gap = [], _NO_GAP
    if scale == "mean":
        rates["calibration_error"] = ErrorCurve.of(scored, classes).length()
        agreements = [Agreement.of(scored, position) for position in classes]
    if scale != "label" and stratum.pairs:
        gap = average([ErrorCurve.between(*pair, classes, step) for pair in stratum.pairs])
        rates["calibration_gap"] = replace(gap.length(), n=len(scored.rows))
        level_gap = gap.level(0) if scored.prediction.ndim == 1 else _NO_GAP
        for number, position in enumerate(classes if scored.rows.classes else ()):
            # The curve's test holds with few events, where one of an odds ratio does not.
            p_value = gap.level(number).p_value
            odds_gaps.append(replace(log_odds_gap(stratum.pairs, position), p_value=p_value))
    if scored.prediction.ndim == 1:
        rates |= _plain_measures(agreements, odds_gaps, stratum, scale)
    rates |= _error_rates(scored, scale, cut)
    return replace(
        stratum,
        pairs=(),
        rates={name: rate.unpaired() for name, rate in rates.items()},
        agreements=tuple(agreements),
        odds_gaps=tuple(odds_gaps),
        level_gap=level_gap,
    )


def _plain_measures(
    agreements: list[Agreement], odds_gaps: list[Estimate], stratum: Stratum, scale: Scale
) -> dict[str, Estimate]:
    """Of a number, or of two classes. Bias is the mean prediction less the mean outcome."""
    rows, rates = stratum.scored.rows, {}
    # Scores were turned into the shares of these very rows, so over all of them they have no bias.
    if scale == "mean" or (scale == "score" and (stratum.environment or stratum.column)):
        rates["bias"] = Estimate.mean(stratum.scored.prediction - rows.y, rows.unit, rows.weight)
    for each in agreements:
        if rows.classes:
            rates["observed_expected"] = each.observed_expected
        rates["calibration_slope"] = each.slope
    if odds_gaps:
        rates["gap_odds_ratio"] = exponential(odds_gaps[0])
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


def _by_split(data: Dataset, predictions: Predictions) -> dict[SplitKind, PredictedRows]:
    kinds = sorted({fit.split.kind for fit in predictions.fits})
    return {kind: PredictedRows.of(data, predictions, kind) for kind in kinds}


def shown_environments(data: Dataset) -> list[int]:
    """The held-out ones and then the largest, in their own order."""
    sizes = np.bincount(data.environment)
    order = sorted(range(len(sizes)), key=lambda code: (code not in data.held_out, -sizes[code]))
    return sorted(order[:_MOST_ENVIRONMENTS]) if len(sizes) > 1 else []


def _environment_strata(
    data: Dataset,
    predictions: Predictions,
    judged: SplitKind,
    highest_error: Callable[[PredictedRows], float],
) -> Iterator[Stratum]:
    """A new environment against the training ones, and any that is never new against the rest."""
    shown = shown_environments(data)
    for left_out in dict.fromkeys(fit.split.left_out for fit in predictions.fits):
        fits = predictions.leaving_out(left_out)
        sides, shared = _by_split(data, fits), fits.in_shared_windows().by_window()
        home, away = sides.get("id"), sides.get("ood")
        windows = [
            sides if len(each.fits) == len(fits.fits) else _by_split(data, each)
            for each in shared.values()
        ]
        # Every new environment is compared with the very same rows.
        homes: dict[int, float] = {}
        for code in shown:
            name = data.environments[code]
            if away and code in left_out:
                own = away.take(away.rows.environment == code)
                parts = (
                    own if each is sides else each["ood"].take(each["ood"].rows.environment == code)
                    for each in windows
                )
                pairs = _testable([(a, each["id"]) for a, each in zip(parts, windows, strict=True)])
                stratum = Stratum(
                    own, "ood", name, pairs=pairs, against="the training environments"
                )
                if pairs and judged != "ood":
                    homes |= {id(b): highest_error(b) for _, b in pairs if id(b) not in homes}
                    stratum = replace(stratum, error_elsewhere=max(homes[id(b)] for _, b in pairs))
                yield stratum
            elif home and (data.held_out or predictions.supplied):
                inside = home.rows.environment == code
                own, pairs = home.take(inside), _against_the_rest(home, inside)
                stratum = Stratum(own, "id", name, pairs=pairs, against="the other environments")
                if pairs and judged != "id":
                    stratum = replace(
                        stratum, error_elsewhere=max(highest_error(b) for _, b in pairs)
                    )
                yield stratum


def _by_environment(whole: Stratum, data: Dataset) -> Iterator[Stratum]:
    parts = rows_by_group(whole.scored.rows.environment)
    for code in filter(parts.__contains__, shown_environments(data)):
        yield Stratum(whole.scored.take(parts[code]), whole.split, data.environments[code])


def _column_strata(scored: PredictedRows, z: pd.DataFrame) -> Iterator[Stratum]:
    """Each common level of a category, or each third of a number's range, against the rest."""
    for name, values in z.items():
        bins = Bins.of(values, 5 if values.nunique() <= 5 else 3, _MOST_LEVELS, scored.rows.weight)
        for level, inside in bins.masks(scored.rows.unit, _FEWEST_SHOWN):
            own, pairs = scored.take(inside), _against_the_rest(scored, inside)
            yield Stratum(own, None, None, str(name), level, pairs, "the other rows")


def _against_the_rest(scored: PredictedRows, inside: Mask) -> tuple[Pair, ...]:
    models = ((rows, inside[rows]) for rows in rows_by_group(scored.model).values())
    return _testable([(scored.take(rows[own]), scored.take(rows[~own])) for rows, own in models])


def _testable(pairs: list[Pair]) -> tuple[Pair, ...]:
    sizes = [min(a.units, b.units) for a, b in pairs]
    kept = [(p, size) for p, size in zip(pairs, sizes, strict=True) if size >= _FEWEST_IN_A_PAIR]
    return tuple(pair for pair, _ in kept) if sum(s for _, s in kept) >= FEWEST_UNITS else ()
