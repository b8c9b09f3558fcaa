"""An ONNX network's features: read beside its predictions, and as a frozen backbone."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import (
    Context,
    Dataset,
    FeatureMap,
    Floats,
    HiddenLayer,
    InputError,
    InputMatcher,
    ModelInputs,
    ModelOutput,
    ModelState,
    Option,
    Rows,
    ScanPreparation,
    format_count,
    format_names,
)
from auditor.api.networks import NO_LAYER, absent_layer, too_wide
from auditor_plugins.loaders.user_models.onnx_network import Network

_MOST_OFFERED = 8
_FLAGS = {"False": "0", "True": "1"}


def predict_with_layer(network: Network, inputs: ModelInputs, context: Context) -> ModelOutput:
    """The network's output and, from the same pass, its hidden layer."""
    graph, chosen = network.graph, inputs.layer
    layers = graph.layers()
    if not (layers.choices() or network.reads_scans):
        return network.predict(inputs)[0]
    tensors = layers.named(chosen) if chosen else layers.last(network.output)
    layer = HiddenLayer(choices=layers.choices(), reads_scans=network.reads_scans)
    obstacle = absent_layer(chosen) if chosen else NO_LAYER
    if tensors:
        try:
            both = Network(
                graph.cut([*network.outputs, *tensors]), network.output, context, graph.name
            )
            probe = replace(inputs, rows=1)
            width = both.features(probe, tensors).shape[1]
        except (InputError, ValueError) as error:
            # A fault in the inputs comes again below, and stops the audit there.
            obstacle = f"its layer cannot be read ({error})"
        else:
            if (wide := too_wide(inputs.rows, width)) is None:
                output, values, columns = both.predict(inputs, tensors)
                alone = np.frombuffer(graph.cut(tensors), dtype=np.uint8)
                name = " + ".join(tensors)
                layer = replace(layer, name=name, values=values, columns=columns, graph=alone)
                return replace(output, layer=layer)
            obstacle = wide
    output, _, columns = network.predict(inputs)
    return replace(output, layer=replace(layer, columns=columns, obstacle=obstacle))


@dataclass(frozen=True)
class NetworkFeatures(FeatureMap):
    """Of a network that is audited. Rows that the audit has run it on are not run again.

    A row for which it gives no number, as with a blank input, gets the `mean` features.
    """

    layer: HiddenLayer
    preparation: ScanPreparation
    mean: Floats
    context: Context

    @classmethod
    def fit(
        cls, layer: HiddenLayer, preparation: ScanPreparation, train: Dataset, context: Context
    ) -> Self:
        values = layer.of(train)
        known = values[~np.isnan(values).any(axis=1)]
        if not len(known):
            raise ValueError(f'"{layer.model}" gives no features for the training rows.')
        return cls(layer, preparation, known.mean(axis=0), context)

    def transform(self, rows: Rows) -> Floats:
        features = np.empty((len(rows), len(self.mean)), dtype=np.float32)
        current = self.layer.is_current(rows)
        features[current] = self.layer.of(rows.take(current))
        if not current.all():
            features[~current] = self._run(rows.take(~current))
        blank = ~np.isfinite(features).all(axis=1)
        if blank.any():
            features[blank] = self.mean
            # In an audit, each fit would give a count of its own.
            which = "some rows" if len(self.layer.row) else format_count(blank.sum(), "row")
            self.context.note(
                f'"{self.layer.model}" gives no number for {which}, as it may with a blank input. '
                "The refit takes those to have average features."
            )
        return features

    def _run(self, rows: Rows) -> Floats:
        layer = self.layer
        held = {name: pd.Series(cell, rows.x.index) for name, cell in layer.held.items()}
        cells = pd.DataFrame({name: rows.x[name] for name in layer.covariates} | held)
        inputs = _inputs(rows, cells, layer.order, self.preparation)
        return self._network.features(inputs, tuple(self._network.outputs))

    @cached_property
    def _network(self) -> Network:
        # The audit has said how the network's inputs were matched and prepared.
        network = Network(self._graph.tobytes(), None, self.context, self.layer.model)
        if len(self.layer.row):
            network.note = lambda text: None
        return network

    @property
    def _graph(self) -> NDArray[np.uint8]:
        if self.layer.graph is None:
            raise InputError(
                f'The refit of "{self.layer.model}" cannot be saved or given changed rows, because '
                "the module could not be exported to ONNX. The audit's notes say why."
            )
        return self.layer.graph

    def state(self) -> ModelState:
        kept = ("model", "name", "columns", "reads_scans", "held", "order")
        description = {
            "layer": {name: getattr(self.layer, name) for name in kept},
            "preparation": self.preparation.model_dump(mode="json"),
        }
        return ModelState(description, {"network": self._graph, "mean": self.mean})

    @classmethod
    def restore(cls, state: ModelState, context: Context) -> Self:
        saved, mean = state.description, state.tensors["mean"]
        none = np.empty((0, len(mean)), dtype=np.float32)
        layer = HiddenLayer(**saved["layer"], values=none, graph=state.tensors["network"])
        return cls(layer, ScanPreparation(**saved["preparation"]), mean, context)


class FrozenFeatures(FeatureMap):
    """Of a network that is not itself audited: its widest output, or the tensor `output`."""

    def __init__(
        self, model: Path | bytes, output: str | None, how: ScanPreparation, context: Context
    ) -> None:
        network, self._preparation = Network(model, None, context), how
        if output is None:
            widths = {
                name: math.prod(size for size in each.shape[1:] if isinstance(size, int))
                for name, each in network.outputs.items()
            }
            output = max(widths, key=widths.__getitem__)
        elif output not in network.outputs:
            graph, layers = network.graph, network.graph.layers()
            if output not in layers.hidden:
                known = (*network.outputs, *layers.choices())
                raise InputError(
                    f'"{graph.name}" has no output or layer "{output}": it has '
                    f"{format_names(known)}.",
                    Option("onnx.features", known[:_MOST_OFFERED]),
                )
            network = Network(graph.cut([output]), None, context, name=graph.name)
        self._network, self.output = network, output

    def transform(self, rows: Rows) -> Floats:
        inputs = _inputs(rows, rows.x, tuple(rows.x.columns), self._preparation)
        matcher = InputMatcher(self._network.name, inputs, self._network.note)
        features, _ = self._network.run(inputs, [self.output], (), matcher)
        return features.astype(np.float32)

    def state(self) -> ModelState:
        network = np.frombuffer(self._network.graph.with_weights(), dtype=np.uint8)
        description = {
            "output": self.output,
            "preparation": self._preparation.model_dump(mode="json"),
        }
        return ModelState(description, {"network": network})


def _inputs(
    rows: Rows, cells: pd.DataFrame, order: tuple[str, ...], preparation: ScanPreparation
) -> ModelInputs:
    """`cells` has a typed column for each of the network's inputs."""

    def numbers(name: str) -> Floats:
        column = cells[name]
        if column.dtype.kind != "f":
            # Codes that were tagged as a category. A level that is no number is a blank.
            column = pd.to_numeric(column.astype(object).replace(_FLAGS), errors="coerce")
            if column.isna().all() and cells[name].notna().any() and len(cells) > 1:
                raise InputError(f'"{name}" is a category.')
        return column.to_numpy(dtype=float)

    def text(name: str) -> pd.Series:
        return cells[name].astype("string")

    columns = tuple(cells.columns)
    return ModelInputs(len(rows), columns, order, numbers, text, rows.arrays, preparation)
