"""Gathers the user's own models: columns of predictions, model files and live objects."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations, islice
from pathlib import Path

import numpy as np
import pandas as pd

from auditor.api import (
    Dataset,
    FileDigest,
    Finding,
    Floats,
    HiddenLayer,
    InputError,
    ModelInputs,
    ModelOutput,
    ModelReader,
    Option,
    Predictions,
    Table,
    format_names,
)
from auditor.api.stats.units import sample_rows
from auditor.engine.data.columns import table_column
from auditor.engine.models.hidden_layers import (
    audited_layers,
    scan_preparation,
    with_layer_completed,
)
from auditor.engine.models.output_fit import association, gain_of
from auditor.engine.models.prediction_cells import PredictionCells
from auditor.engine.models.supplied import OutputReader
from auditor.engine.models.unlabelled import read_unlabelled, run_on_unlabelled
from auditor.engine.plugins.registry import Registry, configure, with_parts
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study

EXPORTS = {
    "XGBoost": 'model.get_booster().save_model("model.json")',
    "a scikit-learn model of numbers": 'net = skl2onnx.to_onnx(model, X[:1].to_numpy("float32")); '
    'onnx.helper.set_model_props(net, {"feature_names": json.dumps(list(X))}); '
    'onnx.save(net, "model.onnx")',
    "a pipeline that picks columns by name": "onnx.save(skl2onnx.to_onnx(model, X[:1].astype("
    '{c: "float32" if X[c].dtype.kind in "biuf" else object for c in X})), "model.onnx")',
    "torch": 'torch.onnx.export(model.eval(), (example_batch,), "model.onnx", '
    'dynamic_shapes=[{0: "rows"}])',
}
"""Python that writes a model in a format that runs no code. X is its training frame."""


def _export_advice(*kinds: str) -> str:
    lines = "".join(f"\nFor {kind}:\n    {EXPORTS[kind]}" for kind in kinds)
    return (
        f"{lines}\nOr pass the loaded model to auditor.audit(frame, model=model), or add its "
        "predictions as a column (--prediction)."
    )


_FROM_PYTHON = _export_advice(*(kind for kind in EXPORTS if kind != "torch"))
_FROM_TORCH = _export_advice("torch")
_FLAGS = {"False": 0.0, "True": 1.0}
_RUN_CODE = dict.fromkeys((".pkl", ".pickle", ".joblib", ".sav", ".dill"), _FROM_PYTHON)
_RUN_CODE |= dict.fromkeys((".pt", ".pth", ".pt2", ".ts", ".torchscript", ".ckpt"), _FROM_TORCH)
# Other orders of unnamed inputs are tried on this many rows, and on this many cells in all.
_TRIAL_ROWS = 1000
_TRIAL_CELLS = 2_000_000

Predictor = Callable[[Table], ModelOutput]
"""Runs a model on the rows of a table."""


@dataclass(frozen=True)
class UserModels:
    predictions: tuple[Predictions, ...] = ()
    files: tuple[FileDigest, ...] = ()
    notes: tuple[str, ...] = ()
    findings: tuple[Finding, ...] = ()
    """Faults in the outputs themselves. A model that has one may be left out of `predictions`."""
    networks: tuple[HiddenLayer, ...] = ()


def reader_for(path: Path, registry: Registry) -> type[ModelReader]:
    """By the name alone: a file that could run code is never opened."""
    if export := _RUN_CODE.get(Path(path.name.lower().removesuffix(".gz")).suffix):
        raise InputError(
            f'"{path.name}" is not loaded, because opening such a file can run any code in it. '
            f"Where you trust it, export it in Python.{export}"
        )
    if not path.is_file():
        raise InputError(f'The model "{path}" does not exist.')
    readers = registry.all(ModelReader)
    for reader in readers:
        if path.suffix.lower() in reader.suffixes:
            return reader
    known = ", ".join(suffix for reader in readers for suffix in reader.suffixes)
    raise InputError(f'No plugin reads the model "{path.name}". Known: {known}.{_FROM_PYTHON}')


def rows_used(table: Table, data: Dataset) -> Table:
    """The table with only the rows of `data`, in their order."""
    return replace(table, cells=table.cells.loc[data.row])


def model_inputs(table: Table, data: Dataset, study: Study) -> ModelInputs:
    """`table` holds the rows of `data`. Covariates that the user listed keep that order."""
    return ModelInputs(
        rows=len(table.cells),
        columns=tuple(table.cells.columns),
        order=_input_order(table, data, study),
        numbers=partial(column_numbers, table),
        text=lambda name: table.cells[name].astype("string"),
        arrays=data.arrays,
        preparation=scan_preparation(study),
        layer=study.roles.layer,
        survival=data.follow_up is not None,
    )


def _input_order(table: Table, data: Dataset, study: Study) -> tuple[str, ...]:
    """With any column that the audit's own models leave out as nested in the environment."""
    inputs = set(data.roles.covariates) | (set(data.roles.ignore) - set(study.roles.ignore))
    return study.roles.covariates or tuple(name for name in table.cells.columns if name in inputs)


def column_numbers(table: Table, name: str) -> Floats:
    column = table_column(table, name)
    if column.kind == "categorical" and set(column.values.cat.categories) <= set(_FLAGS):
        return column.values.astype(object).map(_FLAGS).to_numpy(dtype=float)
    if column.kind == "categorical":
        column = table_column(table, name, "numeric")
    return column.values.to_numpy(dtype=float)


def run_file(path: Path, data: Dataset, context: JobContext, table: Table) -> ModelOutput:
    reader = configure(reader_for(path, context.registry), context.study.settings)
    # Notes travel with the output, so that a trial leaves none behind.
    own = replace(context)
    output = ModelOutput.of(reader.predict(path, model_inputs(table, data, context.study), own))
    context.devices += own.devices
    return replace(output, notes=(*output.notes, *own.notes))


def _run_file_on(path: Path, context: JobContext, data: Dataset, table: Table) -> ModelOutput:
    return run_file(path, data, context, table)


def run_model(
    name: str, predict: Predictor, table: Table, data: Dataset, study: Study
) -> ModelOutput:
    """The model's output on `table`, unless its inputs seem to be in another order than theirs."""
    order = _input_order(table, data, study)
    output = with_layer_completed(predict(table), predict, table, data, order)
    if not output.by_position or study.roles.covariates or data.arrays is not None:
        return output
    if doubt := _disordered_indicators(data.x) or _better_order(predict, table, data, study):
        raise InputError(
            f'The model "{name}" does not name its inputs, and the table\'s order does not seem to '
            f"be its own: {doubt}.",
            Option("covariate", order, ordered=True),
        )
    return output


def _disordered_indicators(inputs: pd.DataFrame) -> str | None:
    """One-hot coding writes a column's indicators, such as "site_A" and "site_B", in sorted order.

    Swapping two of them may change the fit too little for `_better_order` to tell.
    """
    by_stem: dict[str, dict[str, str]] = defaultdict(dict)
    for name, values in inputs.items():
        stem, _, level = str(name).rpartition("_")
        if stem and level != "nan" and values.isin((0, 1, *_FLAGS)).all():
            by_stem[stem][str(name)] = level
    for levels in by_stem.values():
        exclusive = inputs[list(levels)].isin((1, "True")).sum(axis=1).max() == 1
        as_text = pd.Series(list(levels.values()))
        as_numbers = pd.to_numeric(as_text, errors="coerce")
        if exclusive and not (
            as_text.is_monotonic_increasing or as_numbers.is_monotonic_increasing
        ):
            return f"one-hot coding would have put {format_names(levels)} in sorted order"
    return None


def _better_order(predict: Predictor, table: Table, data: Dataset, study: Study) -> str | None:
    """Tries the inputs sorted, reversed, rotated and swapped in pairs, all in one call."""
    columns = list(_input_order(table, data, study))
    rows = sample_rows(np.arange(len(data)), _TRIAL_ROWS, study.seed)
    same = np.arange(len(columns))
    orders = [same, np.argsort(columns), same[::-1], np.roll(same, 1), np.roll(same, -1)]
    most = _TRIAL_CELLS // (len(rows) * len(columns))
    for first, second in islice(combinations(same, 2), most):
        orders.append(same.copy())
        orders[-1][[first, second]] = second, first
    # Sorting leaves the table's own order first.
    orders = list(np.unique(orders, axis=0))
    sample = data.without_inputs().take(rows)
    try:
        inputs = np.column_stack([column_numbers(table, column)[rows] for column in columns])
        trial = pd.DataFrame(np.concatenate([inputs[:, each] for each in orders]), columns=columns)
        outputs = np.split(predict(Table(trial)).values, len(orders))
    except InputError:
        return None  # A model that cannot take its inputs in other places has them in their own.
    fits = [association(output, sample) for output in outputs]
    best = int(np.argmax([fit.sum() for fit in fits]))
    # A needless question costs less than wrong scores, so this test is quick to doubt.
    gain = gain_of(fits[best] - fits[0], sample.unit, rivals=max(1, len(orders) - 1))
    if gain.value > 0.002 and gain.p_value < 0.1:
        moved = format_names(columns[at] for at in same[orders[best] != same])
        return f"it fits clearly better with {moved} in other places"
    return None


def gather(
    table: Table, data: Dataset, live: dict[str, ModelOutput], context: JobContext
) -> UserModels:
    """`live` holds the outputs of models that only the calling program can run."""
    study = context.study
    names = [*study.roles.predictions, *(path.stem for path in study.models), *live]
    _check_names(names, study, context.registry)
    if not (names or study.roles.layer):
        return UserModels()
    whole, table = table, rows_used(table, data)
    reader = OutputReader(data, table)

    def output_of(name: str, reader: OutputReader) -> ModelOutput:
        if name in study.roles.predictions:
            return PredictionCells(name, reader).output(ordered=not (study.models or live))
        output = (outputs | live)[name]
        # Values for the rows that have no outcome follow those of the others.
        extra = data.unlabelled and len(output.values) == len(data) + len(data.unlabelled)
        return replace(output, values=output.values[: len(reader.table.cells)]) if extra else output

    def read(name: str) -> Predictions | None:
        column, source = name in study.roles.predictions, partial(output_of, name)
        own = reader.read(name, source(reader), column=column)
        return own and read_unlabelled(own, source, whole, reader, column=column)

    found = [read(name) for name in study.roles.predictions]
    outputs: dict[str, ModelOutput] = {}
    files = []
    for path in study.models:
        predict = partial(run_file, path, data, context)
        output = run_model(path.name, predict, table, data, study)
        on_rows = partial(_run_file_on, path, context)
        outputs[path.stem] = run_on_unlabelled(path.stem, output, on_rows, whole, data)
        for part in with_parts(path, context.registry):
            files.append(FileDigest.of(part, part.relative_to(path.parent).as_posix()))
    for name, output in (outputs | live).items():
        reader.notes += output.notes
        found.append(read(name))
    scored = tuple(filter(None, found))
    networks = audited_layers(
        outputs | live, [p.request.method for p in scored], data, reader.notes
    )
    return UserModels(
        scored,
        tuple(files),
        (data.roles.training_statement, *reader.notes),
        tuple(reader.findings),
        networks,
    )


def _check_names(names: list[str], study: Study, registry: Registry) -> None:
    for name in names:
        if [*names, *registry.method_ids(study.methods), "constant"].count(name) > 1:
            raise InputError(f'Two models or methods are named "{name}". Rename yours.')
    for each in study.roles.scale:
        if (name := each.rpartition("=")[0]) not in names:
            raise InputError(
                f'A scale is given for "{name}", which is no prediction or model. This audit has '
                f"{format_names(names) or 'none'}."
            )
