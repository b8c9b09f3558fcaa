"""An ONNX network's output as a backbone's features."""

import math
from pathlib import Path

import numpy as np

from auditor.api import (
    Context,
    FeatureMap,
    Floats,
    InputError,
    InputMatcher,
    ModelInputs,
    ModelState,
    Rows,
)
from auditor_plugins.loaders.user_models.onnx_network import Network


class FrozenFeatures(FeatureMap):
    def __init__(self, model: Path | bytes, output: str | None, context: Context) -> None:
        self._model, self._context = model, context
        self._name = model.name if isinstance(model, Path) else "the saved network"
        self._network = Network(model, self._name, output, context)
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
        matcher = InputMatcher(self._name, inputs, self._context.note)
        [features] = self._network.run(inputs, [self._network.output], matcher)
        return features.astype(np.float32)

    def state(self) -> ModelState:
        model = self._model
        content = (
            self._network.graph.with_weights(model.parent) if isinstance(model, Path) else model
        )
        network = np.frombuffer(content, dtype=np.uint8)
        return ModelState({"output": self._network.output}, {"network": network})
