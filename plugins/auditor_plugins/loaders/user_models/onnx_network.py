"""Runs an ONNX network on a table or on volumes, as a model or as a backbone."""

import json
import math
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Context,
    FeatureMap,
    Floats,
    InputError,
    InputMatcher,
    ModelInputs,
    ModelOutput,
    ModelState,
    Option,
    Rows,
    format_names,
)
from auditor_plugins.loaders.user_models.onnx_graph import Graph, onnx_library

_BATCH_ROWS = 8192
_BATCH_SCANS = 8
_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "string": object}


class Network:
    def __init__(self, model: Path | bytes, output: str | None, context: Context) -> None:
        self.graph = Graph(model)
        self._name, self._context = self.graph.name, context
        self._session = _open(model, self._name, context.threads)
        self.outputs = {each.name: each for each in self._session.get_outputs()}
        if output is not None and output not in self.outputs:
            raise InputError(
                f'"{self._name}" has no output "{output}": it has {format_names(self.outputs)}.'
            )
        numeric = [
            key for key, slot in self.outputs.items() if re.search("float|double", slot.type)
        ]
        likely = [key for key in numeric if "prob" in key.lower()]
        self.output = output or [*likely, *numeric, *self.outputs][0]

    def predict(self, inputs: ModelInputs) -> ModelOutput:
        """The chosen output, with the classes that a classifier names."""
        matcher = InputMatcher(self._name, inputs, self._context.note)
        label = [key for key in self.outputs if "label" in key.lower() and key != self.output][:1]
        values, *others = self.run(inputs, [self.output, *label], matcher)
        labels = others[0][:, 0].astype(str) if others else np.empty(0, dtype=str)
        lists = (each for each in self.graph.class_lists() if len(each) == max(2, values.shape[1]))
        classes = next((names for names in lists if set(labels) <= set(names)), ())
        output = ModelOutput(values, classes, by_position=matcher.by_position)
        if not classes or not others or values.dtype.kind != "f":
            return output
        if values.shape[1] > 1 and not (np.abs(values.sum(axis=1) - 1) > 1e-3).any():
            return output
        # These are margins, though the exporter calls them probabilities. Their sign differs from
        # one kind of model to the next, and the predicted classes settle it.
        if len(classes) > 2:
            return replace(output, values=labels, scale="class")
        margin = values[:, -1]
        if values.shape[1] == 1 and ((margin > 0.5) == (labels == classes[1])).all():
            return output
        agrees = ((margin > 0) == (labels == classes[1])).mean() >= 0.5
        return replace(output, values=margin if agrees else -margin, scale="score")

    def run(
        self, inputs: ModelInputs, outputs: list[str], matcher: InputMatcher
    ) -> list[NDArray[Any]]:
        """Each of these outputs as (rows, values)."""
        parts = []
        for feed, rows in self._batches(inputs, matcher):
            try:
                results = self._session.run(outputs, feed)
            except Exception as error:
                raise InputError(
                    f'The model "{self._name}" cannot take these rows: {error}'
                ) from None
            size = len(next(iter(feed.values())))
            parts.append([self._as_table(each).reshape(size, -1)[:rows] for each in results])
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def _as_table(self, result: Any) -> Any:
        """scikit-learn's classifiers are exported with a dictionary of classes for each row."""
        if not isinstance(result, list):
            return result
        table = pd.DataFrame(result).rename(columns=str)
        orders = (list(each) for each in self.graph.class_lists() if set(each) == set(table))
        return table[next(orders, list(table))].to_numpy()

    def _batches(
        self, inputs: ModelInputs, matcher: InputMatcher
    ) -> Iterator[tuple[dict[str, NDArray[Any]], int]]:
        slots = self._session.get_inputs()
        volumes = [slot for slot in slots if len(slot.shape) > 2]
        tables = self._tables([slot for slot in slots if len(slot.shape) <= 2], matcher)
        fixed = slots[0].shape[0] if slots[0].shape and isinstance(slots[0].shape[0], int) else None
        step = fixed or (_BATCH_SCANS if volumes else _BATCH_ROWS)
        for start in range(0, inputs.rows, step):
            count = min(step, inputs.rows - start)
            # A network exported with a fixed batch size gets its last row repeated to fill it.
            rows = np.arange(start, start + (fixed or count)).clip(max=inputs.rows - 1)
            feed = {name: table[rows] for name, table in tables.items()}
            for slot in volumes:
                shape = self._volume_shape(slot, inputs)
                assert inputs.arrays is not None
                feed[slot.name] = inputs.arrays.read(rows).reshape(-1, *shape).astype(_type(slot))
            yield feed, count

    def _tables(self, slots: list[Any], matcher: InputMatcher) -> dict[str, NDArray[Any]]:
        if len(slots) == 1 and len(slots[0].shape) == 2 and not _is_column(slots[0], matcher):
            return {slots[0].name: self._matrix(slots[0], matcher)}
        matcher.require([slot.name for slot in slots])
        tables = {}
        for slot in slots:
            column = self._column(slot.name, slot, matcher)
            tables[slot.name] = column[:, None] if len(slot.shape) == 2 else column
        return tables

    def _matrix(self, slot: Any, matcher: InputMatcher) -> NDArray[Any]:
        """For a model that takes all its inputs as one array."""
        listed = self._session.get_modelmeta().custom_metadata_map.get("feature_names") or "[]"
        own = json.loads(listed) if listed.startswith("[") else listed.split(",")
        width = slot.shape[1] if isinstance(slot.shape[1], int) else None
        names = matcher.find(list(map(str, own)), width)
        table = np.column_stack([self._column(name, slot, matcher) for name in names])
        matcher.check_cuts(table, self.graph.splits(slot.name, "BRANCH_LT", "BRANCH_LEQ"))
        for at, codes in self.graph.splits(slot.name, "BRANCH_EQ").items():
            present = set(table[:, at].tolist())
            if not present.issuperset(codes) and 0 not in present:
                raise InputError(
                    f'The model "{self._name}" takes "{names[at]}" as the codes of a category, and '
                    "keeps none of its levels. The column must hold the codes from training "
                    "(cat.codes)."
                )
        return table

    def _column(self, name: str, slot: Any, matcher: InputMatcher) -> NDArray[Any]:
        if "string" not in slot.type:
            return self._cast(matcher.numbers(name), slot)
        # Each cell as the model's encoders spell it. They may have learned a blank as "nan".
        levels = self.graph.levels()
        found, cells = matcher.positions(name, levels), matcher.text(name).fillna("")
        spelled = np.array([*levels, ""], dtype=object)[found]
        return np.where(found < 0, cells.to_numpy(dtype=object), spelled)

    def _cast(self, numbers: NDArray[Any], slot: Any) -> NDArray[Any]:
        if np.dtype(_type(slot)).kind != "f" and not (numbers % 1 == 0).all():
            raise InputError(
                f'The model "{self._name}" takes "{slot.name}" as whole numbers, and the table has '
                "missing or fractional values there."
            )
        return numbers.astype(_type(slot))

    def _volume_shape(self, slot: Any, inputs: ModelInputs) -> list[int]:
        """The grid's shape, with the axes of length 1 that the network has around it."""
        if inputs.arrays is None:
            raise InputError(
                f'The model "{self._name}" takes images. Name their folder.', Option("images")
            )
        wanted, grid = slot.shape[1:], list(inputs.arrays.shape)
        flat = [side for side in grid if side > 1]
        for shape in ([1, *grid], [*grid, 1], grid, [1, *flat], flat):
            if len(shape) == len(wanted) and all(
                side == size or not isinstance(size, int)
                for side, size in zip(shape, wanted, strict=True)
            ):
                self._context.note(
                    f'"{self._name}" was given the scans on the working grid, in RAS order. Its '
                    "scores hold only if it was trained on scans prepared in the same way."
                )
                return shape
        raise InputError(
            f'The model "{self._name}" takes arrays of shape {tuple(wanted)}, and the working grid '
            f"is {tuple(grid)}. Give the voxel size that it was trained on.",
            Option("nifti.resolution"),
        )


class FrozenFeatures(FeatureMap):
    def __init__(self, model: Path | bytes, output: str | None, context: Context) -> None:
        self._network, self._context = Network(model, output, context), context
        if output is None:
            widths = {
                name: math.prod(size for size in each.shape[1:] if isinstance(size, int))
                for name, each in self._network.outputs.items()
            }
            self._network.output = max(widths, key=widths.__getitem__)

    def transform(self, rows: Rows) -> Floats:
        def numbers(name: str) -> Floats:
            if rows.x[name].dtype == "category":
                raise InputError(f'"{name}" is a category.')
            return rows.x[name].to_numpy(dtype=float)

        columns = tuple(rows.x.columns)
        inputs = ModelInputs(
            len(rows), columns, columns, numbers, lambda n: rows.x[n].astype("string"), rows.arrays
        )
        matcher = InputMatcher(self._network.graph.name, inputs, self._context.note)
        [features] = self._network.run(inputs, [self._network.output], matcher)
        return features.astype(np.float32)

    def state(self) -> ModelState:
        network = np.frombuffer(self._network.graph.with_weights(), dtype=np.uint8)
        return ModelState({"output": self._network.output}, {"network": network})


def _is_column(slot: Any, matcher: InputMatcher) -> bool:
    if isinstance(slot.shape[1], int) and slot.shape[1] > 1:
        return False
    try:
        matcher.require([slot.name])
    except InputError:
        return False
    return True


def _type(slot: Any) -> Any:
    name = slot.type.removeprefix("tensor(").removesuffix(")")
    return _TYPES.get(name, name)


def _open(model: Path | bytes, name: str, threads: int) -> Any:
    onnxruntime = onnx_library("onnxruntime")
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 4
    try:
        return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])
    except Exception as error:
        raise InputError(f'"{name}" cannot be opened as an ONNX model: {error}') from None
