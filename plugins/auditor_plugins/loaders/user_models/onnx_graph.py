"""What an ONNX file says besides how to run it: its other files, its classes and its levels."""

import importlib
import os
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path, PureWindowsPath
from typing import Any

import numpy as np

from auditor.api import Floats, InputError
from auditor_plugins.loaders.user_models.onnx_layers import Layers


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

    def __init__(self, model: Path | bytes, name: str = "the saved network") -> None:
        self._onnx = onnx_library("onnx")
        self.name = model.name if isinstance(model, Path) else name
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
        return self._serialised(self._model)

    def layers(self) -> Layers:
        return Layers(self._flat.graph)

    def cut(self, tensors: Sequence[str]) -> bytes:
        """As one file, the part of the model that computes these tensors, which are its outputs."""
        whole, helper = self._flat.graph, self._onnx.helper
        nodes, read = self.layers().needed_for(tensors)
        ends = {each.name: each for each in whole.output}
        constants = {each.name for each in whole.initializer}
        graph = helper.make_graph(
            nodes,
            whole.name,
            # An input that is no longer read stays, so that the others are matched as before.
            [each for each in whole.input if each.name in read or each.name not in constants],
            [
                ends.get(name, self._onnx.ValueInfoProto(name=name))
                for name in dict.fromkeys(tensors)
            ],
            [each for each in whole.initializer if each.name in read],
        )
        part = helper.make_model(
            graph, opset_imports=self._flat.opset_import, ir_version=self._flat.ir_version
        )
        names = [each for each in self._model.metadata_props if each.key == "feature_names"]
        part.metadata_props.extend(names)
        # An exporter's remarks quote the user's source code and its paths, and a saved model is
        # shared.
        for each in (
            *part.graph.node,
            *part.graph.input,
            *part.graph.output,
            *part.graph.initializer,
        ):
            each.ClearField("doc_string")
            each.ClearField("metadata_props")
        return self._serialised(part)

    @cached_property
    def _flat(self) -> Any:
        """With the bodies of its functions in the place of their calls."""
        if not self._model.functions:
            return self._model
        return onnx_library("onnx.inliner").inline_local_functions(self._model)

    def _serialised(self, model: Any) -> bytes:
        if sum(file.stat().st_size for file in self.weight_files) >= 2**31:
            raise InputError(f'"{self.name}" has over 2 GB of weights, more than one file holds.')
        if self.weight_files:
            self._onnx.load_external_data_for_model(model, str(self._folder))
        return bytes(model.SerializeToString())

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
