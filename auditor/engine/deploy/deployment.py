"""Applies a saved model to new rows or scans."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pandas as pd

from auditor.api import (
    InputError,
    Matching,
    Method,
    NewRows,
    Plugin,
    Rows,
    Table,
    Transform,
    column_key,
    format_count,
    format_names,
    inert,
)
from auditor.engine.data import loading
from auditor.engine.data.reading import OTHER_LEVELS
from auditor.engine.data.spellings import as_text
from auditor.engine.data.target import describe_grades
from auditor.engine.deploy.saved_columns import UNKNOWN, Marks, SavedColumn
from auditor.engine.deploy.saved_models import SavedModel
from auditor.engine.models.transforms import transformed
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.predictions_file import output_columns
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise

UNLIKE = "unlike_training"
"""The column that says why a row is unlike those that the model learned from."""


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
    """`study` names the new data. Its settings go on top of those that the model was saved with.

    If it names a subject, the predictions carry that column.
    """
    card = model.card
    used: list[tuple[type[Plugin], str]] = [
        (registry.get(Method, card.method), card.method_version)
    ]
    used += [(registry.get(Transform, each.id), each.version) for each in card.transforms]
    for plugin, version in used:
        if plugin.version != version:
            raise InputError(
                f'The model was saved by version {version} of "{plugin.id}", and version '
                f"{plugin.version} is installed."
            )
    if study.data.has_images != card.takes_images:
        raise InputError(
            "This model takes no images."
            if study.data.has_images
            else "This model takes images. Name them with --images or --image-column."
        )
    asked = study.settings
    study = revise(revise(study, {"settings": card.settings}), {"settings": asked})
    registry.check_settings(study.settings)
    with Runner(workers, progress) as runner:
        uses_torch = any(plugin.uses_torch for plugin, _ in used)
        job = _Apply(study=study, label="Predicting", uses_torch=uses_torch, model=model)
        predictions, matching = runner.run_one(job)
    return Applied(predictions, tuple(dict.fromkeys(runner.notes)), matching)


@dataclass(frozen=True, kw_only=True)
class _Apply(Job):
    model: SavedModel

    def work(self, context: JobContext) -> tuple[pd.DataFrame, Matching | None]:
        card, subject = self.model.card, self.study.roles.subject
        table = self._load(context)
        needed = [*card.covariates, *filter(None, [subject])]
        if absent := [name for name in needed if name not in table.cells]:
            whose = "--subject names" if absent == [subject] else "The model needs"
            raise InputError(f"{whose} the column {format_names(absent)}, which the data lacks.")
        if absent := [name for name in card.confounders if name not in table.cells]:
            context.note(f"With no column {format_names(absent)}, each prediction is marginalised.")
        count, marks = len(table.cells), Marks()
        rows = Rows(
            x=self._frame(table, card.covariates, marks, pool=True),
            z=self._frame(table, card.confounders, marks, pool=False),
            arrays=table.arrays,
            environment=np.zeros(count, dtype=int),
            environments=("all rows",),
            unit=np.arange(count),
            row=table.cells.index.to_numpy(),
        )
        method = context.create(Method, card.method)
        steps = [
            context.create(Transform, saved.id).restore(state, context)
            for saved, state in zip(card.transforms, self.model.transforms, strict=True)
        ]
        outputs = method.restore(self.model.state, context).predict(transformed(rows, steps))
        predictions = pd.DataFrame({"row": rows.row} | output_columns(outputs, card.classes))
        if card.grades:
            context.note(f"Each prediction is an expected grade: {describe_grades(card.grades)}.")
        if (scans := table.arrays) and scans.review:
            marks |= scans.review.marks(scans.index)
            if (unusable := scans.review.unusable(scans.index)).any():
                predictions = predictions[~unusable].reindex(range(count)).assign(row=rows.row)
                lost = format_count(unusable.sum(), "row")
                context.note(f"No prediction was made for {lost} whose scan cannot be used.")
        reasons = np.full(count, "", object)
        for reason, which in marks.items():
            reasons[which] += f" | {reason}"
            context.note(
                f"Unlike the training rows: {format_count(which.sum(), 'row')} with {reason}."
            )
        if card.knows_readings:
            predictions[UNLIKE] = [inert(text.removeprefix(" | ")) for text in reasons]
        else:
            context.note(
                "The model is of format 1, which did not keep how its columns were read. Give the "
                "table settings of its training again, or save it anew."
            )
        if subject:
            ids = [text and inert(text) for text in as_text(table.cells[subject]).to_pylist()]
            predictions.insert(1, "subject" if subject in predictions else inert(subject), ids)
        return predictions, table.matching

    def _load(self, context: JobContext) -> Table:
        """The new rows, with the model's columns under the model's names."""
        card, source = self.model.card, self.study.data
        columns = card.covariates | card.confounders
        numeric = [name for name, column in columns.items() if column.kind == "numeric"]
        roles = {
            "subject": self.study.roles.subject or card.subject,
            "numeric": numeric,
            "categorical": [name for name in columns if name not in numeric],
        }
        study = revise(self.study, roles)
        if card.knows_readings:
            notations = {
                column_key(name): column.notation if column.has_numbers else None
                for name, column in columns.items()
            }
            new = NewRows(**dict(source), notations=notations, settings=card.table_settings)
            study = study.model_copy(update={"data": new})
        table = loading.load(study, context.registry, context, preparation=self.model.preparation)
        table = loading.with_spellings(table, list(columns))
        context.notes += table.notes
        return table

    def _frame(
        self, table: Table, columns: dict[str, SavedColumn], marks: Marks, *, pool: bool
    ) -> pd.DataFrame:
        """With `pool`, unknown levels join the rare ones, where the model has those."""
        frame = {}
        for name, column in columns.items():
            cells = table.cells.get(name, pd.Series(np.nan, table.cells.index, name=name))
            if not self.model.card.knows_readings:
                column = column.completed_from(cells, table.notation(name))
            values, found = column.read(cells, table.notation(name))
            if pool and isinstance(values, pd.Categorical) and OTHER_LEVELS in column.levels:
                values = values.set_categories(list(column.levels))
                values[found[UNKNOWN]] = OTHER_LEVELS
            if name in table.cells:
                marks |= {f'{why} "{name}"': rows for why, rows in found.items() if rows.any()}
            frame[name] = values
        return pd.DataFrame(frame, index=pd.RangeIndex(len(table.cells)))
