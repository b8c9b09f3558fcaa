"""The inputs as columns that can follow a curve, and held-out predictions from those columns."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from auditor.api import Context, Dataset, Encoder, Floats, HiddenLayer, Ints, Mask
from auditor.api.stats import (
    StrongTerms,
    count_distinct,
    curves,
    effective_units,
    orthonormal,
    principal_axes,
    relative_weights,
    rows_by_group,
    sample_units,
)
from auditor.api.stats.bases import axes_of_gram

Columns = NDArray[np.float32]

_MOST_COLUMNS = 400
_MOST_ROWS_FOR_CODING = 200_000
_MOST_OF_A_LAYER = 128
_MOST_BENT = 20
_CURVE_SIZE = 9
_UNITS_PER_BEND = 15
# A column that is this many times as large all but escapes the penalty that noise columns need.
_STRONG = 5
# An axis must have a sum of squares above the first, and above the second times the largest.
_LEAST_SQUARES = 1e-6, 1e-7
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


@dataclass(frozen=True)
class InputColumns:
    """The inputs, of which only the rows that a fit asks for are encoded."""

    x: pd.DataFrame
    encoder: Encoder
    scans: Columns | None

    @classmethod
    def of(cls, data: Dataset, scans: Columns | None, seed: int) -> Self:
        """A confounder that is also tagged as an input is left out."""
        x = data.x.drop(columns=data.z.columns, errors="ignore")
        kept = sample_units(data.unit, _MOST_ROWS_FOR_CODING, seed)
        return cls(x, Encoder.fit(x[kept], least_rows=3), scans)

    @property
    def width(self) -> int:
        return self.encoder.width + (0 if self.scans is None else self.scans.shape[1])

    def take(self, rows: Ints | Mask) -> Columns:
        """(rows, `width`)."""
        encoded = self.encoder.transform(self.x.iloc[rows])
        return encoded if self.scans is None else np.hstack([self.scans[rows], encoded])


def with_curves(x: Columns, outputs: Sequence[Floats], rows: Dataset, seed: int) -> Columns:
    """Centred columns: those of `x`, and the products and curves that any of `outputs` may need."""
    x, units = x - _means(x, rows.weight), int(effective_units(rows.unit, rows.weight))
    strong: dict[int, None] = {}
    products: dict[tuple[int, int], None] = {}
    for terms in (_strong_terms(x, values, rows) for values in outputs):
        strong |= dict.fromkeys(terms.columns.tolist())
        products |= dict.fromkeys(zip(terms.first.tolist(), terms.second.tolist(), strict=True))
    picked = np.column_stack([x[:, list(strong)], *(x[:, a] * x[:, b] for a, b in products)])
    picked *= _STRONG / (picked.std(axis=0) + 1e-6)

    order = dict.fromkeys([*strong, *(at for pair in products for at in pair), *range(x.shape[1])])
    numbers = (at for at in order if len(np.unique(x[:1000, at])) > 2)
    room = range(min(_MOST_BENT, units // (_UNITS_PER_BEND * _CURVE_SIZE) + 1))
    bent = [at for _, at in zip(room, numbers, strict=False)]

    straight = x
    if x.shape[1] > _MOST_COLUMNS:
        from sklearn.utils.extmath import randomized_svd

        straight = x @ randomized_svd(x, _MOST_COLUMNS, n_iter=1, random_state=seed)[2].T
    # Each block goes into its place as it is made, so that the whole is held only once.
    width = straight.shape[1] + picked.shape[1] + _CURVE_SIZE * len(bent)
    columns, end = np.empty((len(x), width), np.float32, order="F"), 0
    bends = (curves(x[:, at], _CURVE_SIZE) for at in bent)
    for block in chain([straight, picked], bends):
        columns[:, end : end + block.shape[1]] = block
        end += block.shape[1]
    columns[:, :end] -= _means(columns[:, :end], rows.weight)
    return columns[:, :end]


def _strong_terms(x: Columns, values: Floats, rows: Dataset) -> StrongTerms:
    root, rows_per_unit = _root_of_weights(rows), len(x) / count_distinct(rows.unit)
    terms = StrongTerms.screen(x, values, rows_per_unit, rows.weight)
    basis = orthonormal(root * terms.design(x).astype(float))
    left = values - basis @ (basis.T @ (root * values)) / root
    return terms.with_products(x, left, rows_per_unit, rows.weight)


def held_out_fit(x: Columns, values: Floats, fold: Ints, rows: Dataset) -> Floats:
    """Each fold's `values` (n, k), as a ridge on the other folds predicts them. Both are centred.

    Each output has its own penalty, by generalised cross-validation in which a unit is one row.
    """
    predicted, root = np.zeros(values.shape), _root_of_weights(rows)
    units = effective_units(rows.unit, rows.weight)
    folds = list(rows_by_group(fold).values())
    known, width = values.astype(np.float32), x.shape[1]

    def products(own: Ints) -> Columns:
        table = np.empty((width + known.shape[1], len(own)), np.float32)
        np.take(x.T, own, axis=1, out=table[:width], mode="clip")  # Any other mode makes a copy.
        table[width:] = known[own].T
        table *= root[own, 0]
        return np.asarray(table @ table.T)

    # Each fold's sums of products are made once, and serve all the other folds.
    sums = np.array([products(own) for own in folds], dtype=float)
    for own, others in zip(folds, sums.sum(axis=0) - sums, strict=True):
        size = len(x) - len(own)
        if width > size:
            spectrum, axes = principal_axes(np.delete(x * root, own, axis=0), *_LEAST_SQUARES)
        else:
            spectrum, axes = axes_of_gram(others[:width, :width], *_LEAST_SQUARES)
        along = axes.T @ others[:width, width:]
        penalties = size * _PENALTIES[:, None]
        kept = spectrum / (spectrum + penalties)
        total = np.diag(others)[width:]
        left = np.maximum(total - (kept * (2 - kept) / spectrum) @ along**2, 1e-4 * total)
        free = 1 - kept.sum(axis=1, keepdims=True) / (units * size / len(x))
        error = np.where(free > 0.1, left / free.clip(0.1) ** 2, np.inf)
        weights = axes @ (along / (spectrum[:, None] + penalties[error.argmin(axis=0), 0]))
        predicted[own] = x.T.take(own, axis=1).T @ weights.astype(np.float32)
    return predicted


def _means(x: Columns, weights: Floats | None) -> Columns:
    shares = (relative_weights(weights, len(x)) / len(x)).astype(np.float32)
    return np.asarray(shares @ x)


def _root_of_weights(rows: Dataset) -> Columns:
    """(n, 1). Least squares on rows that are multiplied by this is weighted least squares."""
    return np.sqrt(relative_weights(rows.weight, len(rows)), dtype=np.float32)[:, None]
