"""Turns the output of the user's own models into the `Predictions` that checks read."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Dataset,
    Fit,
    FitRequest,
    Floats,
    InputError,
    Predictions,
    Scale,
    Split,
    SplitKind,
    format_names,
)
from auditor.engine.columns import type_column
from auditor.engine.levels import find_level


class Interpreter:
    """Reads outputs for the rows of `data`, whose cells are `cells`. `notes` say how."""

    def __init__(self, data: Dataset, cells: pd.DataFrame) -> None:
        self._data, self._cells = data, cells
        self.notes: list[str] = []
        self.class_of: dict[str, int] = {}
        """The class that each of the target's levels belongs to."""
        if data.classes:
            levels = type_column(cells[str(data.roles.target)], "categorical").values
            first = pd.Series(data.y).groupby(levels.to_numpy()).first()
            self.class_of = {str(level): int(code) for level, code in first.items()}

    def from_columns(self, name: str, columns: list[str]) -> Predictions:
        if columns != [name]:
            return self.from_array(name, self._class_columns(name, columns))
        column = type_column(self._cells[name], None if self._data.classes else "numeric")
        self.notes += column.notes
        if self._data.classes and column.values.nunique() <= max(2, len(self.class_of)):
            return self.from_array(name, column.values.to_numpy())
        return self.from_array(name, type_column(self._cells[name], "numeric").values.to_numpy())

    def from_array(self, name: str, output: NDArray[Any]) -> Predictions:
        """`output` is (rows,) values, scores or labels, or (rows, classes) chances or logits."""
        data = self._data
        output = output[:, 0] if output.shape[1:] == (1,) else output
        if output.shape not in ((len(data),), (len(data), len(data.classes))):
            wanted = f"one for each of {len(data.classes)} classes" if data.classes else "one"
            raise InputError(
                f'The model "{name}" gives values of shape {output.shape[1:]} for each row, and '
                f"this {data.task} target needs {wanted}."
            )
        scale: Scale = "mean"
        if output.ndim == 2:
            values = self._chances(name, output.astype(float))
        elif data.classes and (labels := self._labels(output)) is not None:
            values, scale = labels, "label"
            self.notes.append(f'"{name}" was read as predicted classes.')
        elif output.dtype.kind not in "fiu" or data.task == "multiclass":
            raise InputError(
                f'"{name}" should hold the target\'s levels ({format_names(self.class_of)}) or a '
                "model's numbers. For several classes' probabilities, name the columns "
                f"{name}_LEVEL and give {name} as the prediction."
            )
        else:
            values = np.where(np.isfinite(output), output, np.nan)
            if data.classes:
                scale = "score" if ((values < 0) | (values > 1)).any() else "mean"
                what = "a score that rises with" if scale == "score" else "the probability of"
                self.notes.append(f'"{name}" was read as {what} the class "{data.classes[1]}".')
        return self._predictions(name, values, scale)

    def _class_columns(self, name: str, columns: list[str]) -> Floats:
        chances = np.zeros((len(self._data), len(self._data.classes)))
        found = {find_level(list(self.class_of), c.removeprefix(f"{name}_")): c for c in columns}
        if absent := [f"{name}_{level}" for level in self.class_of if level not in found]:
            raise InputError(f'The prediction "{name}" lacks the column {format_names(absent)}.')
        if not self.class_of:
            raise InputError(f'There is no column "{name}".')
        for level, code in self.class_of.items():
            chances[:, code] += type_column(self._cells[found[level]], "numeric").values.to_numpy()
        return chances

    def _chances(self, name: str, output: Floats) -> Floats:
        total = output.sum(axis=1, keepdims=True)
        # Saved probabilities are often rounded to two decimals.
        if (output < 0).any() or (np.abs(total - 1) > 0.01 * output.shape[1]).any():
            self.notes.append(f'"{name}" does not sum to 1 over the classes: read as logits.')
            from scipy.special import softmax

            chances: Floats = softmax(output, axis=1)
        else:
            chances = output / total
        return chances[:, 1] if self._data.task == "binary" else chances

    def _labels(self, output: NDArray[Any]) -> Floats | None:
        """Predicted classes as probabilities of 0 and 1, or None if these are not classes."""
        if pd.Series(output).nunique() > max(2, len(self.class_of)):
            return None
        typed = type_column(pd.Series(output, name="prediction"), "categorical").values
        levels = list(typed.cat.categories)
        found = [find_level(list(self.class_of), level) for level in levels]
        as_flags = {"0": 0, "1": 1, "False": 0, "True": 1}
        flags = self._data.task == "binary" and all(level in as_flags for level in levels)
        # Beside a target of 0 to 4 that was made binary, a prediction of 1 means positive.
        if None not in found and not (flags and len(self.class_of) > 2):
            codes = [self.class_of[level] for level in found if level is not None]
        elif flags:
            codes = [as_flags[level] for level in levels]
        else:
            return None
        known = np.eye(len(self._data.classes))[codes]
        chances = np.vstack([known, np.full(known.shape[1], np.nan)])[typed.cat.codes.to_numpy()]
        return chances[:, 1] if self._data.task == "binary" else chances

    def _predictions(self, name: str, values: Floats, scale: Scale) -> Predictions:
        data = self._data
        known = ~np.isnan(values.reshape(len(data), -1)).any(axis=1)
        if not known.any():
            raise InputError(f'The prediction "{name}" is blank in all {len(data):,} usable rows.')
        if not known.all():
            self.notes.append(
                f'{(~known).sum():,} rows with no "{name}" prediction are not scored.'
            )
        outputs = {"prediction": values}
        if data.roles.embedding:
            outputs["features"] = data.x[list(data.roles.embedding)].fillna(0).to_numpy(np.float32)
        held = np.isin(data.environment, data.held_out)
        sides: dict[SplitKind, Any] = {"ood": known & held, "id": known & ~held}
        fits = tuple(
            Fit(
                Split(kind, data.held_out, np.empty(0, dtype=int), np.flatnonzero(rows)),
                {key: output[rows] for key, output in outputs.items()},
                {},
            )
            for kind, rows in sides.items()
            if rows.any()
        )
        return Predictions(FitRequest(name), fits, supplied=True, scale=scale)
