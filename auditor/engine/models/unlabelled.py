"""What the user's own models say of the rows of environments that have no outcomes.

Those rows are run and read after the others, so a model that fails on them, as on a level that it
never saw, is still audited where there are outcomes.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from auditor.api import Dataset, InputError, ModelOutput, Predictions, Table, UnlabelledOutputs
from auditor.engine.models.supplied import OutputReader


def all_rows(table: Table, data: Dataset) -> Table:
    """The table with the rows of `data`, and after them those of `data.unlabelled`."""
    assert data.unlabelled is not None
    return replace(table, cells=table.cells.loc[np.r_[data.row, data.unlabelled.row]])


def run_on_unlabelled(
    name: str,
    output: ModelOutput,
    predict: Callable[[Dataset, Table], ModelOutput],
    table: Table,
    data: Dataset,
) -> ModelOutput:
    """`output`, which is for `data`, with values for its unlabelled rows after the others."""
    if (new := data.unlabelled) is None:
        return output
    # A column's type and levels are judged from its cells, so the labelled rows go along. Scans
    # need no such context, and are slow.
    rows = all_rows(table, data)
    if new.arrays is not None:
        rows = replace(table, cells=table.cells.loc[new.row])
    try:
        values = predict(replace(data, arrays=new.arrays), rows).values[-len(new) :]
        return replace(output, values=np.concatenate([output.values, values]))
    except (InputError, ValueError) as error:
        return replace(output, notes=(*output.notes, _failure(name, error)))


def read_unlabelled(
    predictions: Predictions,
    source: Callable[[OutputReader], ModelOutput],
    table: Table,
    reader: OutputReader,
    *,
    column: bool,
) -> Predictions:
    """With the unlabelled rows' values, read in the way that `reader` read the others.

    `source` gives the output for `all_rows`.
    """
    data, name = reader.data, predictions.request.method
    if (new := data.unlabelled) is None:
        return predictions
    # A reader of their own, since the first has said already how the output is read.
    own = OutputReader(data, all_rows(table, data))
    try:
        output = source(own)
        if len(output.values) == len(data):
            return predictions
        values, scale = own.interpret(name, output, column=column)
    except InputError as error:
        reader.notes.append(_failure(name, error))
        return predictions
    pairs = ((values[fit.split.test], fit.outputs["prediction"]) for fit in predictions.fits)
    if scale != predictions.scale or any((np.abs(a - b) > 1e-9).any() for a, b in pairs):
        reader.notes.append(_failure(name, "Its values there are on another scale."))
        return predictions
    first, *rest = predictions.fits
    outputs = UnlabelledOutputs(new.row, {"prediction": values[len(data) :]})
    return replace(predictions, fits=(replace(first, unlabelled=outputs), *rest))


def _failure(name: str, cause: object) -> str:
    return f'"{name}" gave no usable predictions where there are no outcomes. {cause}'
