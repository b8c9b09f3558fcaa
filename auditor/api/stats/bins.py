"""A column as a few groups of rows: its commonest levels, or ranges that hold equal numbers."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats, Ints
from auditor.api.formats import format_number

BLANK = "(blank)"
OTHER = "(other levels)"


def is_category(values: pd.Series) -> bool:
    return isinstance(values.dtype, pd.CategoricalDtype)


@dataclass(frozen=True)
class Bins:
    """`codes` are positions in `labels`. Blank rows have the last. A bin may be empty."""

    codes: Ints
    labels: tuple[str, ...]

    @classmethod
    def of(cls, values: pd.Series, ranges: int, levels: int) -> Self:
        """At most `ranges` bins for numbers, or `levels` and one for the rest for a category."""
        if is_category(values):
            # Ties go by first appearance, so that respelling the levels changes nothing.
            found, names = pd.factorize(values)
            common = np.argsort(-np.bincount(found[found >= 0]), kind="stable")[:levels]
            position = np.full(len(names) + 1, len(common))
            position[common] = np.arange(len(common))
            codes, labels = position[found], [*(str(names[code]) for code in common), OTHER]
        else:
            codes, labels = _ranges(values.to_numpy(dtype=float), ranges)
        return cls(np.where(values.isna(), len(labels), codes), (*labels, BLANK))

    def totals(self, weights: Floats | None = None) -> Floats:
        return np.bincount(self.codes, weights, len(self.labels)).astype(float)

    def means(self, values: Floats, weights: Floats) -> Floats:
        """0 for a bin with no weight."""
        return np.asarray(self.totals(weights * values) / self.totals(weights).clip(1e-300))


def _ranges(numbers: Floats, most: int) -> tuple[Ints, list[str]]:
    known = numbers[~np.isnan(numbers)]
    distinct = np.unique(known)
    if len(distinct) <= most:
        return np.searchsorted(distinct, numbers), [_text(value) for value in distinct]
    edges = np.unique(np.quantile(known, np.arange(1, most) / most, method="lower"))
    # Where most rows share the largest value, that value is a bin of its own.
    edges = np.unique(np.minimum(edges, distinct[-2]))
    texts = [_text(edge) for edge in edges]
    inner = [f"over {low} to {high}" for low, high in pairwise(texts)]
    return np.searchsorted(edges, numbers), [f"up to {texts[0]}", *inner, f"over {texts[-1]}"]


def _text(value: float) -> str:
    return f"{value:.0f}" if value % 1 == 0 else format_number(value)
