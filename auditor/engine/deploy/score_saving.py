"""Works out what a saved remedy must keep of the user's own model, and proves it on these rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    Floats,
    InputError,
    Ints,
    ModelOutput,
    Predictions,
    Table,
    format_names,
)
from auditor.engine.data.columns import table_column
from auditor.engine.data.reading import Kind
from auditor.engine.deploy.saved_columns import SavedColumn, shareable_column
from auditor.engine.deploy.saved_score import Files, ModelFile, SavedScore
from auditor.engine.models.output_reading import OutputReading
from auditor.engine.models.prediction_cells import PredictionCells
from auditor.engine.models.supplied import OutputReader
from auditor.engine.models.user_models import model_inputs, reader_for, rows_used
from auditor.engine.plugins.registry import with_parts
from auditor.engine.running.context import JobContext

_TRIAL_ROWS = 4


@dataclass(frozen=True)
class KeptScore:
    score: SavedScore
    files: Files
    notes: tuple[str, ...] = ()


def keep_score(
    predictions: Predictions, table: Table, data: Dataset, context: JobContext
) -> KeptScore:
    """For the user's model that gave these predictions for `data`, which was read from `table`."""
    name, study = predictions.request.method, context.study
    table = replace(rows_used(table, data), arrays=data.arrays)
    scored = np.full(data.task.shape(len(data)), np.nan)
    for fit in predictions.fits:
        scored[fit.split.test] = fit.outputs["prediction"]
    # The audit has said already what the readers would note.
    context = replace(context)
    if name in study.roles.predictions:
        kept = KeptScore(_of_columns(name, scored, table, data, context), {})
    elif path := next((each for each in study.models if each.stem == name), None):
        kept = _of_file(path, scored, table, data, context)
    else:
        return _of_live_model(predictions, data)
    # Scans are slow to predict, and each is read on its own.
    rows = np.arange(len(data) if data.arrays is None else min(len(data), _TRIAL_ROWS))
    if not _repeats(kept, scored, table, rows, context):
        raise InputError(
            f'A remedy for "{name}" cannot be saved: read as new rows would be, these rows do not '
            "give the audited predictions. Audit its output as a column of plain numbers.",
        )
    if kept.score.file and not _repeats(kept, scored, table, rows[:_TRIAL_ROWS], context):
        file = kept.score.file.model_copy(update={"needs_whole_table": True})
        score = kept.score.model_copy(update={"file": file})
        return KeptScore(score, kept.files, (*kept.notes, str(score.doubt)))
    return kept


def _of_columns(
    name: str, scored: Floats, table: Table, data: Dataset, context: JobContext
) -> SavedScore:
    reader = OutputReader(data, table)
    cells = PredictionCells(name, reader)
    output = cells.output(ordered=not context.study.models)
    reader.interpret(name, output, column=True)
    if name not in reader.readings or cells.has_bands:
        labels, reading = _labels(table, name, scored, data)
        return SavedScore(name=name, columns={name: labels}, reading=reading, labels=labels)
    names = [name] if name in table.cells else [f"{name}_{end}" for end in output.classes]
    columns = {}
    for each, used in zip(names, output.values.reshape(len(data), -1).T, strict=True):
        # The audit took some numbers, such as -1 among probabilities, for blanks.
        numbers = table_column(table, each, "numeric").values.to_numpy()
        columns[each] = shareable_column(table, each, data, "numeric", numbers[np.isnan(used)])
    return SavedScore(name=name, columns=columns, reading=reader.readings[name])


def _of_file(
    path: Path, scored: Floats, table: Table, data: Dataset, context: JobContext
) -> KeptScore:
    parts, name = with_parts(path, context.registry), path.stem
    files = {p.relative_to(path.parent).as_posix(): np.fromfile(p, np.uint8) for p in parts}
    given, kinds = model_inputs(table, data, context.study), dict[str, Kind]()
    settings = context.study.settings.get(reader_for(path, context.registry).id, {})
    file = ModelFile(names=tuple(files), order=given.order, settings=settings, preparation=None)

    def numbers(column: str) -> Floats:
        values = given.numbers(column)
        is_flag = set(table_column(table, column).values.dropna().unique()) <= {"False", "True"}
        kinds[column] = "categorical" if is_flag else "numeric"
        return values

    def text(column: str) -> pd.Series:
        kinds.setdefault(column, "categorical")
        return given.text(column)

    inputs = replace(given, numbers=numbers, text=text)
    try:
        output: ModelOutput = file.run(files, replace(inputs, arrays=None), context)
    except InputError:
        kinds.clear()
        output = file.run(files, inputs, context)
        file = file.model_copy(update={"preparation": given.preparation})
    if not output.by_position:
        file = file.model_copy(update={"order": ()})
    reader = OutputReader(data, table)
    reader.interpret(name, output, column=False)
    labels, reading = None, reader.readings.get(name)
    if reading is None:
        labels, reading = _labels(
            Table(pd.DataFrame({name: output.values.ravel()})), name, scored, data
        )
    columns = {name: shareable_column(table, name, data, kind) for name, kind in kinds.items()}
    score = SavedScore(name=name, columns=columns, file=file, reading=reading, labels=labels)
    note = f'It holds a copy of "{path.name}", so share it only where you would share that file.'
    return KeptScore(score, files, (note,))


def _of_live_model(predictions: Predictions, data: Dataset) -> KeptScore:
    """An object in memory cannot be saved as plain data, so new rows bring its predictions."""
    name = predictions.request.method
    names, about = [name], format_names(data.classes[1:])
    if data.task == "multiclass":
        names, about = [f"{name}_{each}" for each in data.classes], "each class"
    what = {
        "mean": f"its probability of {about}" if data.classes else "its prediction",
        "score": f"its score for {about}",
        "label": f"1 where it predicts {about}, and 0 elsewhere",
    }[predictions.scale]
    are_chances = data.classes and predictions.scale != "score"
    reading = OutputReading(kind="probability" if are_chances else None)
    columns = dict.fromkeys(names, SavedColumn(kind="numeric"))
    note = (
        f'The live model "{name}" is not in the file. Give new rows the column '
        f"{format_names(names)} with {what}, or audit it as a model file."
    )
    return KeptScore(SavedScore(name=name, columns=columns, reading=reading), {}, (note,))


def _labels(
    table: Table, name: str, scored: Floats, data: Dataset
) -> tuple[SavedColumn, OutputReading]:
    """The classes or bands in a column, and the prediction that each was read as."""
    column = table_column(table, name, "categorical")
    by_level = pd.DataFrame(scored).groupby(column.values.to_numpy())
    # A class that no row has was scored as some wrong class, which differs from row to row.
    meanings = by_level.first()[(by_level.nunique() == 1).all(axis=1)]
    labels = SavedColumn.of(column.reading, column.values, column.values.hasnans)
    reading = OutputReading.of("class", meanings.to_numpy().reshape(data.task.shape(-1)))
    return labels.model_copy(update={"levels": tuple(meanings.index)}), reading


def _repeats(
    kept: KeptScore, scored: Floats, table: Table, rows: Ints, context: JobContext
) -> bool:
    """Whether these rows, on their own, get the audited predictions."""
    arrays = table.arrays and table.arrays.take(rows)
    with suppress(InputError):
        own = replace(table, cells=table.cells.iloc[rows], arrays=arrays)
        again, _ = kept.score.predict(own, kept.files, {}, context)
        close = np.isclose(again, scored[rows], rtol=1e-4, atol=1e-5, equal_nan=True)
        if kept.score.labels or kept.score.reading.takes_largest:
            # Where it predicts a class that no row has, the audit put another in its place.
            return bool(close.mean() > 0.5)
        return bool(close.all())
    return False
