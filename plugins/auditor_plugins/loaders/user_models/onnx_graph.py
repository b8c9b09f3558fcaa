"""What an ONNX file says besides how to run it: its other files, its classes and its levels."""

import importlib
import os
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from auditor.api import Floats, InputError


def onnx_library(name: str) -> Any:
    # The runtime reads this as it is imported, and would otherwise report usage to its makers.
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    try:
        return importlib.import_module(name)
    except ImportError:
        raise InputError(
            'ONNX models need the extra "onnx". In the project\'s folder: pip install ".[onnx]".'
        ) from None


class Graph:
    """Of a file, or of the bytes that a saved model keeps."""

    def __init__(self, model: Path | bytes) -> None:
        self._onnx = onnx_library("onnx")
        self.name = model.name if isinstance(model, Path) else "the saved network"
        try:
            content = model.read_bytes() if isinstance(model, Path) else model
            self._model = self._onnx.load_from_string(content)
        except Exception as error:
            raise InputError(f'"{self.name}" cannot be opened as an ONNX model: {error}') from None
        self._nodes = self._model.graph.node
        self._folder = model.parent if isinstance(model, Path) else None
        self.weight_files = self._find_weights(self._folder) if self._folder else ()

    def _find_weights(self, folder: Path) -> tuple[Path, ...]:
        """The files in `folder` that hold weights. A model may name no file outside it."""
        places = dict.fromkeys(
            entry.value
            for tensor in self._tensors(self._model)
            for entry in tensor.external_data
            if entry.key == "location"
        )
        for place in places:
            # This kind of path knows the separators and roots of every system.
            if PureWindowsPath(place).anchor or ".." in PureWindowsPath(place).parts:
                raise InputError(
                    f'"{self.name}" keeps weights in "{place}", outside its own folder. Export it '
                    "again with its weights beside it."
                )
            if not (folder / place).is_file():
                raise InputError(
                    f'"{self.name}" keeps weights in "{place}", which does not exist. Put that '
                    "file beside it."
                )
        return tuple(folder / place for place in places)

    def with_weights(self) -> bytes:
        """The model as one file."""
        if self.weight_files:
            self._onnx.load_external_data_for_model(self._model, str(self._folder))
        return bytes(self._model.SerializeToString())

    def class_lists(self) -> list[tuple[str, ...]]:
        """Each list that may name a classifier's outputs, the one nearest to them first."""
        constants = {tensor.name: tensor for tensor in self._model.graph.initializer}
        found = []
        for node in reversed(self._nodes):
            found += self._attributes(node, "classlabels_")
            if node.op_type == "ArrayFeatureExtractor" and node.input[0] in constants:
                labels = self._onnx.numpy_helper.to_array(constants[node.input[0]])
                found.append(tuple(map(str, labels.ravel().tolist())))
        return found

    def levels(self) -> list[str]:
        """Every text that the model's encoders know."""
        names = ("cats_strings", "keys_strings")
        lists = (each for node in self._nodes for each in self._attributes(node, names))
        return list(dict.fromkeys(level for each in lists for level in each))

    def splits(self, matrix: str, *tests: str) -> dict[int, Floats]:
        """By position in the input `matrix`, the values of the trees' splits with these tests."""
        codes: dict[int, set[float]] = {}
        for node in self._nodes:
            if node.op_type.startswith("TreeEnsemble") and node.input[0] == matrix:
                own = {each.name: each for each in node.attribute}
                if {"nodes_modes", "nodes_values"} <= set(own):
                    modes, inputs = own["nodes_modes"].strings, own["nodes_featureids"].ints
                    values = own["nodes_values"].floats
                    for mode, at, code in zip(modes, inputs, values, strict=True):
                        if mode.decode() in tests:
                            codes.setdefault(at, set()).add(code)
        return {at: np.array(list(own)) for at, own in codes.items()}

    def _attributes(self, node: Any, start: str | tuple[str, ...]) -> list[tuple[str, ...]]:
        return [
            (*(text.decode(errors="replace") for text in each.strings), *map(str, each.ints))
            for each in node.attribute
            if each.name.startswith(start)
        ]

    def _tensors(self, message: Any) -> Iterator[Any]:
        """Wherever they are: in subgraphs, functions and attributes too."""
        if isinstance(message, self._onnx.TensorProto):
            yield message
            return
        for field, value in message.ListFields():
            if field.message_type is not None:
                for each in [value] if hasattr(value, "ListFields") else value:
                    yield from self._tensors(each)
