"""Runs an estimator, a boosted model or a torch module that the calling program holds.

Whoever holds such a model has imported its library already, and no one else should pay for it, so
libraries are looked up among the loaded modules.
"""

import io
import json
import re
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from auditor.api import (
    Dataset,
    InputError,
    InputMatcher,
    ModelOutput,
    Table,
    format_names,
)
from auditor.engine.data.binding import bind
from auditor.engine.models.torch_modules import run_module, with_graph
from auditor.engine.models.unlabelled import run_on_unlabelled
from auditor.engine.models.user_models import model_inputs, rows_used, run_file, run_model
from auditor.engine.running.context import JobContext

_TYPED_FILES = (".parquet", ".pq", ".sav", ".dta", ".sas7bdat", ".xpt")


def run_live_models(
    models: dict[str, Any], table: Table, context: JobContext
) -> dict[str, ModelOutput]:
    """Each model's output for the rows that the audit will use."""
    study = context.study
    context.registry.check_settings(study.settings)
    data = bind(table, study.roles, study.data, has_model=True).data
    outputs = {}
    for name, model in models.items():
        predict = partial(_predict, name, model, context)
        output = run_model(name, partial(predict, data), rows_used(table, data), data, study)
        if study.methods or study.roles.confounders or study.roles.orthogonalise:
            output = with_graph(name, model, output, table, data, context)
        outputs[name] = run_on_unlabelled(name, output, predict, table, data)
    return outputs


def _predict(
    name: str, model: Any, context: JobContext, data: Dataset, table: Table
) -> ModelOutput:
    if _is_a(model, "xgboost", "Booster") or type(model).__module__ == "xgboost.sklearn":
        return _run_xgboost(name, model, table, data, context)
    is_module = _is_a(model, "torch.nn", "Module")
    if not is_module and not hasattr(model, "predict"):
        raise InputError(
            f'The model "{name}" is a {type(model).__name__}. Pass a fitted scikit-learn estimator,'
            " an XGBoost or LightGBM model, a torch module or the path of a model file."
        )
    notes: list[str] = []
    inputs = model_inputs(table, data, context.study)
    matcher = InputMatcher(name, inputs, notes.append)
    try:
        if is_module:
            output = run_module(name, model, inputs, matcher, data)
            notes += [inputs.preparation.describe(name)] if inputs.arrays else []
        elif _is_a(model, "lightgbm", "Booster") or _is_a(model, "lightgbm", "LGBMModel"):
            output = _run_lightgbm(name, model, table.cells, matcher)
        else:
            frame = _frame_for(model, table.cells, matcher, context.study.data.files)
            output = _run_estimator(model, frame, data)
    except InputError:
        raise
    except Exception as error:
        cause = str(error).partition("Stack trace")[0].strip().removesuffix(".")
        given = "the scans" if is_module and inputs.arrays else format_names(matcher.columns)
        raise InputError(
            f'The model "{name}" cannot take {given or "these rows"}: {cause}. Pass a fitted '
            "model, and a data frame with the column types that it was fitted on."
        ) from error
    return replace(output, by_position=matcher.by_position, notes=tuple(notes))


def _is_a(model: Any, library: str, kind: str) -> bool:
    return isinstance(model, getattr(sys.modules.get(library), kind, ()))


def _class_names(model: Any) -> tuple[str, ...]:
    return tuple(str(label) for label in getattr(model, "classes_", ()))


def _run_estimator(model: Any, x: Any, data: Dataset) -> ModelOutput:
    classes = _class_names(model)
    if (data.classes or data.task == "ordinal") and hasattr(model, "predict_proba"):
        return ModelOutput(np.asarray(model.predict_proba(x)), classes)
    if data.task.is_binary and len(classes) == 2 and hasattr(model, "decision_function"):
        return ModelOutput(np.asarray(model.decision_function(x)), classes, "score")
    return ModelOutput(np.asarray(model.predict(x)), scale="class" if classes else None)


def _frame_for(
    model: Any, cells: pd.DataFrame, matcher: InputMatcher, files: tuple[Path, ...]
) -> Any:
    """The user's own frame as it is, or the cells of files as pandas would have read them."""
    names = [str(name) for name in getattr(model, "feature_names_in_", ())]
    inputs = matcher.find(names, getattr(model, "n_features_in_", None))
    learned = dict(_learned_levels(model, inputs)) if files else {}
    columns = {}
    for name in inputs:
        if name in matcher.indicators:
            columns[name] = pd.Series(matcher.indicators[name])
            continue
        column = cells[matcher.columns[name]].reset_index(drop=True)
        if files:
            column = _as_pandas_reads(column, files[0].suffix.lower() in _TYPED_FILES)
        if name in learned:
            # The encoder knows how its levels were typed: as "01" or 1, with a space or without.
            at = matcher.positions(name, learned[name])
            levels = np.asarray(learned[name], dtype=object)
            column = pd.Series(np.where(at < 0, column.astype(object), levels[at])).infer_objects()
        columns[name] = column
    frame = pd.DataFrame(columns)
    return frame if names else frame.to_numpy()


def _as_pandas_reads(column: pd.Series, typed_file: bool) -> pd.Series:
    if typed_file or pd.api.types.infer_dtype(column) != "string":
        return pd.Series(pa.array(column, from_pandas=True).to_pandas())
    text = io.StringIO(column.to_csv(index=False, header=False))
    return pd.read_csv(text, header=None, skip_blank_lines=False, low_memory=False)[0]


def _learned_levels(model: Any, names: list[str]) -> Iterator[tuple[str, Any]]:
    """The levels of each input that goes into an encoder, as far as inputs can be followed."""
    if len(getattr(model, "categories_", ())) == len(names):
        yield from zip(names, model.categories_, strict=True)
    elif hasattr(model, "transformers_"):
        for _, step, picked in model.transformers_:
            own = np.ravel(names[picked] if isinstance(picked, slice) else picked).tolist()
            if not any(isinstance(each, bool) for each in own):
                own = [each if isinstance(each, str) else names[each] for each in own]
                yield from _learned_levels(step, own) if own else ()
    elif hasattr(model, "steps"):
        # An imputer leaves levels as they are, and keeps them in their columns.
        steps = (step for _, step in model.steps if not hasattr(step, "statistics_"))
        yield from _learned_levels(next(steps, None), names)
    elif hasattr(model, "best_estimator_"):
        yield from _learned_levels(model.best_estimator_, names)


def _run_xgboost(
    name: str, model: Any, table: Table, data: Dataset, context: JobContext
) -> ModelOutput:
    """Through the reader of its files, which knows how XGBoost codes levels and blanks."""
    if not hasattr(model, "get_booster"):
        booster = model.copy()
        booster.set_attr(best_iteration=None)  # A bare booster predicts with all of its trees.
    elif model.__sklearn_is_fitted__():
        booster = model.get_booster().copy()
        booster.set_attr(scikit_learn=json.dumps({"missing": float(model.missing)}))
    else:
        raise InputError(f'The model "{name}" has not been fitted.')
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, re.sub(r"[^\w -]", "_", name) + ".ubj")
        booster.save_model(path)
        output = run_file(path, data, context, table)
    return replace(output, classes=_class_names(model))


def _run_lightgbm(name: str, model: Any, cells: pd.DataFrame, matcher: InputMatcher) -> ModelOutput:
    booster = getattr(model, "booster_", model)
    names = booster.feature_name()
    numbered = names == [f"Column_{at}" for at in range(len(names))]
    names = matcher.find(None if numbered else names, len(names))
    # It keeps the levels of each pandas category in turn, but not which columns those were.
    levels = booster.pandas_categorical or []
    types = {each: cells[column].dtype for each, column in matcher.columns.items()}
    declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature")
    candidates = (
        [each for each in names if isinstance(types.get(each), pd.CategoricalDtype)],
        [each if isinstance(each, str) else names[each] for each in declared or ()],
        [each for each in names if each in types and _holds_words(matcher, each)],
    )
    coded = next((each for each in candidates if len(each) == len(levels)), None) if levels else []
    if coded is None:
        raise InputError(
            f'The model "{name}" was fitted on {len(levels)} pandas categories, and does not say '
            "which columns they were. Pass a data frame in which they have that type."
        )
    own = dict(zip(coded, levels, strict=True))
    table = np.column_stack(
        [matcher.codes(each, own[each]) if each in own else matcher.numbers(each) for each in names]
    )
    return ModelOutput(np.asarray(booster.predict(table)), _class_names(model))


def _holds_words(matcher: InputMatcher, name: str) -> bool:
    try:
        matcher.numbers(name)
    except InputError:
        return True
    return False
