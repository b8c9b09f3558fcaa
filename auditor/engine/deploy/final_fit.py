"""Fits the model and the remedy that are kept, on rows that have passed the disclosure gate."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import (
    FEWEST_SUBJECTS,
    Dataset,
    FitRequest,
    FittedRemedy,
    InputError,
    Ints,
    Method,
    ModelState,
    Option,
    Predictions,
    Remedy,
    Rows,
    Table,
    Training,
    Transform,
    format_names,
)
from auditor.api.pipeline import columns_needed, confounders_needed, fit_method, fit_transforms
from auditor.api.stats import is_category
from auditor.engine.data import disclosure, loading
from auditor.engine.data.reading import OTHER_LEVELS, ColumnReading
from auditor.engine.data.splits import training_rows
from auditor.engine.deploy.choice import Choice
from auditor.engine.deploy.saved_columns import SavedColumn
from auditor.engine.deploy.saved_models import ModelCard, SavedModel, SavedRemedy, SavedTransform
from auditor.engine.models.fitting import fit_split
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import StoredJob
from auditor.engine.running.store import stored

_POOLED_ENDS = (
    "The method keeps the extremes of its inputs, so the saved model learned from rows in which "
    "the most extreme subjects have their mean value."
)


@dataclass(frozen=True)
class _Part:
    """The model or the remedy, once fitted, and what it reads of new rows."""

    states: tuple[ModelState, ...]
    covariates: tuple[str, ...]
    confounders: tuple[str, ...]
    required: tuple[str, ...]
    """The confounders that it cannot do without."""
    reads_scans: bool
    notes: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class FinalFit(StoredJob):
    choice: Choice
    predictions: Predictions | None
    """Of the model that is to be mended, if they are at hand."""
    table: Table
    """Without its rows."""
    readings: dict[str, ColumnReading]

    def work(self, context: JobContext) -> SavedModel:
        data, context.splits = stored(self.store)
        remedy, kept, method, plain, mended = None, None, None, None, None
        rows = training_rows(data)
        if self.choice.remedy:
            remedy = context.create(Remedy, self.choice.remedy)
            rows = np.arange(len(data)) if remedy.site_needs == "retraining" else rows
        whole = data.take(rows)
        train, withheld = disclosure.rows_for_saving(whole)
        if remedy:
            training = self._training(data, rows, context)
            kept, mended = self._fit_remedy(remedy, training, train.known(), data, context)
        if self.choice.model not in data.supplied and not (kept and kept.replaces_model):
            method = context.create(Method, self.choice.model)
            plain = self._fit_method(method, train, context)

        parts = [part for part in (mended, plain) if part]
        *steps, state = plain.states if plain else [ModelState({}, {})]
        pooled, preparation = disclosure.with_pooled_ends(train), self.table.preparation
        transforms = [context.registry.get(Transform, id) for id in self.study.transforms if plain]
        regions = set(data.arrays.regions.columns if data.arrays and data.arrays.regions else ())
        reads_scans = any(part.reads_scans or regions & set(part.covariates) for part in parts)
        card = ModelCard(
            method=method and method.id,
            method_version=method and method.version,
            task=train.task.name,
            classes=train.classes,
            grades=train.grades,
            subject=train.roles.subject,
            covariates=self._columns(pooled.x, whole.x, {n for p in parts for n in p.covariates}),
            confounders=self._columns(pooled.z, whole.z, {n for p in parts for n in p.confounders}),
            required=tuple(dict.fromkeys(name for part in parts for name in part.required)),
            takes_images=self.study.data.has_images and reads_scans,
            settings=self._loader_settings(train, context.registry),
            table_settings=self.table.settings,
            preparation=preparation.description if preparation else None,
            transforms=tuple(
                SavedTransform(id=each.id, version=each.version, description=step.description)
                for each, step in zip(transforms, steps, strict=True)
            ),
            description=state.description,
            remedy=kept,
            uses_torch=self.uses_torch,
        )
        notes = [self._headline(remedy, train, context), *self.choice.notes]
        notes += [note for part in parts for note in part.notes]
        if card.covariates or card.confounders:
            notes += withheld
        return SavedModel(
            card,
            state,
            preparation,
            tuple(dict.fromkeys([*notes, *context.notes])),
            tuple(steps),
            remedy=mended.states[0] if mended else None,
        )

    def _fit_method(self, method: Method, train: Dataset, context: JobContext) -> _Part:
        def fit(rows: Dataset) -> _Part:
            steps, changed = fit_transforms(self.study.transforms, rows, context)
            states = (
                *(step.state() for step in steps),
                fit_method(method.without_diagnostics(), changed, context).state(),
            )
            notes = tuple(note for state in states for note in state.notes)
            columns = columns_needed(rows, steps), tuple(rows.z.columns)
            return _Part(states, *columns, confounders_needed(rows.z.columns, steps), True, notes)

        part = fit(train)
        if any(disclosure.keeps_an_extreme(state, train) for state in part.states):
            part = fit(disclosure.with_pooled_ends(train))
            return replace(part, notes=(*part.notes, _POOLED_ENDS))
        return part

    def _training(self, data: Dataset, rows: Ints, context: JobContext) -> Training:
        """A remedy learns only from rows whose outcome is known."""
        training = Training.of(data, self._scored(data, context), rows, self.study.transforms)
        if (follow_up := training.rows.follow_up) is None:
            return training
        prediction = training.prediction[follow_up.is_known]
        return replace(training, rows=training.rows.known(), prediction=prediction)

    def _scored(self, data: Dataset, context: JobContext) -> Predictions:
        if self.predictions:
            return self.predictions
        request, own = FitRequest(self.choice.model), replace(context)
        splits = [split for split in context.splits if split.kind == "id"]
        return Predictions(request, tuple(fit_split(data, request, each, own) for each in splits))

    def _fit_remedy(
        self, remedy: Remedy, training: Training, train: Dataset, data: Dataset, context: JobContext
    ) -> tuple[SavedRemedy, _Part]:
        """`train` is `training.rows` after the gate."""
        site = _site(remedy, data) if remedy.fits_to_site else None
        if site is not None:
            site, train = _spelled_alike(site, train, training.rows)
        # With the units that the check had, so that this is the fit that it scored.
        training = replace(training, rows=replace(train, unit=train.clusters), site=site)
        about = f'The remedy "{remedy.id}" cannot be applied to "{training.model}".'
        if not len(training.scored.rows):
            raise InputError(f"{about} There are no predictions in the training environments.")
        if obstacle := remedy.obstacle(training, context):
            raise InputError(f"{about} {obstacle}")

        def fit(training: Training) -> tuple[FittedRemedy, ModelState]:
            if (fitted := remedy.fit(training, context)) is None:
                raise InputError(f"{about} It finds nothing to change in the training rows.")
            return fitted, fitted.state()

        fitted, state = fit(training)
        notes = []
        # The model's predictions go through the gate as further columns.
        scores = pd.DataFrame(training.prediction).add_prefix("\0")
        if disclosure.keeps_an_extreme(state, both := replace(training.rows, subgroups=scores)):
            both = disclosure.with_pooled_ends(both)
            prediction = both.subgroups.to_numpy().reshape(training.prediction.shape)
            rows = replace(both, subgroups=pd.DataFrame())
            fitted, state = fit(replace(training, rows=rows, prediction=prediction))
            notes.append(_POOLED_ENDS)
        served = (site or train) if remedy.fits_to_site else None
        serves = (
            tuple(served.environments[c] for c in np.unique(served.environment)) if served else ()
        )
        if serves:
            notes.append(f"It is fitted for {format_names(serves)}, and for no other environment.")
        notes += [*filter(None, [remedy.condition]), *state.notes]
        kept = SavedRemedy(
            id=remedy.id,
            version=remedy.version,
            model=training.model,
            replaces_model=fitted.replaces_model,
            serves=serves,
            formula=fitted.formula()
            if remedy.fits_to_site or remedy.site_needs == "nothing"
            else None,
            description=state.description,
        )
        required = tuple(name for name in fitted.confounders if name not in fitted.can_lack())
        reads = fitted.covariates, fitted.confounders, required, fitted.reads_scans
        return kept, _Part((state,), *reads, tuple(notes))

    def _headline(self, remedy: Remedy | None, train: Dataset, context: JobContext) -> str:
        name, registry = self.choice.model, context.registry
        method = None if name in train.supplied else registry.get(Method, name)
        what = f'"{name}" ({method.title})' if method else f'your model "{name}"'
        if remedy:
            what = f'the remedy "{remedy.id}" ({remedy.title}) for {what}'
        text = f"The saved model is {what}, fitted on {len(train):,} rows."
        if train.follow_up is not None:
            text += f" It gives the risk of the {train.classes[1]}."
        controls = (method and method.controls_confounders) or (
            remedy and remedy.removes_confounding
        )
        if len(train.z.columns) and not controls:
            text += f" It does not control for {format_names(train.z.columns)}."
        return text

    def _columns(
        self, shared: pd.DataFrame, whole: pd.DataFrame, needed: set[str]
    ) -> dict[str, SavedColumn]:
        """Of the `whole` columns, only whether they have blanks is kept."""
        return {
            name: SavedColumn.of(self.readings[name], shared[name], whole[name].hasnans)
            for name in shared.columns
            if name in needed
        }

    def _loader_settings(self, data: Dataset, registry: Registry) -> dict[str, Any]:
        """For a loader that says nothing of how new rows are to be read, all of its settings.

        One with a `grid` setting is also told to put new scans where these were put.
        """
        if not self.study.data.files:
            return {}
        loader = loading.loader_for(self.study.data, registry)
        if self.table.preparation is not None or loader.id in self.table.settings:
            return {}
        settings, arrays = dict(self.study.settings.get(loader.id, {})), data.arrays
        if "grid" in loader.settings_model().model_fields and arrays and arrays.affine is not None:
            settings["grid"] = [*arrays.shape, *arrays.affine[:3].ravel().tolist()]
        return {loader.id: settings}


def _site(remedy: Remedy, data: Dataset) -> Rows | None:
    """The rows of the environments that a remedy is to be fitted for."""
    held = data.take(data.is_held_out).without_target() if data.held_out else None
    if remedy.site_needs == "retraining":
        return held
    if (site := data.unlabelled or held) is None:
        raise InputError(
            f'The remedy "{remedy.id}" is fitted for one new site, and a saved model holds no rows '
            "to do that later. Add that site's rows to the table, with their outcomes blank, or "
            "hold it out.",
            Option("holdout"),
        )
    return site


def _spelled_alike(site: Rows, train: Dataset, before: Dataset) -> tuple[Rows, Dataset]:
    """Both with the columns and the levels of `train`, which was `before` the gate.

    A level that only the site has stays, unless it is rare there.
    """
    frames: dict[str, tuple[pd.DataFrame, pd.DataFrame]] = {}
    for side in ("x", "z"):
        own = getattr(train, side).copy(deep=False)
        theirs = getattr(site, side)[own.columns].copy(deep=False)
        for name in (name for name, values in own.items() if is_category(values)):
            counts = theirs[name][~theirs[name].isin(getattr(before, side)[name])].value_counts()
            levels = own[name].cat.categories.union(
                counts.index[counts >= FEWEST_SUBJECTS].astype(str), sort=False
            )
            own[name], known = own[name].cat.set_categories(levels), theirs[name].notna()
            theirs[name] = theirs[name].cat.set_categories(levels)
            if OTHER_LEVELS in levels:
                theirs[name] = theirs[name].mask(known & theirs[name].isna(), OTHER_LEVELS)
        frames[side] = theirs, own
    (x, own_x), (z, own_z) = frames.values()
    return replace(site, x=x, z=z), replace(train, x=own_x, z=own_z)
