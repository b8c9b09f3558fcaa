"""Fits the model that is kept, on every row that may be learned from."""

import threading
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from auditor.api import (
    Dataset,
    InputError,
    Loader,
    Method,
    format_names,
)
from auditor.engine import plan
from auditor.engine.context import JobContext
from auditor.engine.jobs import Prepared, PrepareJob, StoredJob
from auditor.engine.registry import Registry
from auditor.engine.runner import Progress, Runner
from auditor.engine.saved_models import SavedModel, describe_model
from auditor.engine.splits import training_rows
from auditor.engine.store import stored
from auditor.engine.study import Study
from auditor.engine.workers import Workers


def fit_final_model(
    study: Study,
    registry: Registry,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
) -> SavedModel:
    """The study's first method that can be saved, fitted on every row that is not held out."""
    plan.check_choices(study, registry)
    with Runner(workers, progress, cancel) as runner:
        store = runner.folder / "dataset"
        job = PrepareJob(study=study, label="Reading the data", store=store)
        prepared: Prepared = runner.run_one(job)
        able = {method.id: method for method in registry.all(Method) if method.can_save}
        chosen = plan.choose_methods(study, prepared.outline, registry)
        method = next((able[id] for id in chosen if id in able), None)
        if method is None:
            raise InputError(
                f"None of this study's methods can be saved. Choose {format_names(able)}."
            )
        model: SavedModel = runner.run_one(
            _FinalFit(
                study=study,
                label=f"Fitting the final {method.id}",
                uses_torch=method.uses_torch,
                store=store,
                method=method.id,
            )
        )
    return model


@dataclass(frozen=True, kw_only=True)
class _FinalFit(StoredJob):
    method: str

    def work(self, context: JobContext) -> SavedModel:
        data, _ = stored(self.store)
        train = data.take(training_rows(data))
        method = context.create(Method, self.method)
        state = method.fit(train, context).state()
        return describe_model(method, state, train, self._image_settings(train, context.registry))

    def _image_settings(self, data: Dataset, registry: Registry) -> dict[str, Any] | None:
        """A loader with a `grid` setting is told to put new scans where these were put."""
        if data.arrays is None:
            return None
        loader = next(each for each in registry.all(Loader) if each.accepts(self.study.data))
        settings = dict(self.study.settings.get(loader.id, {}))
        if "grid" in loader.settings_model().model_fields and data.arrays.affine is not None:
            settings["grid"] = [*data.arrays.shape, *data.arrays.affine[:3].ravel().tolist()]
        return {loader.id: settings}
