"""The inputs as columns that can follow a curve, and held-out predictions from those columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from auditor.api import Context, Dataset, Encoder, Floats, HiddenLayer, Ints
from auditor.api.stats import StrongTerms, curves, orthonormal, principal_axes

Columns = NDArray[np.float32]

_MOST_COLUMNS = 400
_MOST_OF_A_LAYER = 128
_MOST_BENT = 20
_CURVE_SIZE = 9
_UNITS_PER_BEND = 15
# A column that is this many times as large all but escapes the penalty that noise columns need.
_STRONG = 5
_PENALTIES = np.logspace(-7, 4, 34)


def scan_components(data: Dataset, context: Context) -> Columns | None:
    """(n, components) of the scans, found without the target. None if there are no scans."""
    if data.arrays is None:
        return None
    scans = replace(data, x=data.x[[]])
    return np.asarray(context.backbone("voxels").fit(scans, context).transform(scans), np.float32)


def judged_layers(data: Dataset) -> list[HiddenLayer]:
    """Each network's hidden layer, unless it is judged on its own training rows."""
    stated = data.roles.trained_on
    if stated == "all" or (stated == "training" and not data.held_out):
        return []
    return [layer for layer in data.networks if layer.name]


def layer_components(data: Dataset) -> dict[str, Columns]:
    """(n, components) of each of those, by its network."""
    return {each.model: each.components(data, _MOST_OF_A_LAYER) for each in judged_layers(data)}


def input_columns(data: Dataset, scans: Columns | None) -> Columns:
    """(n, columns). A confounder that is also tagged as an input is left out."""
    x = data.x.drop(columns=data.z.columns, errors="ignore")
    encoded = Encoder.fit(x, least_rows=3).transform(x)
    return encoded if scans is None else np.hstack([scans, encoded])


def with_curves(x: Columns, outputs: Sequence[Floats], units: int, seed: int) -> Columns:
    """Centred columns: those of `x`, and the products and curves that any of `outputs` may need."""
    x, rows_per_unit = x - x.mean(axis=0), len(x) / units
    strong: dict[int, None] = {}
    products: dict[tuple[int, int], None] = {}
    for values in outputs:
        terms = StrongTerms.screen(x, values, rows_per_unit)
        basis = orthonormal(terms.design(x).astype(float))
        terms = terms.with_products(x, values - basis @ (basis.T @ values), rows_per_unit)
        strong |= dict.fromkeys(terms.columns.tolist())
        products |= dict.fromkeys(zip(terms.first.tolist(), terms.second.tolist(), strict=True))
    crossed = [x[:, first] * x[:, second] for first, second in products]
    picked = np.column_stack([x[:, list(strong)], *crossed])

    order = dict.fromkeys([*strong, *(at for pair in products for at in pair), *range(x.shape[1])])
    numbers = (at for at in order if len(np.unique(x[:1000, at])) > 2)
    room = range(min(_MOST_BENT, units // (_UNITS_PER_BEND * _CURVE_SIZE) + 1))
    bends = [curves(x[:, at], _CURVE_SIZE) for _, at in zip(room, numbers, strict=False)]

    if x.shape[1] > _MOST_COLUMNS:
        from sklearn.utils.extmath import randomized_svd

        x = x @ randomized_svd(x, _MOST_COLUMNS, n_iter=1, random_state=seed)[2].T
    columns = np.hstack([x, _STRONG * picked / (picked.std(axis=0) + 1e-6), *bends], dtype="f4")
    return np.asarray(columns - columns.mean(axis=0))


def held_out_fit(x: Columns, values: Floats, fold: Ints, units: int) -> Floats:
    """Each fold's `values` (n, k), as a ridge on the other folds predicts them. Both are centred.

    Each output has its own penalty, by generalised cross-validation in which a unit is one row.
    """
    predicted = np.zeros(values.shape)
    for number in np.unique(fold):
        train, known = x[fold != number], values[fold != number].astype(np.float32)
        spectrum, axes = principal_axes(train, floor=1e-6, relative=1e-7)
        along = axes.T @ (train.T @ known)
        penalties = len(train) * _PENALTIES[:, None]
        kept = spectrum / (spectrum + penalties)
        total = (known.astype(float) ** 2).sum(axis=0)
        left = np.maximum(total - (kept * (2 - kept) / spectrum) @ along**2, 1e-4 * total)
        free = 1 - kept.sum(axis=1, keepdims=True) / (units * len(train) / len(x))
        error = np.where(free > 0.1, left / free.clip(0.1) ** 2, np.inf)
        weights = axes @ (along / (spectrum[:, None] + penalties[error.argmin(axis=0), 0]))
        predicted[fold == number] = x[fold == number] @ weights.astype(np.float32)
    return predicted
