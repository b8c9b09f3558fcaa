"""Runs an ONNX network on a table or on volumes."""

import json
import math
import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Context,
    Floats,
    InputError,
    InputMatcher,
    Ints,
    ModelInputs,
    ModelOutput,
    Option,
    format_count,
    format_names,
)
from auditor.api.networks import as_features
from auditor_plugins.loaders.user_models.onnx_graph import Graph, onnx_library

_BATCH_ROWS = 8192
_BATCH_SCANS = 8
_TYPES = {"float": np.float32, "double": np.float64, "float16": np.float16, "string": object}


class Network:
    def __init__(
        self,
        model: Path | bytes,
        output: str | None,
        context: Context,
        name: str = "the saved network",
    ) -> None:
        """A file has its own name."""
        self.graph = Graph(model, name)
        self.name, self.note, self._spill = self.graph.name, context.note, context.spill
        self._session = _open(model, self.name, context.threads)
        self.outputs = {each.name: each for each in self._session.get_outputs()}
        if output is not None and output not in self.outputs:
            raise InputError(
                f'"{self.name}" has no output "{output}": it has {format_names(self.outputs)}.'
            )
        numeric = [
            key for key, slot in self.outputs.items() if re.search("float|double", slot.type)
        ]
        likely = [key for key in numeric if "prob" in key.lower()]
        self.output = output or [*likely, *numeric, *self.outputs][0]

    @property
    def reads_scans(self) -> bool:
        return any(len(slot.shape) > 2 for slot in self._session.get_inputs())

    def predict(
        self, inputs: ModelInputs, tensors: Sequence[str] = ()
    ) -> tuple[ModelOutput, Floats, tuple[str, ...]]:
        """The chosen output, the `features` of these outputs, and the columns that were read."""
        matcher = InputMatcher(self.name, inputs, self.note)
        others = [key for key in self.outputs if key not in (self.output, *tensors)]
        label = [key for key in others if "label" in key.lower()][:1]
        values, *labels, features = self.run(inputs, [self.output, *label], tensors, matcher)
        return self._with_classes(values, labels, matcher.by_position), features, matcher.used

    def features(self, inputs: ModelInputs, tensors: Sequence[str]) -> Floats:
        """(rows, q) of these outputs, side by side."""
        return self.run(inputs, [], tensors, InputMatcher(self.name, inputs, self.note))[0]

    def _with_classes(
        self, values: NDArray[Any], others: list[NDArray[Any]], by_position: bool
    ) -> ModelOutput:
        """With those that a classifier names. `others` holds its predicted labels, if any."""
        labels = others[0][:, 0].astype(str) if others else np.empty(0, dtype=str)
        lists = (each for each in self.graph.class_lists() if len(each) == max(2, values.shape[1]))
        classes = next((names for names in lists if set(labels) <= set(names)), ())
        output = ModelOutput(values, classes, by_position=by_position)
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
        self, inputs: ModelInputs, outputs: list[str], tensors: Sequence[str], matcher: InputMatcher
    ) -> list[NDArray[Any]]:
        """Each of the `outputs` as (rows, values), and last the features of all the `tensors`."""
        parts, names = [], list(dict.fromkeys([*outputs, *tensors]))
        for feed, rows in self._batches(inputs, matcher):
            try:
                results = dict(zip(names, self._session.run(names, feed), strict=True))
            except Exception as error:
                raise InputError(
                    f'The model "{self.name}" cannot take these rows: {error}'
                ) from None
            size = len(next(iter(feed.values())))
            tables = [self._as_table(results[name]).reshape(size, -1) for name in outputs]
            features = [np.empty((size, 0)), *(as_features(results[n], size) for n in tensors)]
            parts.append([each[:rows] for each in (*tables, np.hstack(features, dtype="f4"))])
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
            yield feed | {slot.name: self._volumes(slot, inputs, rows) for slot in volumes}, count

    def _tables(self, slots: list[Any], matcher: InputMatcher) -> dict[str, NDArray[Any]]:
        if len(slots) == 1 and len(slots[0].shape) == 2 and not _is_column(slots[0], matcher):
            return {slots[0].name: self._matrix(slots[0], matcher)}
        matcher.require([slot.name for slot in slots])
        tables = {}
        for slot in slots:
            column = self._spill(self._column(slot.name, slot, matcher))
            tables[slot.name] = column[:, None] if len(slot.shape) == 2 else column
        return tables

    def _matrix(self, slot: Any, matcher: InputMatcher) -> NDArray[Any]:
        """For a model that takes all its inputs as one array."""
        listed = self._session.get_modelmeta().custom_metadata_map.get("feature_names") or "[]"
        own = json.loads(listed) if listed.startswith("[") else listed.split(",")
        width = slot.shape[1] if isinstance(slot.shape[1], int) else None
        names = matcher.find(list(map(str, own)), width)
        first = self._column(names[0], slot, matcher)
        table = self._spill(np.zeros((len(names), len(first)), first.dtype)).T
        for at, name in enumerate(names):
            table[:, at] = self._column(name, slot, matcher) if at else first
        matcher.check_cuts(table, self.graph.splits(slot.name, "BRANCH_LT", "BRANCH_LEQ"))
        for at, codes in self.graph.splits(slot.name, "BRANCH_EQ").items():
            present = set(table[:, at].tolist())
            if not present.issuperset(codes) and 0 not in present:
                raise InputError(
                    f'The model "{self.name}" takes "{names[at]}" as the codes of a category, and '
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
                f'The model "{self.name}" takes "{slot.name}" as whole numbers, and the table has '
                "missing or fractional values there."
            )
        return numbers.astype(_type(slot))

    def _volumes(self, slot: Any, inputs: ModelInputs, rows: Ints) -> NDArray[Any]:
        """These rows' scans, prepared as the user states, with the axes that the network has."""
        if inputs.arrays is None:
            raise InputError(
                f'The model "{self.name}" takes images. Name their folder.', Option("images")
            )
        wanted, how = slot.shape[1:], inputs.preparation
        if how.fit and not how.shape:
            how = how.model_copy(update={"shape": self._sides(wanted)})
        scans = how.apply(inputs.arrays.channels_first(inputs.arrays.read(rows)))
        channels, *grid = scans.shape[1:]
        flat = [side for side in grid if side > 1]
        layouts = [([channels, *grid], 1), ([*grid, channels], -1), (grid, 1)]
        for shape, place in (*layouts, ([channels, *flat], 1), (flat, 1)):
            if math.prod(shape) == scans[0].size and _fits(shape, wanted):
                self.note(how.describe(self.name))
                return np.moveaxis(scans, 1, place).reshape(-1, *shape).astype(_type(slot))
        mismatch = (
            f'The model "{self.name}" takes arrays of shape {tuple(wanted)}, and the scans have '
            f"{format_count(channels, 'channel')} on a grid of {tuple(grid)}, in {how.axes} order."
        )
        if any(_fits(list(each), wanted[-3:]) for each in permutations(grid) if list(each) != grid):
            raise InputError(
                f"{mismatch} Give the order of the axes that it was trained on, such as LAS.",
                Option("network.axes"),
            )
        raise InputError(
            f"{mismatch} State how its training scans were prepared: as the files store them, "
            "whatever their place in the scanner (nifti.space), cropped or resized (network.fit), "
            "or at another voxel size.",
            Option("nifti.resolution"),
        )

    def _sides(self, wanted: list[Any]) -> tuple[int, ...]:
        channels_last = len(wanted) == 4 and wanted[3] == 1 != wanted[0]
        sides = wanted[:3] if channels_last else wanted[-3:]
        if len(sides) < 3 or not all(isinstance(side, int) for side in sides):
            raise InputError(
                f'"{self.name}" does not say which three sides it takes, so the scans cannot be '
                "fitted to it. Give them.",
                Option("network.shape"),
            )
        return tuple(sides)


def _fits(shape: list[int], wanted: list[Any]) -> bool:
    return len(shape) == len(wanted) and all(
        side == size or not isinstance(size, int) for side, size in zip(shape, wanted, strict=True)
    )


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
