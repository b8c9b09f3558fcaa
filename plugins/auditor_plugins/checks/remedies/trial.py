"""One remedy, tried on one model: what it gains and costs."""

import math
from dataclasses import dataclass, field, replace
from functools import cache, reduce

import numpy as np

from auditor.api import (
    CheckContext,
    Dataset,
    Estimate,
    FitRequest,
    FittedRemedy,
    Floats,
    InputError,
    Ints,
    Predictions,
    Remedy,
    Step,
    Training,
    balancing_weights,
    count_units,
)
from auditor.api.stats import FEWEST_UNITS, effective_units_by, weights_at
from auditor_plugins.checks.remedies.folds import Folds, Losses

_CURVE = (0, 10, 25, 50, 100, 200, 400)
_MOST_FORMULAS = 40
# With more, a remedy that gains nothing is not fitted again just to learn what it would cost.
_MOST_ROWS_TO_REFIT_IN_VAIN = 20_000


@dataclass(frozen=True)
class Gain:
    """How much less a remedy loses than the model as it is."""

    before: float
    """The model's own loss."""
    saved: Estimate
    by_environment: dict[str, Estimate] = field(default_factory=dict)
    ranking: tuple[float, Estimate] | None = None
    """The score of ranks within environments, before and after."""
    beats_twin: bool = True
    """False if the same learner does about as well without the remedy."""


@dataclass(frozen=True)
class Result:
    sampled: Gain
    balanced: Gain | None = None
    """Where the confounders are unrelated to the target, for a remedy that removes confounding."""
    unbalanced_because: str | None = None
    cost: Estimate | None = None
    replaces_model: bool = False
    columns: tuple[str, ...] = ()
    """The covariates and confounders that it must be given."""
    outcomes: int = 0
    """The most that one site supplied."""
    pooled_rows: int = 0
    """For retraining, about the most rows that one site added to the training rows."""
    curve: dict[int, Estimate] = field(default_factory=dict)
    """The gain by the number of outcomes."""
    formulas: dict[str | None, str] = field(default_factory=dict)
    """By environment, or under None for all."""
    on_a_sample: bool = False
    """Whether the rows were too many for it to be fitted to, or scored on, them all."""


@dataclass(frozen=True)
class Trial(Step):
    """Gives a `Result`, or a sentence that says why there is none."""

    model: str
    remedy: str
    outcomes: int
    label: str = ""
    uses_torch: bool = False
    trains: str | None = None

    def run(self, data: Dataset, context: CheckContext) -> Result | str:
        remedy = next(each for each in context.remedies() if each.id == self.remedy)
        folds = Folds.judging(data, context.predictions[FitRequest(self.model)], context)
        if not folds.splits:
            return f"It needs {FEWEST_UNITS} independent rows with a prediction to learn from."
        if folds.kind == "id" and remedy.site_needs != "nothing":
            return "No environment could be left out."
        try:
            return _Attempt(remedy, folds, context, self.outcomes).result()
        except InputError as error:
            # The user did not ask for this fit, so it must not stop the audit.
            return error.message


class _Attempt:
    def __init__(self, remedy: Remedy, folds: Folds, context: CheckContext, outcomes: int) -> None:
        self._whole, folds = folds, folds.sampled()
        self._remedy, self._folds, self._context = remedy, folds, context
        self._data, self._obstacles = folds.data, list[str]()
        rows = np.concatenate([split.test for split in folds.splits])
        scored = self._data.environment[rows]
        halves = np.bincount(scored)[scored] // 2
        self._outcomes = min(outcomes, int(halves.max()))
        self._half_a_site = int(halves.max()) if remedy.site_needs == "retraining" else 0
        # The curve ends where most sites cannot supply more.
        usual = np.quantile(halves, 0.5, weights=folds.weights[rows], method="inverted_cdf")
        self._most_outcomes = max(int(usual), min(2 * outcomes, int(halves.max())))
        self._first = folds.training(folds.splits[0])
        request = remedy.amounts_to(self._first)
        self._made = context.predictions.get(request) if request else None
        self._fits = cache(lambda folds: folds.fit(remedy, self._fit))
        self._losses, self._twin = cache(self._score), cache(self._score_twin)

    def result(self) -> Result | str:
        remedy, folds, data = self._remedy, self._folds, self._data
        if self._made and (why := remedy.obstacle(self._first, self._context)):
            return why
        fitted = [] if self._made else [fit for fit, _ in self._fits(folds) if fit is not None]
        if not (self._made or fitted):
            return next(iter(self._obstacles), "The training rows showed nothing for it to change.")
        result = Result(
            self._gain([folds], folds.weights),
            replaces_model=not fitted or fitted[0].replaces_model,
            columns=tuple(dict.fromkeys(name for each in fitted for name in _columns(each))),
            outcomes=self._outcomes,
            pooled_rows=self._half_a_site,
            on_a_sample=folds is not self._whole,
        )
        parts = [folds]
        gains = result.sampled.saved.value > 0
        is_slow = (
            not (remedy.always_tried or self._made) and len(data) > _MOST_ROWS_TO_REFIT_IN_VAIN
        )
        in_vain = is_slow and not (gains or remedy.removes_confounding)
        if folds.kind == "ood" and not (remedy.fits_to_site or in_vain):
            home = Folds.at_home(data, folds.model, self._context).sampled()
            if home.splits:
                saved = _saved(data, home.baseline, self._losses(home), home.weights)
                result = replace(result, cost=(saved * -1).unpaired())
                # Balanced rows stand for another population, wherever they were recorded.
                parts += [home] if data.held_out else []
        # If the confounder is the environment, a new one is the very case that control is for.
        is_the_site = any(name in data.z for name in data.roles.environment_columns)
        if remedy.removes_confounding and not is_the_site:
            result = self._with_balanced(result, parts)
        if remedy.site_needs == "outcomes" and gains:
            result = replace(result, curve=self._curve())
        if remedy.always_tried and (gains or folds.model.scale != "mean"):
            result = replace(result, formulas=self._formulas())
        return result

    def _fit(self, training: Training) -> FittedRemedy | None:
        if obstacle := self._remedy.obstacle(training, self._context):
            self._obstacles.append(obstacle)
            return None
        return self._remedy.fit(training, self._context)

    def _score(self, folds: Folds) -> Losses:
        if self._made:
            return folds.of_predictions(self._made.by_row(self._data, folds.kind))
        return folds.score(self._remedy, self._fits(folds), [self._outcomes])[0]

    def _score_twin(self, folds: Folds) -> Losses | None:
        remedy = self._remedy
        if self._made and (plain := _without_control(self._made)):
            return folds.of_predictions(plain.by_row(self._data, folds.kind))
        if type(remedy).fit_twin is Remedy.fit_twin:
            return None
        fits = folds.fit(remedy, lambda training: remedy.fit_twin(training, self._context))
        if all(fitted is None for fitted, _ in fits):
            return None
        return folds.score(remedy, fits, [self._outcomes])[0]

    def _gain(self, parts: list[Folds], weights: Floats) -> Gain:
        data = self._data
        baseline = reduce(Losses.joined, (each.baseline for each in parts))
        losses = reduce(Losses.joined, map(self._losses, parts))
        rows = np.flatnonzero(~np.isnan(losses.loss))
        own, environment = weights[rows], data.environment[rows]
        by_environment = {}
        sizes = effective_units_by(data.unit[rows], environment, weights_at(data.weight, rows))
        large = np.flatnonzero(sizes >= FEWEST_UNITS)
        for code in np.intersect1d(large, data.held_out) if data.held_out else large:
            there = _saved(data, baseline, losses, weights, rows[environment == code])
            by_environment[data.environments[code]] = there.unpaired()
        before = float(np.average(baseline.loss[rows], weights=own))
        gain = Gain(before, _saved(data, baseline, losses, weights), by_environment)
        if not gain.saved.low > 0:
            return gain
        if twins := [twin for twin in map(self._twin, parts) if twin]:
            lead = gain.saved - _saved(data, baseline, reduce(Losses.joined, twins), weights)
            gain = replace(gain, beats_twin=bool(lead.low > 0))
        if self._remedy.always_tried or self._remedy.site_needs == "outcomes":
            return gain
        name = data.task.ranking
        first, second = (
            data.task.scores(
                data.y[rows], each[rows], data.unit[rows], own, only=[name], within=environment
            )[name]
            for each in (baseline.prediction, losses.prediction)
        )
        return replace(gain, ranking=(first.value, second.unpaired()))

    def _with_balanced(self, result: Result, parts: list[Folds]) -> Result:
        data = self._data
        scored = np.concatenate([split.test for each in parts for split in each.splits])
        balance = balancing_weights(replace(data, x=data.x[[]], arrays=None).take(scored))
        if balance.obstacle:
            return replace(result, unbalanced_because=balance.obstacle)
        weights = np.ones(len(data))
        weights[scored] = balance.weights
        return replace(result, balanced=self._gain(parts, weights))

    def _curve(self) -> dict[int, Estimate]:
        folds, data = self._folds, self._data
        sizes = [n for n in _CURVE if n <= self._most_outcomes and n != self._outcomes]
        found = dict(zip(sizes, folds.score(self._remedy, self._fits(folds), sizes), strict=True))
        found[self._outcomes] = self._losses(folds)
        return {
            size: _saved(data, folds.baseline, found[size], folds.weights).unpaired()
            for size in sorted(found)
        }

    def _formulas(self) -> dict[str | None, str]:
        """Of the remedy as it would be saved, and adapted to all the rows of each environment."""
        folds, data, remedy = self._whole, self._data, self._remedy
        taught = np.unique(np.concatenate([s.train for s in self._context.splits]))
        fitted = self._fit(Training.of(data, folds.model, taught, folds.transforms))
        if fitted is None or (common := fitted.formula()) is None:
            return {}
        if remedy.site_needs == "nothing":
            return {None: common}
        if not (data.held_out or folds.model.supplied):
            return {}  # Each environment's predictions came from another model.
        rows = np.concatenate([split.test for split in folds.splits])
        sizes = count_units(data.unit[rows], data.environment[rows])
        largest = np.argsort(-sizes, kind="stable")[:_MOST_FORMULAS]
        rows = rows[np.isin(data.environment[rows], largest[sizes[largest] >= FEWEST_UNITS])]
        found: dict[str | None, str] = {}
        for at, site in folds.sites(fitted, rows):
            y = data.y[at].astype(float) if remedy.site_needs == "outcomes" else None
            if formula := fitted.adapt(replace(site, y=y)).formula():
                found[data.environments[data.environment[at[0]]]] = formula
        return found


def _columns(fitted: FittedRemedy) -> list[str]:
    return [*fitted.covariates, *(n for n in fitted.confounders if n not in fitted.can_lack())]


def _saved(
    data: Dataset,
    baseline: Losses,
    losses: Losses,
    weights: Floats,
    rows: Ints | None = None,
) -> Estimate:
    rows = np.flatnonzero(~np.isnan(losses.loss)) if rows is None else rows
    own = weights[rows]
    shares = np.bincount(data.environment[rows], own, len(losses.unseen)) / own.sum()
    saved, unit = (baseline.loss - losses.loss)[rows], data.unit[rows]
    unseen = float(np.linalg.norm(shares * losses.unseen))
    if data.variance_seen < 1:
        error = Estimate.mean(saved, unit, own).standard_error
        unseen = math.hypot(unseen, error * math.sqrt(1 / data.variance_seen - 1))
    return Estimate.mean(saved, unit, own, unseen).unless_few_units()


def _without_control(controlled: Predictions) -> Predictions | None:
    """The same learner's predictions, where each fit recorded them."""
    fits = [
        replace(fit, outputs={"prediction": fit.control.uncontrolled})
        for fit in controlled.fits
        if fit.control
    ]
    return replace(controlled, fits=tuple(fits)) if fits else None
