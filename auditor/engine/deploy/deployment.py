"""Applies a saved model to new rows or scans."""

import threading
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from auditor.api import (
    Arrays,
    Floats,
    InputError,
    Matching,
    Method,
    Model,
    Plugin,
    Remedy,
    Rows,
    Table,
    Transform,
    format_count,
    format_names,
)
from auditor.api.pipeline import adapted_in_batches
from auditor.engine.data.target import describe_grades
from auditor.engine.deploy.mending import Mending
from auditor.engine.deploy.new_outcomes import LocalData, NewOutcomes
from auditor.engine.deploy.new_rows import load_new_rows, new_rows
from auditor.engine.deploy.output_table import UNLIKE, count_blank, output_table
from auditor.engine.deploy.saved_columns import Marks
from auditor.engine.deploy.saved_models import SavedModel
from auditor.engine.files import explaining_os_errors, write_atomically
from auditor.engine.plugins.registry import Registry
from auditor.engine.reports.predictions_file import output_columns, public_outputs
from auditor.engine.running.context import JobContext
from auditor.engine.running.jobs import Job
from auditor.engine.running.runner import Progress, Runner
from auditor.engine.running.spill import Spill
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise

BEFORE = "before_remedy"
"""The column with the prediction that a remedy has mended."""
_BYTES_AT_ONCE = 2**22


@dataclass(frozen=True)
class Applied:
    predictions: pd.DataFrame
    """With no rows, if they were written to a file."""
    notes: tuple[str, ...]
    matching: Matching | None
    warnings: tuple[str, ...] = ()
    """Where the new rows lack something that the model needs. They must be shown."""
    rows: int = 0
    blank: int = 0
    """How many of the rows have no prediction."""


def apply_model(
    model: SavedModel,
    study: Study,
    registry: Registry,
    workers: Workers,
    progress: Callable[[Progress], None] | None = None,
    cancel: threading.Event | None = None,
    *,
    table: Table | None = None,
    out: Path | None = None,
) -> Applied:
    """`study` names the new data. Its settings go on top of those that the model was saved with.

    If it names a subject, the predictions carry that column. An environment, target, event or
    weight that it names is read in place of the saved one. `table` stands in for its files.

    Whatever is settled by a whole column, or learned from a whole site, is so here too. Many rows
    wait on disk, and are read a column at a time and predicted a batch at a time. With `out`, the
    predictions go to that CSV file, and never pass through this process's memory.
    """
    card = model.card
    used: list[tuple[type[Plugin], str | None]] = [
        (registry.get(Transform, each.id), each.version) for each in card.transforms
    ]
    if card.method:
        used.append((registry.get(Method, card.method), card.method_version))
    if card.remedy:
        used.append((registry.get(Remedy, card.remedy.id), card.remedy.version))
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
    with Runner(workers, progress, cancel) as runner:
        own = None
        if card.score and card.score.file:
            # In a job of its own, since XGBoost must not run beside torch.
            own = runner.run_one(_RunScore(study=study, model=model, table=table))
        uses_torch = card.uses_torch or any(plugin.uses_torch for plugin, _ in used)
        # A worker that is killed must leave nothing beside `out`.
        draft = runner.folder / "predictions.csv"
        job = _Apply(study=study, uses_torch=uses_torch, model=model, table=table, own=own)
        applied: Applied = runner.run_one(replace(job, draft=out and draft))
        if out:
            with draft.open("rb") as text:
                write_atomically(out, iter(partial(text.read, _BYTES_AT_ONCE), b""))
    return replace(applied, notes=tuple(dict.fromkeys(runner.notes)))


@dataclass(frozen=True)
class _Scored:
    """What the user's own model says of the new rows."""

    values: Floats
    marks: Marks
    warnings: list[str]


@dataclass(frozen=True, kw_only=True)
class _OnNewRows(Job):
    label: str = "Predicting"
    model: SavedModel
    table: Table | None

    def work(self, context: JobContext) -> Any:
        with Spill() as context.spill:
            return self.work_on(load_new_rows(self.model, self.table, context), context)

    @abstractmethod
    def work_on(self, table: Table, context: JobContext) -> Any: ...

    def score(self, table: Table, context: JobContext) -> _Scored:
        assert self.model.card.score is not None
        marks = Marks()
        values, warnings = self.model.card.score.predict(table, self.model.files, marks, context)
        return _Scored(values, marks, warnings)


@dataclass(frozen=True, kw_only=True)
class _RunScore(_OnNewRows):
    def work_on(self, table: Table, context: JobContext) -> _Scored:
        return self.score(table, context)


@dataclass(frozen=True, kw_only=True)
class _Apply(_OnNewRows):
    own: _Scored | None
    draft: Path | None = None
    """Where to write the predictions, in place of returning them."""

    def work_on(self, table: Table, context: JobContext) -> Applied:
        card, subject = self.model.card, self.study.roles.subject
        own = self.own or (self.score(table, context) if card.score else None)
        marks, warnings = (dict(own.marks), list(own.warnings)) if own else (Marks(), [])
        rows = new_rows(card, table, context, marks, warnings)
        local = LocalData(card, table, self.study.roles, context.notes, warnings)
        rows, outcomes = local.read(rows, own.values if own else None)
        usable = np.ones(len(rows), dtype=bool)
        if (scans := table.arrays) and scans.review:
            marks |= scans.review.marks(scans.index)
            if (unusable := scans.review.unusable(scans.index)).any():
                usable = ~unusable
                lost = format_count(unusable.sum(), "row")
                context.note(f"No prediction was made for {lost} whose scan cannot be used.")
        # A scan that cannot be used must not enter what is learned of its environment.
        at, found = np.flatnonzero(usable if usable.any() else ~usable), Marks()
        before, outcomes = own.values[at] if own else None, outcomes and outcomes.take(at)
        chosen = rows if usable.all() else rows.take(at)
        columns = self._predict(chosen, before, outcomes, found, warnings, context)
        if not usable.all():
            every = np.arange(len(rows))
            found = {reason: np.isin(every, at[which]) for reason, which in found.items()}
            spread = pd.DataFrame(columns, index=at)[usable[at]].reindex(every)
            columns = {name: spread[name].to_numpy() for name in columns}
        marks |= found

        if absent := [name for name in card.confounders if name not in table.cells]:
            result = "each prediction is marginalised"
            if not any(name.startswith("marginalised") for name in columns):
                result = "it was taken to be blank"
            context.note(f"With no column {format_names(absent)}, {result}.")
        if card.grades:
            context.note(f"Each prediction is an expected grade: {describe_grades(card.grades)}.")
        for reason, which in marks.items():
            context.note(
                f"Unlike the training rows: {format_count(which.sum(), 'row')} with {reason}."
            )
        if not card.knows_readings:
            context.note(
                "The model is of format 1, which did not keep how its columns were read. Give the "
                "table settings of its training again, or save it anew."
            )
        ids = table.cells[subject] if subject else None
        frame = output_table(rows.row, ids, columns, marks if card.knows_readings else None)
        blank = count_blank(frame)
        if self.draft:
            with explaining_os_errors(f'Cannot write in "{self.draft.parent}"'):
                frame.to_csv(self.draft, index=False)
            frame = pd.DataFrame(columns=frame.columns)
        frame = frame.astype({UNLIKE: str} if card.knows_readings else {})
        return Applied(frame, (), table.matching, tuple(warnings), len(rows), blank)

    def _predict(
        self,
        rows: Rows,
        before: Floats | None,
        outcomes: NewOutcomes | None,
        marks: Marks,
        warnings: list[str],
        context: JobContext,
    ) -> dict[str, Any]:
        """The columns of predictions. `before` is from the user's own model."""
        model, card = self.model, self.model.card
        if card.method:
            transforms = [context.create(Transform, saved.id) for saved in card.transforms]
            steps = [
                transform.restore(state, context)
                for transform, state in zip(transforms, model.transforms, strict=True)
            ]
            restored = context.create(Method, card.method).restore(model.state, context)
            batches, untreated = adapted_in_batches(rows, transforms, steps, restored)
            for reason, which in untreated.items():
                marks[reason] = which
                warnings.append(
                    f"There are rows with {reason}: their inputs were used as they are."
                )
            outputs = _predict_batches(restored, batches, len(rows), context)
            if not card.remedy:
                return output_columns(outputs, card.classes)
            before = outputs.get("marginalised", outputs["prediction"])
        assert card.remedy is not None and model.remedy is not None
        remedy = context.create(Remedy, card.remedy.id)
        context.note(
            f'Each prediction is that of "{card.remedy.model}" after the remedy "{remedy.id}".'
        )
        if card.remedy.formula:
            context.note(card.worded(card.remedy.formula))
        fitted = remedy.restore(model.remedy, context)
        mended = Mending(card, remedy, fitted, marks, warnings, context).predict(
            rows, before, outcomes
        )
        columns = output_columns({"prediction": mended}, card.classes)
        if before is not None:
            unmended = output_columns({"prediction": before}, card.classes)
            columns |= {name.replace("prediction", BEFORE, 1): v for name, v in unmended.items()}
        return columns


def _predict_batches(
    model: Model, batches: Iterable[Rows], rows: int, context: JobContext
) -> Arrays:
    parts, done = defaultdict(list), 0
    for batch in batches:
        for name, values in public_outputs(model.predict(batch)).items():
            parts[name].append(context.spill(values))
        done += len(batch)
        context.progress(done / rows)
    return {name: context.spill(np.concatenate(each)) for name, each in parts.items()}
