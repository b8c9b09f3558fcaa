"""Fits the model that is kept, on every row that may be learned from."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import pandas as pd

from auditor.api import (
    Dataset,
    InputError,
    Method,
    ModelState,
    Option,
    Outline,
    Table,
    Transform,
    format_names,
)
from auditor.engine.audit import plan
from auditor.engine.audit.jobs import Prepared, PrepareJob
from auditor.engine.data import disclosure, loading
from auditor.engine.data.reading import ColumnReading
from auditor.engine.data.splits import training_rows
from auditor.engine.deploy.saved_columns import SavedColumn
from auditor.engine.deploy.saved_models import ModelCard, SavedModel, SavedTransform
from auditor.engine.models.transforms import fit_transforms
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import StoredJob
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.store import stored
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study


def fit_final_model(
    study: Study,
    registry: Registry,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> SavedModel:
    """The study's first method that can be saved, fitted on every row that is not held out."""
    plan.check_choices(study, registry)
    transforms = [registry.get(Transform, id) for id in study.transforms]
    if unsaved := [each.id for each in transforms if not each.can_save]:
        raise InputError(f"The transform {format_names(unsaved)} cannot be saved with a model.")
    with Runner(workers, progress, cancel) as runner:
        store = runner.folder / "dataset"
        prepared: Prepared = runner.run_one(PrepareJob(study=study, store=store))
        method = _method_to_save(study, prepared.outline, registry)
        model: SavedModel = runner.run_one(
            _FinalFit(
                study=study,
                label=f"Fitting the final {method.id}",
                uses_torch=method.uses_torch or any(each.uses_torch for each in transforms),
                store=store,
                method=method.id,
                table=replace(prepared.table, matching=None, arrays=None),
                readings=prepared.binding.readings,
            )
        )
    return model


def _method_to_save(study: Study, outline: Outline, registry: Registry) -> type[Method]:
    able = {method.id: method for method in registry.all(Method) if method.can_save}
    chosen = [id for id in plan.choose_methods(study, outline, registry) if id in able]
    baselines = {id: method for method in able.values() for id in method.brings}
    # With confounders, the user counts on a model that controls for them.
    unasked = set(baselines) - set(study.methods) if outline.confounders else set()
    if wanted := [id for id in chosen if id not in unasked]:
        return able[wanted[0]]
    usable = [id for id, method in able.items() if not method.needs.unmet(outline)]
    if usable and unasked.issuperset(usable):
        plain, controlled = usable[0], baselines[usable[0]]
        raise InputError(
            f'No model that controls for the confounders can be saved: "{controlled.id}" cannot '
            f"run on this study. {controlled.needs.unmet(outline)} One that ignores them can be.",
            Option("method", (plain,)),
        )
    option = Option("method", tuple(usable)) if usable else None
    raise InputError("None of this study's methods can be saved.", option)


@dataclass(frozen=True, kw_only=True)
class _FinalFit(StoredJob):
    method: str
    table: Table
    """Without its rows."""
    readings: dict[str, ColumnReading]

    def work(self, context: JobContext) -> SavedModel:
        data, _ = stored(self.store)
        data = data.take(training_rows(data))
        train, withheld = disclosure.rows_for_saving(data)
        method = context.create(Method, self.method)

        def fit(rows: Dataset) -> list[ModelState]:
            steps, rows = fit_transforms(self.study.transforms, rows, context)
            return [*(step.state() for step in steps), method.fit(rows, context).state()]

        states, preparation = fit(train), self.table.preparation
        pooled = disclosure.with_pooled_ends(train)
        if any(disclosure.keeps_an_extreme(state, train) for state in states):
            states = fit(pooled)
            withheld.append(
                "The method keeps the extremes of its inputs, so the saved model learned from rows "
                "in which the most extreme subjects have their mean value."
            )
        *steps, state = states
        transforms = (context.registry.get(Transform, id) for id in self.study.transforms)
        card = ModelCard(
            method=method.id,
            method_version=method.version,
            task=train.task.name,
            classes=train.classes,
            grades=train.grades,
            subject=train.roles.subject,
            covariates=self._columns(pooled.x, data.x),
            confounders=self._columns(pooled.z, data.z),
            takes_images=self.study.data.has_images,
            settings=self._loader_settings(train, context.registry),
            table_settings=self.table.settings,
            preparation=preparation.description if preparation else None,
            transforms=tuple(
                SavedTransform(id=each.id, version=each.version, description=step.description)
                for each, step in zip(transforms, steps, strict=True)
            ),
            description=state.description,
        )
        saved = f'The saved model is "{method.id}" ({method.title}), fitted on {len(train):,} rows.'
        baseline = any(method.id in other.brings for other in context.registry.all(Method))
        if baseline and len(data.z.columns):
            saved += f" It does not control for {format_names(data.z.columns)}."
        return SavedModel(
            card, state, preparation, (saved, *withheld, *context.notes), tuple(steps)
        )

    def _columns(self, shared: pd.DataFrame, whole: pd.DataFrame) -> dict[str, SavedColumn]:
        """Of the `whole` columns, only whether they have blanks is kept."""
        return {
            name: SavedColumn.of(self.readings[name], shared[name], whole[name].hasnans)
            for name in shared.columns
        }

    def _loader_settings(self, data: Dataset, registry: Registry) -> dict[str, Any]:
        """For a loader that says nothing of how new rows are to be read, all of its settings.

        One with a `grid` setting is also told to put new scans where these were put.
        """
        loader = loading.loader_for(self.study.data, registry)
        if self.table.preparation is not None or loader.id in self.table.settings:
            return {}
        settings, arrays = dict(self.study.settings.get(loader.id, {})), data.arrays
        if "grid" in loader.settings_model().model_fields and arrays and arrays.affine is not None:
            settings["grid"] = [*arrays.shape, *arrays.affine[:3].ravel().tolist()]
        return {loader.id: settings}
