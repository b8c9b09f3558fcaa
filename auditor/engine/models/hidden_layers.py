"""Makes the hidden layer of a user's network ready for the checks and the refit."""

from collections.abc import Callable, Collection
from dataclasses import replace

import numpy as np

from auditor.api import (
    Dataset,
    HiddenLayer,
    InputError,
    ModelOutput,
    Option,
    ScanPreparation,
    Table,
    format_names,
)
from auditor.engine.data.columns import table_column
from auditor.engine.study import Study

_SETTINGS = "network"
_FEW_VALUES = 10
_MOST_NAMED = 8


def scan_preparation(study: Study) -> ScanPreparation:
    """As the user states it. It applies to every network, whether a file or a live module."""
    stated = study.settings.get(_SETTINGS, {})
    return ScanPreparation(**{k: v for k, v in stated.items() if k in ScanPreparation.model_fields})


def with_layer_completed(
    output: ModelOutput,
    predict: Callable[[Table], ModelOutput],
    table: Table,
    data: Dataset,
    order: tuple[str, ...],
) -> ModelOutput:
    """`output` is `predict(table)`, and `table` holds the rows of `data`."""
    if (layer := output.layer) is None or layer.obstacle:
        return output
    # Features that held a confounder would leave nothing for its own term to explain, and a saved
    # model is given no column but the covariates and confounders.
    fixed = [name for name in layer.columns if name in data.z or name not in data.x]
    held = {name: _typical(table, name) for name in fixed}
    if held:
        layer = predict(replace(table, cells=table.cells.assign(**held))).layer or layer
    layer = replace(layer, row=np.array(data.row), held=held, order=order)
    if layer.obstacle is None and not _varies(layer):
        constant = f'its layer "{layer.name}" is the same in every row'
        return replace(output, layer=HiddenLayer(choices=layer.choices, obstacle=constant))
    return replace(output, layer=replace(layer, digests=layer.digests_of(data)))


def audited_layers(
    outputs: dict[str, ModelOutput], scored: Collection[str], data: Dataset, notes: list[str]
) -> tuple[HiddenLayer, ...]:
    """The layer of each network that is `scored`. `notes` gains what the report says of them."""
    layers = [replace(o.layer, model=name) for name, o in outputs.items() if o.layer is not None]
    _check_choice(data.roles.layer, layers)
    found = []
    for layer in layers:
        if layer.model not in scored:
            layer = HiddenLayer(model=layer.model, obstacle="its predictions could not be scored")
        elif layer.obstacle:
            notes.append(f'No features of "{layer.model}" were read, because {layer.obstacle}.')
        else:
            notes += _describe(layer, data)
            layer = replace(layer, obstacle=_SEEN.get(data.roles.trained_on or ""))
        found.append(layer)
    return tuple(found)


# The refit learns from the rows that are not held out. On its own training rows a network's
# features already carry the outcome, confounder's share and all, and no last layer takes it out.
_SEEN = dict.fromkeys(
    ("training", "all"), "it was trained on the rows that the refit would learn from"
)


def _check_choice(chosen: str | None, layers: list[HiddenLayer]) -> None:
    if chosen is None or any(layer.name for layer in layers):
        return
    if not layers:
        raise InputError(
            f'The layer "{chosen}" is chosen, but no model of this audit is a network with hidden '
            "layers. Add an ONNX network or a torch module, or leave the layer unchosen."
        )
    first = layers[0]
    raise InputError(
        f'The features of "{first.model}" cannot be read, because {first.obstacle}.',
        Option("layer", first.choices[:_MOST_NAMED]) if first.choices else None,
    )


def _describe(layer: HiddenLayer, data: Dataset) -> list[str]:
    which = "the chosen layer" if data.roles.layer else "its last hidden layer"
    text = (
        f'The features of "{layer.model}" are the {layer.values.shape[1]:,} values of {which}, '
        f'"{layer.name}".'
    )
    if others := [name for name in layer.choices if name != layer.name]:
        text += f" It also has {format_names(others, most=_MOST_NAMED)} (--layer)."
    notes = [text]
    if confounders := [name for name in layer.held if name in data.z]:
        notes.append(
            f'"{layer.model}" takes {format_names(confounders)} as input. For its features, every '
            "row was given the same typical value there, so that they show the other inputs alone."
        )
    if others := [name for name in layer.held if name not in data.z]:
        notes.append(
            f'"{layer.model}" takes {format_names(others)}, which no covariate holds. For its '
            "features, and so in a refit, every row was given the same typical value there."
        )
    return notes


def _varies(layer: HiddenLayer) -> bool:
    known = layer.values[~np.isnan(layer.values).any(axis=1)]
    return bool((known != known[:1]).any())


def _typical(table: Table, name: str) -> str:
    """The mean of a measurement, or else the commonest cell."""
    column = table_column(table, name)
    values = column.values.dropna()
    if column.kind == "numeric" and values.nunique() > _FEW_VALUES:
        whole = bool((values % 1 == 0).all())
        return f"{values.mean():.0f}" if whole else f"{values.mean():.6g}"
    commonest = table.cells[name][values.index].astype("string").mode()
    return str(commonest[0]) if len(commonest) else ""
