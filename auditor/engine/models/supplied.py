"""Turns the output of the user's own models into the `Predictions` that checks read."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Dataset,
    Finding,
    Fit,
    FitRequest,
    Floats,
    HiddenLayer,
    InputError,
    Mask,
    ModelOutput,
    Option,
    OutputKind,
    Predictions,
    Scale,
    Split,
    SplitKind,
    Table,
    format_names,
    format_number,
)
from auditor.engine.data.columns import type_column
from auditor.engine.models.class_order import ClassOrder, Codes
from auditor.engine.models.grades import grades_of_labels, grades_of_outputs
from auditor.engine.models.output_fit import far_outside, ranks_backwards
from auditor.engine.models.output_reading import (
    SCALES,
    TOPS,
    OutputReading,
    as_numbers,
    one_hot,
    outputs_by_class,
    within,
)

_MOST_LABELS = 60
_MOST_COMPONENTS = 64
_FLAGS = {"0": 0, "1": 1, "False": 0, "True": 1}


class OutputReader:
    """Reads outputs for the rows of `data`, whose cells are in `table`. `notes` say how.

    The table may go on with further rows, which have no outcome.
    """

    def __init__(self, data: Dataset, table: Table) -> None:
        self.data, self.table = data, table
        self.notes: list[str] = []
        self.findings: list[Finding] = []
        self.readings: dict[str, OutputReading] = {}
        """By model, for those whose outputs are numbers and not labels."""
        self._written: dict[str, tuple[OutputKind, bool]] = {}
        labelled = replace(table, cells=table.cells.iloc[: len(data)])
        self.order = ClassOrder(data, labelled, self.notes) if data.classes else None

    def read(self, name: str, output: ModelOutput, *, column: bool = False) -> Predictions | None:
        """None for a model that must not be scored. A finding then says why."""
        values, scale = self.interpret(name, output, column=column)
        known = np.asarray(~np.isnan(values.reshape(len(values), -1)).any(axis=1))
        if not self._is_sound(name, values, known, column):
            return None
        return self._predictions(name, values, known, scale, output.layer)

    def interpret(self, name: str, output: ModelOutput, *, column: bool) -> tuple[Floats, Scale]:
        """A prediction for each row of the table, with NaN for a blank."""
        data, rows = self.data, len(self.table.cells)
        values = output.values[:, 0] if output.values.shape[1:] == (1,) else output.values
        if data.task == "ordinal" and len(values) == rows:
            output = self._as_grades(name, replace(output, values=values))
            values = output.values
        if len(values) != rows or values.ndim > (2 if data.classes else 1):
            raise InputError(
                f'The model "{name}" gives values of shape {values.shape} for {rows:,} rows, '
                f"and this {data.task} target needs one for each row"
                + (" and class." if data.classes else ".")
            )
        if pd.isna(values).reshape(rows, -1).any(axis=1).all():
            raise InputError(f'The prediction "{name}" is blank in all {rows:,} usable rows.')
        kind = data.roles.scale_of(name) or output.scale
        scale: Scale = "mean"
        if data.task == "ordinal":
            values = as_numbers(name, values)
        elif self.order is None:
            self.readings[name] = OutputReading(kind=kind)
            values = self.readings[name].apply(name, values)
        elif values.ndim == 1 and (labels := self._labels(name, values, kind, column)) is not None:
            values, scale = labels, "label"
        else:
            values, scale = self._by_class(name, as_numbers(name, values), output.classes, kind)
        return values, scale

    def _as_grades(self, name: str, output: ModelOutput) -> ModelOutput:
        """Probabilities of grades become the expected grade, and labels their grades."""
        values, kind = output.values, self.data.roles.scale_of(name) or output.scale
        if values.ndim == 2:
            table = as_numbers(name, values)
            kind = kind or _kind_of_table(name, table)
            grades = grades_of_outputs(name, output.classes, table.shape[1], self.data, self.notes)
            if largest := kind in ("score", "class"):
                self.notes.append(f'"{name}" was read as predicting its highest-scoring grade.')
            else:
                self.notes.append(f'"{name}" gives each grade a probability. Its mean is scored.')
            self.readings[name] = OutputReading.of(kind, grades, takes_largest=largest)
            return ModelOutput(self.readings[name].apply(name, table))
        if values.ndim == 1 and (kind == "class" or values.dtype.kind not in "fiub"):
            return ModelOutput(grades_of_labels(name, values, self.data, self.notes))
        if kind in ("probability", "percent", "logit"):
            raise InputError(
                f'"{name}" is said to hold one {kind} for each row, and the target is ordinal. For '
                f"each grade's, name the columns {name}_GRADE. If it is the risk of some grades, "
                "name those as positive.",
                Option("positive"),
            )
        self.readings[name] = OutputReading()
        return output

    def _by_class(
        self, name: str, values: Floats, names: tuple[str, ...], kind: OutputKind | None
    ) -> tuple[Floats, Scale]:
        data = self.data
        assert self.order is not None
        if values.ndim == 2:
            kind = kind or _kind_of_table(name, values)
        elif data.task.is_binary:
            kind = kind or ("probability" if within(values, 1.0) else "score")
        else:
            raise InputError(
                f'"{name}" gives one number for each row, which is not one of the target\'s levels '
                f"({format_names(self.order.levels)}). For several classes' probabilities, name "
                f"the columns {name}_LEVEL. If the target is a quantity, read it as continuous.",
                Option("task", ("continuous",)),
            )
        table = outputs_by_class(name, values, kind)
        codes = self.order.find(name, names, table[: len(data)])
        members = np.array([[code == each for each in range(len(data.classes))] for code in codes])
        meanings = members[:, 1] if data.task.is_binary else members
        self._written[name] = kind, kind == "score" and codes[-1] != 1
        if kind == "class" or (kind == "score" and (table.shape[1] > 2 or len(data.classes) > 2)):
            chosen = np.where(np.isnan(table).any(axis=1), -1, table.argmax(axis=1))
            self.readings[name] = OutputReading.of(kind, meanings, takes_largest=True)
            return self._chosen(name, chosen, codes), "label"
        if kind == "score":
            self.notes.append(
                f'"{name}" was read as a score that rises with the class '
                f'"{data.classes[codes[1] or 0]}" (--scale changes this).'
            )
            self.readings[name] = OutputReading.of(kind, meanings - 0.5)
            return self.readings[name].apply(name, values), "score"
        what = {"logit": "logit", "percent": "probability in per cent"}.get(kind, "probability")
        of = f'the class "{data.classes[codes[1] or 0]}"' if values.ndim == 1 else "each class"
        self.notes.append(f'"{name}" was read as the {what} of {of}.')
        if None in codes:
            self.notes.append(
                f'"{name}" also gives probability to a class that no row has. That share was not '
                "handed to the other classes."
            )
        self.readings[name] = OutputReading.of(kind, meanings)
        return self.readings[name].apply(name, values).clip(0, 1), "mean"

    def _labels(
        self, name: str, values: NDArray[Any], kind: OutputKind | None, column: bool
    ) -> Floats | None:
        """Predicted classes as probabilities of 0 and 1, or None if these are not classes."""
        assert self.order is not None
        if kind not in (None, "class"):
            return None
        data, levels, numeric = self.data, self.order.levels, values.dtype.kind in "fiu"
        most = max(2, len(levels)) if numeric and data.task.is_binary else _MOST_LABELS
        if kind is None and pd.Series(values).nunique() > most:
            return None
        typed = type_column(pd.Series(values, name=name), "categorical").values
        names, chosen = list(typed.cat.categories), typed.cat.codes.to_numpy()
        strange = [each for each in names if self.order.code(each) is None]
        if numeric and kind is None and any("." in each for each in strange):
            return None
        if codes := self.order.named(names):
            return self._chosen(name, chosen, codes)
        width = len(data.classes)
        numbered = _FLAGS if width == 2 else {str(code): code for code in range(width)}
        if set(names) <= set(numbered):
            chosen = np.array([*(numbered[each] for each in names), -1])[chosen]
            flags = column and width == 2
            outputs = one_hot(chosen[: len(data)], width)
            codes = [0, 1] if flags else self.order.find(name, (), outputs)
            return self._chosen(name, chosen, codes)
        if numeric and kind is None:
            return None
        raise InputError(
            f'"{name}" should hold numbers or the target\'s levels ({format_names(levels)}), and '
            f"it has {format_names(strange, most=3)}. Spell its classes as the target does."
        )

    def _chosen(self, name: str, chosen: NDArray[Any], codes: Codes) -> Floats:
        """`chosen` is each row's position in `codes`, or -1 for a blank."""
        data = self.data
        self.notes.append(f'"{name}" was read as predicted classes.')
        classes = np.array([*(-2 if code is None else code for code in codes), -1])[chosen]
        if (absent := classes == -2).any():
            wrong = np.full(len(classes), -1)
            wrong[: len(data)] = (data.y + 1) % len(data.classes)
            classes[absent] = wrong[absent]
            self.notes.append(
                f'In {absent.sum():,} rows "{name}" predicts a class that no row has. They count '
                "as errors, with another wrong class in its place."
            )
        chances = one_hot(classes, len(data.classes))
        return chances[:, 1] if data.task.is_binary else chances

    def _is_sound(self, name: str, values: Floats, known: Mask, column: bool) -> bool:
        """Whether verdicts may be drawn from these outputs. What the user has stated stands."""
        rows, values = self.data.without_inputs().take(known), values[known]
        if not known.any():
            raise InputError(f'The prediction "{name}" is not a finite number in any row.')
        scaled = rows.roles.scale_of(name) is not None
        if not rows.classes and not scaled and far_outside(values, rows):
            raise _out_of_range(name, values, self.data)
        order = ranks_backwards(values, rows)
        if order is None:
            return True
        stated = scaled or bool(self.order and self.order.stated)
        self.findings.append(_reversal(name, order, rows, column, stated))
        return stated

    def _predictions(
        self, name: str, values: Floats, known: Mask, scale: Scale, layer: HiddenLayer | None
    ) -> Predictions:
        data = self.data
        if not known.all():
            self.notes.append(
                f'{(~known).sum():,} rows with no "{name}" prediction are not scored.'
            )
        outputs = {"prediction": values}
        if layer and layer.name:
            outputs["features"] = layer.components(data, _MOST_COMPONENTS)
        elif data.roles.embedding:
            outputs["features"] = data.x[list(data.roles.embedding)].fillna(0).to_numpy(np.float32)
        held = data.is_held_out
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
        kind, negated = self._written.get(name, (None, False))
        return Predictions(FitRequest(name), fits, True, scale, written_as=kind, negated=negated)


def _kind_of_table(name: str, table: Floats) -> OutputKind:
    # Saved probabilities are often rounded to two decimals.
    slack = 0.01 * table.shape[1]
    for kind, top in TOPS.items():
        if within(table, top) and not (np.abs(table.sum(axis=1) / top - 1) > slack).any():
            return kind
    if (table < 0).any():
        return "logit"
    raise InputError(
        f'The values of "{name}" are never negative, but do not add up to 1 or to 100 over the '
        "classes, so it is not clear what they are.",
        Option("scale", SCALES, about=name),
    )


def _out_of_range(name: str, values: Floats, data: Dataset) -> InputError:
    def span(numbers: Floats) -> str:
        return " to ".join(map(format_number, np.quantile(numbers, [0.05, 0.95])))

    inputs = "inputs in other units"
    if data.arrays is not None:
        inputs = "scans with other intensities (nifti.normalise)"
    return InputError(
        f'The predictions of "{name}" lie far outside the range of the target: mostly from '
        f"{span(values)}, against {span(data.y)}. It may need {inputs}, or predict a transformed "
        "target. It can also be scored as it is.",
        Option("scale", ("score",), about=name),
    )


def _reversal(name: str, order: NDArray[Any], data: Dataset, column: bool, stated: bool) -> Finding:
    if not data.classes:
        fault = "ranks backwards: it is clearly lower where the target is higher."
        advice = "Check its sign, and that it predicts this target."
    elif data.follow_up is not None:
        fault = "ranks backwards: it was read as a risk, and is clearly lower before an event."
        advice = (
            "If it is the chance of staying free of the event, or a predicted time, give its "
            "classes in the order 1, 0 (--classes)."
        )
    elif data.task.is_binary:
        negative, positive = data.classes
        fault = (
            f'ranks backwards: it was read as being about "{positive}", and clearly rises with '
            f'"{negative}".'
        )
        advice = (
            f'If it predicts "{negative}", make that the positive class (--positive).'
            if column
            else "Check that the target is coded as it was in training. If the model does not name "
            "its classes, give their order (--classes)."
        )
    else:
        moved = [code for code, other in enumerate(order) if other != code]
        read, meant = (
            format_names(data.classes[code] for code in codes) for codes in (order[moved], moved)
        )
        fault = f"fits far better in another class order: its {read} look like {meant}."
        advice = "Check that its classes are named as the target's levels are."
    scored = "scored as stated" if stated else "not scored"
    if not stated:
        advice += " To score it as it is, say what it holds (--scale)."
    return Finding(
        code="reversed-prediction",
        outcome="concern",
        method=name,
        feature=name if column else None,
        message=f'"{name}" {fault} It was {scored}.',
        brief=f"Its predictions clearly run against the outcome, and it was {scored}.",
        advice=advice,
    )
