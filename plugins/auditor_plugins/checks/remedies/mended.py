"""A model's predictions after the chosen remedy, from fits that never saw the row's outcome."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from auditor.api import (
    CheckContext,
    Dataset,
    Fit,
    FittedRemedy,
    Ints,
    Outline,
    Predictions,
    Remedy,
    Site,
    Split,
    SplitKind,
    Training,
    UnlabelledOutputs,
    assign_folds,
    count_distinct,
)
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.remedies.folds import Folds, Losses, has_values

_FOLDS = 5


def mended_predictions(
    model: Predictions, data: Dataset, remedy: Remedy, outcomes: int, context: CheckContext
) -> Predictions | str:
    """`outcomes` is how many a site supplies, to a remedy that needs some."""
    if unmet := remedy.needs.unmet(Outline.of(data)):
        return unmet
    judging = Folds.judging(data, model, context)
    if not judging.splits:
        return f"It needs {FEWEST_UNITS} independent rows with a prediction to learn from."
    first = judging.training(judging.splits[0])
    if why := remedy.obstacle(first, context):
        return why
    made = context.predictions.get(request) if (request := remedy.amounts_to(first)) else None
    if made and not model.supplied:
        return made

    mender = _Mender(model, data, remedy, outcomes, judging.kind, context)
    # A supplied model scores each row once: as at a new site, where there are sites.
    once = model.supplied and not data.held_out
    scored, splits = judging.kind, context.splits
    if once and remedy.always_tried and remedy.site_needs == "nothing" and data.time is None:
        # One correction serves every site. To give each the others' would widen their gaps.
        scored, splits = "id", _folds_over_all_sites(data, context.seed)
    kinds = [scored] if once else dict.fromkeys(split.kind for split in splits)
    fits = [fit for kind in kinds for fit in mender.fits(kind, splits)]
    if not (mender.changed and fits):
        return "The training rows showed nothing for it to change."
    if model.supplied:
        fits = _as_one_model(replace(model, fits=tuple(fits)), model, data, mender.keeps_features)
    fits[0] = replace(fits[0], unlabelled=mender.unlabelled())
    context.note(_how_it_was_scored(model.request.method, remedy, scored, outcomes))
    written_as = model.written_as if model.scale == "mean" else None
    return Predictions(model.request, tuple(fits), model.supplied, written_as=written_as)


def _folds_over_all_sites(data: Dataset, seed: int) -> tuple[Split, ...]:
    fold = assign_folds(data.unit, _FOLDS, seed, data.environment)
    parts = (fold == number for number in np.unique(fold))
    return tuple(Split("id", (), np.flatnonzero(~own), np.flatnonzero(own)) for own in parts)


@dataclass
class _Mender:
    model: Predictions
    data: Dataset
    remedy: Remedy
    outcomes: int
    judged: SplitKind
    context: CheckContext

    def __post_init__(self) -> None:
        self.changed: list[FittedRemedy] = []

    @property
    def keeps_features(self) -> bool:
        return not any(each.replaces_model for each in self.changed)

    def fits(self, kind: SplitKind, splits: Sequence[Split]) -> Iterator[Fit]:
        splits = [split for split in splits if split.kind == kind]
        folds = Folds.of(self.data, self.model, kind, splits, self.context)
        # A remedy that is fitted for a new site leaves the training environments their model.
        unchanged = self.remedy.fits_to_site and kind != self.judged
        for split in folds.splits:
            one = replace(folds, splits=(split,))
            parts = [(None, split.test)] if unchanged else one.fit(self.remedy, self._fit)
            for fitted, rows in parts:
                found = Losses.blank(self.data)
                if fitted is None:
                    found.record(self.data, rows, one.baseline.prediction[rows])
                else:
                    self._predict(fitted, one, rows, found)
                if len(scored := rows[~np.isnan(found.loss[rows])]):
                    own = Split(kind, split.left_out, split.train, scored, split.window)
                    yield Fit(own, {"prediction": found.prediction[scored]}, {})

    def unlabelled(self) -> UnlabelledOutputs | None:
        """For the environments without outcomes, by the remedy as it would be saved."""
        data, new, before = self.data, self.data.unlabelled, self.model.unlabelled
        if new is None or before is None:
            return None
        new = replace(
            new,
            environment=new.environment + len(data.environments),
            environments=data.environments + new.environments,
        )
        taught = np.unique(np.concatenate([split.train for split in self.context.splits]))
        training = Training.of(data, self.model, taught, self.context.transforms)
        fitted = self._fit(replace(training, site=new if self.remedy.fits_to_site else None))
        if fitted is None:
            return None
        after = np.full(before.shape, np.nan)
        known = has_values(before)
        for code in np.unique(new.environment[known]):
            at = known & (new.environment == code)
            site = fitted.reads(Site(new.take(at), before[at]))
            after[at] = fitted.adapt(site).predict(site.rows, site.prediction)
        return UnlabelledOutputs(np.array(new.row), {"prediction": after})

    def _fit(self, training: Training) -> FittedRemedy | None:
        if self.remedy.obstacle(training, self.context):
            return None
        fitted = self.remedy.fit(training, self.context)
        self.changed += [fitted] if fitted else []
        return fitted

    def _predict(self, fitted: FittedRemedy, folds: Folds, rows: Ints, into: Losses) -> None:
        data = self.data
        if self.remedy.site_needs != "outcomes":
            for at, site in folds.sites(fitted, rows):
                prediction = fitted.adapt(site).predict(site.rows, site.prediction)
                into.record(data, at, np.asarray(prediction, dtype=float))
            return
        given = [self._supplied_outcomes(folds, code) for code in np.unique(data.environment[rows])]
        for at, site in folds.sites(fitted, np.union1d(rows, np.concatenate(given))):
            known = np.isin(at, np.concatenate(given))
            scored = ~known
            if data.time is not None:
                scored &= data.time[at] >= data.time[at[known]].max(initial=-np.inf)
            if scored.any():
                adapted = fitted.adapt(replace(site, y=np.where(known, data.y[at], np.nan)))
                prediction = np.asarray(adapted.predict(site.rows, site.prediction), dtype=float)
                into.record(data, at[scored], prediction[scored])

    def _supplied_outcomes(self, folds: Folds, code: int) -> Ints:
        """An environment's one draw, for every fold: whole units, at most half, the earliest."""
        data = self.data
        rows = np.flatnonzero((data.environment == code) & has_values(folds.own))
        unit = pd.factorize(data.unit[rows])[0]
        units = count_distinct(unit)
        order = np.random.default_rng([self.context.seed, code]).permutation(units)
        if data.time is not None:
            last = pd.Series(data.time[rows]).groupby(unit).max().to_numpy()
            order = order[np.argsort(last[order], kind="stable")]
        count = min(max(1, round(self.outcomes * units / len(rows))), units // 2)
        return rows[np.isin(unit, order[:count])]


def _as_one_model(
    mended: Predictions, model: Predictions, data: Dataset, keeps_features: bool
) -> list[Fit]:
    """Split as the supplied `model` is, less the rows that the remedy gave no prediction."""
    values = mended.by_row(data, "id")
    known = has_values(values)
    fits = []
    for fit in model.fits:
        if (kept := known[fit.split.test]).any():
            outputs = {name: each[kept] for name, each in fit.outputs.items() if keeps_features}
            rows = fit.split.test[kept]
            fits.append(
                Fit(replace(fit.split, test=rows), outputs | {"prediction": values[rows]}, {})
            )
    return fits


def _how_it_was_scored(model: str, remedy: Remedy, judged: SplitKind, outcomes: int) -> str:
    text = f'"{model}" was also audited after the remedy "{remedy.id}". '
    if remedy.site_needs == "retraining":
        return text + "Each row was predicted by a fit that saw other rows of its environment."
    unseen = "that row, or any of a left-out environment" if judged == "ood" else "that row"
    text += f"Each row was predicted by a fit of it that was not trained on {unseen}."
    if remedy.site_needs == "outcomes":
        text += (
            f" Each environment then supplied one draw of up to {outcomes:,} outcomes, and those "
            "rows were not scored."
        )
    return text
