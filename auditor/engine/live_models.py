"""Runs a scikit-learn estimator or a torch module that the calling program holds."""

import sys
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Dataset, InputError, ModelInputs, format_names
from auditor.engine.columns import type_column
from auditor.engine.levels import find_level
from auditor.engine.supplied import Interpreter

_BATCH_ROWS = 4096


def run_live_model(
    name: str, model: Any, cells: pd.DataFrame, data: Dataset, inputs: ModelInputs, *, typed: bool
) -> NDArray[Any]:
    """Its output for the rows of `data`. `typed` cells are the user's own frame, left as it is."""
    # Whoever holds a module has imported torch already, and no one else should pay for it.
    torch = sys.modules.get("torch")
    if torch is not None and isinstance(model, torch.nn.Module):
        return _run_module(torch, model, inputs)
    if not hasattr(model, "predict"):
        raise InputError(
            f'The model "{name}" is a {type(model).__name__}. Pass a fitted scikit-learn estimator,'
            " a torch module or the path of a model file."
        )
    named = hasattr(model, "feature_names_in_")
    columns = [str(column) for column in model.feature_names_in_] if named else list(inputs.order)
    if absent := [column for column in columns if column not in cells]:
        raise InputError(f'The model "{name}" needs the column {format_names(absent)}.')
    if getattr(model, "n_features_in_", len(columns)) != len(columns):
        raise InputError(
            f'The model "{name}" takes {model.n_features_in_} unnamed inputs, and there are '
            f"{len(columns)} covariates. List its inputs, in order, as the covariates."
        )
    frame = cells[columns]
    if not typed:
        frame = pd.DataFrame({column: type_column(cells[column]).values for column in columns})
    x = frame if named else frame.to_numpy()
    if data.classes and hasattr(model, "predict_proba"):
        return _by_class(model.predict_proba(x), model.classes_, Interpreter(data, cells).class_of)
    if data.task == "binary" and hasattr(model, "decision_function"):
        sides = _by_class(np.eye(2), model.classes_, Interpreter(data, cells).class_of)
        return np.asarray(model.decision_function(x) * (1 if sides[1, 1] else -1))
    return np.asarray(model.predict(x))


def _by_class(
    chances: NDArray[Any], labels: NDArray[Any], class_of: dict[str, int]
) -> NDArray[Any]:
    """Columns in our order. An estimator that was fitted on recoded labels keeps its own order."""
    levels = [find_level(list(class_of), str(label)) for label in labels]
    codes = [class_of[level] for level in levels if level is not None]
    classes = max(class_of.values()) + 1
    if len(codes) < len(labels) or len(labels) == classes < len(class_of):
        return chances
    return np.asarray(chances @ np.eye(classes)[codes])


def _run_module(torch: Any, module: Any, inputs: ModelInputs) -> NDArray[Any]:
    """A table goes in as (rows, covariates), and scans as (rows, 1, x, y, z)."""
    batches: Any
    if inputs.arrays is not None:
        batches = (scans[:, None] for scans in inputs.arrays.batches(megabytes=8))
    else:
        table = np.column_stack([inputs.numbers(name) for name in inputs.order])
        batches = np.array_split(table, -(-len(table) // _BATCH_ROWS))
    like = next(module.parameters(), torch.empty(0))
    modes = [(part, part.training) for part in module.modules()]
    module.eval()
    try:
        with torch.no_grad():
            outputs = [module(torch.tensor(batch).to(like)).float().cpu() for batch in batches]
    except RuntimeError as error:
        given = "the scans" if inputs.arrays is not None else format_names(inputs.order)
        raise InputError(f"The torch module cannot take {given}: {error}") from None
    finally:
        for part, training in modes:
            part.training = training
    return np.asarray(torch.cat(outputs).numpy())
