"""Gathers the user's own models: columns of predictions, model files and live objects."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Dataset,
    FileDigest,
    Finding,
    Floats,
    InputError,
    ModelInputs,
    ModelReader,
    Predictions,
    Table,
)
from auditor.engine.columns import type_column
from auditor.engine.context import JobContext
from auditor.engine.files import sha256
from auditor.engine.registry import Registry, configure
from auditor.engine.role_rules import prediction_columns
from auditor.engine.study import Study
from auditor.engine.supplied import Interpreter

_FROM_PYTHON = (
    'For XGBoost: model.get_booster().save_model("model.json"). For scikit-learn: '
    'onnx.save(skl2onnx.to_onnx(model, X[:1]), "model.onnx"). Or pass the loaded model to '
    "auditor.audit(frame, model=model), or add its predictions as a column (--prediction)."
)
_FROM_TORCH = (
    'torch.onnx.export(model.eval(), (example_batch,), "model.onnx", dynamic_shapes=[{0: "rows"}]).'
    " Or pass the loaded module to auditor.audit(frame, model=model)."
)
_FLAGS = {"False": 0.0, "True": 1.0}
_RUN_CODE = dict.fromkeys((".pkl", ".pickle", ".joblib", ".sav", ".dill"), _FROM_PYTHON)
_RUN_CODE |= dict.fromkeys((".pt", ".pth", ".pt2", ".ts", ".torchscript", ".ckpt"), _FROM_TORCH)


@dataclass(frozen=True)
class UserModels:
    predictions: tuple[Predictions, ...] = ()
    files: tuple[FileDigest, ...] = ()
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Faults in the outputs themselves. A model that has one may be left out of `predictions`."""


def reader_for(path: Path, registry: Registry) -> type[ModelReader]:
    """By the name alone: a file that could run code is never opened."""
    if export := _RUN_CODE.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        raise InputError(
            f'"{path.name}" is not loaded, because opening such a file can run any code in it. '
            f"Where you trust it, export it in Python. {export}"
        )
    if not path.is_file():
        raise InputError(f'The model "{path}" does not exist.')
    readers = registry.all(ModelReader)
    for reader in readers:
        if path.suffix.lower() in reader.suffixes:
            return reader
    known = ", ".join(suffix for reader in readers for suffix in reader.suffixes)
    raise InputError(f'No plugin reads the model "{path.name}". Known: {known}. {_FROM_PYTHON}')


def model_inputs(cells: pd.DataFrame, data: Dataset, study: Study) -> ModelInputs:
    """`cells` holds the rows of `data`. Covariates that the user listed keep that order."""

    def numbers(name: str) -> Floats:
        column = type_column(cells[name])
        if column.kind == "categorical" and set(column.values.cat.categories) <= set(_FLAGS):
            return column.values.astype(object).map(_FLAGS).to_numpy(dtype=float)
        if column.kind == "categorical":
            column = type_column(cells[name], "numeric")
        return column.values.to_numpy(dtype=float)

    return ModelInputs(
        rows=len(data),
        columns=tuple(cells.columns),
        order=study.roles.covariates or data.roles.covariates,
        numbers=numbers,
        text=lambda name: cells[name].astype("string").str.strip(),
        arrays=data.arrays,
    )


def gather(
    table: Table, data: Dataset, live: dict[str, NDArray[Any]], context: JobContext
) -> UserModels:
    """`live` holds the outputs of models that only the calling program can run."""
    study = context.study
    names = [*study.roles.predictions, *(path.stem for path in study.models), *live]
    if not names:
        return UserModels()
    for name in names:
        if [*names, *study.methods, "constant"].count(name) > 1:
            raise InputError(f'Two models or methods are named "{name}". Rename yours.')
    cells = table.cells.loc[data.row]
    interpreter = Interpreter(data, cells)
    found = [
        interpreter.from_columns(name, prediction_columns(name, list(cells.columns)))
        for name in study.roles.predictions
    ]
    files = []
    for path in study.models:
        reader = configure(reader_for(path, context.registry), study.settings)
        output = reader.predict(path, model_inputs(cells, data, study), context)
        found.append(interpreter.from_array(path.stem, output))
        files.append(FileDigest(name=path.name, sha256=sha256(path), size=path.stat().st_size))
    found += [interpreter.from_array(name, output) for name, output in live.items()]
    return UserModels(
        tuple(found), tuple(files), (data.roles.training_statement, *interpreter.notes)
    )
