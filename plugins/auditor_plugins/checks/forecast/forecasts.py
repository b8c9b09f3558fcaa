"""One model's forecasts, and how such forecasts fared where the outcomes are known."""

import math
from dataclasses import dataclass, replace

import numpy as np

from auditor.api import Context, Dataset, Estimate, Floats, Predictions, Task, count_distinct
from auditor.api.dataset import FEWEST_SUBJECTS
from auditor.api.predicted_rows import training_doubt
from auditor.api.stats import FEWEST_UNITS, design_effect, sample_units
from auditor.api.thresholds import given_cut, given_thresholds
from auditor_plugins.checks.forecast.cases import (
    AllInputs,
    Cases,
    Labelled,
    labelled_cases,
    new_cases,
)
from auditor_plugins.checks.forecast.outcomes import margin_of, outcome_effect, possible_outcomes
from auditor_plugins.checks.forecast.scores import (
    Expected,
    Scoring,
    UnseenChange,
    expected_scores,
)
from auditor_plugins.checks.forecast.support import Support, measure_support

_FOLDS = 3
_ROWS_PER_FOLD = 8_000
_FEWEST_OF_CLASS = 5
# Rows times classes squared, which is the work of one environment's expected AUC.
_MOST_SCORED_CELLS, _AMPLE_SCORED_ROWS = 2_000_000, 200

_Distribution = tuple[Floats, Floats]
"""Distinct values in order, and the share of the weight before each and after the last."""


class NoForecastError(Exception):
    """Says why, as a clause."""


@dataclass(frozen=True)
class SiteForecast:
    """For one model, in one environment without outcomes."""

    name: str
    scores: dict[str, Estimate]
    """Where a score cannot be told, its interval is all that is possible."""
    drop: Estimate
    """From the labelled environments' mean, if the relation is unchanged. Its p-value is undefined
    where no drop may be claimed."""
    support: Support
    is_outside: bool
    drift: float
    """The largest gap between its predictions' distribution function and the labelled rows'."""
    mean_prediction: float


@dataclass(frozen=True)
class ModelForecast:
    method: str
    score: str
    """The one in which a drop is judged."""
    home: Estimate
    """Its mean within the labelled environments."""
    home_prediction: float
    threshold: float | None
    """The user's, at which accuracy is counted."""
    sites: list[SiteForecast]
    errors: list[float]
    """Observed less forecast, in each labelled environment that was treated as unlabelled."""
    doubt: str | None
    """Why the labelled rows may flatter the model, as a clause."""
    is_flattered: bool
    """Whether it is known to have been trained on them. Its forecasts then have no interval."""


def forecast_model(
    data: Dataset,
    predictions: Predictions,
    inputs: AllInputs,
    most_outside: float,
    context: Context,
) -> ModelForecast:
    """Raises `NoForecastError` if the rows do not allow one."""
    task, scale = data.task, predictions.scale
    assert data.unlabelled is not None
    if predictions.unlabelled is None:
        raise NoForecastError(
            "it gave no usable predictions there, for a reason that the notes give"
        )
    known = labelled_cases(data, predictions, inputs)
    new = _enough_of(new_cases(data, predictions.unlabelled, inputs), task, context.seed)
    if not _can_be_scored(known, task):
        raise NoForecastError("the rows with outcomes are too few, or too alike, to learn from")

    scoring = Scoring(task, scale, given_cut(data, predictions))
    names = scoring.names
    observed = {
        code: scoring.observed(site)
        for code, rows in known.by_environment().items()
        if _can_be_scored(site := known.take(rows), task)
    }
    at_home = [each[names[0]] for each in observed.values() or [scoring.observed(known)]]
    totals = np.bincount(known.environment, known.weight)
    home = Estimate.average(at_home, [totals[code] for code in observed] or [1])
    checked = _checked_forecasts(known, observed, inputs, scoring, context)
    changes = {name: UnseenChange.of(name, checked[name]) for name in names}

    possible = possible_outcomes(known, new, inputs.encoded, task, scale, context)
    margins = margin_of(known.prediction, task, scale), margin_of(new.prediction, task, scale)
    supports = measure_support(known, new, inputs, margins, context.seed)
    doubt = training_doubt(data, predictions)
    flattered = doubt is not None and data.roles.trained_on is not None
    usual = _distributions(known)
    sites = []
    for code, rows in new.by_environment().items():
        own, support = new.take(rows), supports[code]
        expected = expected_scores(own, possible.take(rows), scoring)
        if names[0] not in expected:
            continue
        outside = support.excess > most_outside
        scores = {
            name: _anything(each)
            if outside or flattered
            else changes[name].interval(each, support.scarcity, support.excess)
            for name in names
            if (each := expected.get(name))
        }
        drop = _drop(home, expected[names[0]], scores[names[0]], support)
        name, drift = data.unlabelled.environments[code], _drift(usual, _distributions(own))
        sites.append(SiteForecast(name, scores, drop, support, outside, drift, _mean(own)))
    if not sites:
        raise NoForecastError("the outcome is not expected to vary there")
    return ModelForecast(
        predictions.request.method,
        names[0],
        home,
        _mean(known),
        next((each.value for each in given_thresholds(data, predictions)), None),
        sites,
        [seen - each.value for each, seen in checked[names[0]]],
        doubt[0] if doubt else None,
        flattered,
    )


def _enough_of(new: Cases, task: Task, seed: int) -> Cases:
    """Without the environments that have too few predictions, and with no more than is needed."""
    each = max(_AMPLE_SCORED_ROWS, _MOST_SCORED_CELLS // max(3, len(task.classes)) ** 2)
    kept = [
        rows[sample_units(new.unit[rows], each, seed, fewest=FEWEST_UNITS)]
        for rows in new.by_environment().values()
        if count_distinct(new.unit[rows]) >= FEWEST_SUBJECTS
    ]
    if not kept:
        raise NoForecastError("its predictions are blank there")
    return new.take(np.concatenate(kept))


def _can_be_scored(cases: Labelled, task: Task) -> bool:
    if cases.units < FEWEST_UNITS:
        return False
    if task.classes:
        by_class = (cases.weight[cases.y == code] for code in np.unique(cases.y))
        sizes = (round(len(weights) / design_effect(weights), 6) for weights in by_class)
        return sum(size >= _FEWEST_OF_CLASS for size in sizes) > 1
    return bool(np.ptp(cases.y) > 0)


def _checked_forecasts(
    known: Labelled,
    observed: dict[int, dict[str, Estimate]],
    inputs: AllInputs,
    scoring: Scoring,
    context: Context,
) -> dict[str, list[tuple[Expected, float]]]:
    """By score, the forecast and the truth of each `observed` environment, its outcomes hidden."""
    checked: dict[str, list[tuple[Expected, float]]] = {name: [] for name in scoring.names}
    task, scale, sizes = scoring.task, scoring.scale, np.bincount(known.environment)
    by_size = sorted(observed, key=lambda code: -sizes[code])
    for fold in range(min(_FOLDS, len(by_size))):
        hidden = np.isin(known.environment, by_size[fold::_FOLDS])
        rest, own = (_sample(known.take(side), context.seed) for side in (~hidden, hidden))
        if not _can_be_scored(rest, task):
            continue
        possible = possible_outcomes(rest, own, inputs.encoded, task, scale, context)
        for code, rows in own.by_environment().items():
            site, there = own.take(rows), possible.take(rows)
            effect = outcome_effect(site.weight, there.errors(site.y, task))
            for name, each in expected_scores(site, there, scoring).items():
                if math.isfinite((seen := observed[code][name]).value):
                    each = replace(each, from_outcomes=effect * each.from_outcomes)
                    checked[name].append((_against_all(each, seen.n), seen.value))
    return checked


def _sample(cases: Labelled, seed: int) -> Labelled:
    return cases.take(
        sample_units(cases.unit, _ROWS_PER_FOLD, seed, cases.environment, FEWEST_UNITS)
    )


def _against_all(expected: Expected, rows: int) -> Expected:
    """For comparing a forecast from a sample with the observed score of all the `rows`."""
    share = expected.rows / rows
    luck = share * expected.from_outcomes + (1 - share) * expected.from_cases
    return replace(expected, rows=rows, from_outcomes=luck)


def _anything(expected: Expected) -> Estimate:
    low, high = {"r2": (math.nan, 1.0), "mse": (0.0, math.nan)}.get(expected.score, (0.0, 1.0))
    return Estimate(expected.value, low, high, n=expected.rows)


def _drop(home: Estimate, expected: Expected, forecast: Estimate, support: Support) -> Estimate:
    """It is tested only where the forecast's whole interval lies below the score at `home`."""
    variance = expected.from_cases + support.scarcity * expected.from_learning
    there = Estimate.normal(expected.value, math.sqrt(variance), expected.rows, expected.units)
    drop = replace(home - there, n=expected.rows)
    can_claim = forecast.high < home.value and expected.units >= FEWEST_UNITS
    return drop.tested("above") if can_claim else drop


def _distributions(cases: Cases) -> list[_Distribution]:
    """One for each column of the predictions."""
    found = []
    for values in cases.prediction.reshape(len(cases), -1).T:
        distinct, position = np.unique(values, return_inverse=True)
        mass = np.bincount(position, cases.weight)
        found.append((distinct, np.r_[0, mass.cumsum()] / mass.sum()))
    return found


def _drift(usual: list[_Distribution], own: list[_Distribution]) -> float:
    """Kolmogorov's distance, in the class where it is largest. SciPy's takes no weights."""
    gaps = []
    for (known, there), (values, here) in zip(usual, own, strict=True):
        before = known.searchsorted(values)
        through = before + (known[before.clip(max=len(known) - 1)] == values)
        gaps += [np.abs(there[before] - here[:-1]).max(), np.abs(there[through] - here[1:]).max()]
    return float(max(gaps))


def _mean(cases: Cases) -> float:
    """Of the predictions. Several classes have none."""
    if cases.prediction.ndim > 1:
        return math.nan
    return float(np.average(cases.prediction, weights=cases.weight))
