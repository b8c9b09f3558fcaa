"""Applies a saved model to new rows or scans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import (
    InputError,
    Matching,
    Method,
    Rows,
    Table,
    format_names,
)
from auditor.engine import loading
from auditor.engine.context import JobContext
from auditor.engine.jobs import Job
from auditor.engine.predictions_file import output_columns
from auditor.engine.reading import Kind
from auditor.engine.registry import Registry
from auditor.engine.runner import Progress, Runner
from auditor.engine.saved_models import ModelCard, SavedModel
from auditor.engine.study import Study, revise
from auditor.engine.workers import Workers


@dataclass(frozen=True)
class Applied:
    predictions: pd.DataFrame
    notes: tuple[str, ...]
    matching: Matching | None


def apply_model(
    model: SavedModel,
    study: Study,
    registry: Registry,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
) -> Applied:
    """`study` names the new data. Its settings go on top of those that the model was saved with."""
    card = model.card
    method = registry.get(Method, card.method)
    if method.version != card.method_version:
        raise InputError(
            f'The model was saved by version {card.method_version} of the method "{method.id}", '
            f"and version {method.version} is installed."
        )
    if study.data.has_images != (card.image_settings is not None):
        raise InputError(
            "This model takes no images."
            if study.data.has_images
            else "This model takes images. Name them with --images or --image-column."
        )
    asked = study.settings
    study = revise(study, {"settings": card.image_settings or {}})
    subject = study.roles.subject or card.subject
    study = revise(study, {"settings": asked, "subject": subject})
    registry.check_settings(study.settings)
    with Runner(workers, progress) as runner:
        job = _Apply(study=study, label="Predicting", uses_torch=method.uses_torch, model=model)
        predictions, matching = runner.run_one(job)
    return Applied(predictions, tuple(dict.fromkeys(runner.notes)), matching)


@dataclass(frozen=True, kw_only=True)
class _Apply(Job):
    model: SavedModel

    def work(self, context: JobContext) -> tuple[pd.DataFrame, Matching | None]:
        card = self.model.card
        table = loading.load(self.study, context.registry, context)
        for note in table.notes:
            context.note(note)
        if absent := [name for name in card.covariates if name not in table.cells]:
            raise InputError(f"The model needs the column {format_names(absent)}.")
        if absent := [name for name in card.confounders if name not in table.cells]:
            context.note(f"With no column {format_names(absent)}, each prediction is marginalised.")
        count = len(table.cells)
        rows = Rows(
            x=_frame(table, card.covariates, card, context),
            z=_frame(table, card.confounders, card, context),
            arrays=table.arrays,
            environment=np.zeros(count, dtype=int),
            environments=("all rows",),
            unit=np.arange(count),
            row=table.cells.index.to_numpy(),
        )
        method = context.create(Method, card.method)
        outputs = method.restore(self.model.state, context).predict(rows)
        columns = {"row": rows.row} | output_columns(outputs, card.classes)
        return pd.DataFrame(columns), table.matching


def _frame(
    table: Table, kinds: dict[str, Kind], card: ModelCard, context: JobContext
) -> pd.DataFrame:
    columns = {}
    for name, kind in kinds.items():
        blank = pd.Series(np.nan, index=table.cells.index, name=name)
        known = card.levels[name] if kind == "categorical" else None
        values = context.read_column(table.cells.get(name, blank), known)
        if known is not None and (unseen := int((values.notna() & ~values.isin(known)).sum())):
            context.note(f'{unseen:,} rows have a level of "{name}" that the model does not know.')
        columns[name] = values.array
    return pd.DataFrame(columns, index=pd.RangeIndex(len(table.cells)))
