"""Categories as trees learn them soonest.

XGBoost takes twice as long over a tree that splits on a category, so a few levels become numbers.
Many levels stay a category, which a split takes one level from. That needs many rounds, so beside
them stands their rank by the target, on which one split parts all the high from all the low.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import FEWEST_SUBJECTS, Floats, Ints, Mask, count_units
from auditor_plugins.shared.trees import TreeInputs

_FEW_LEVELS = 8
_COMMON_SHARE = 0.02
# Trees would overfit a ranking by chance. The levels must differ by this many standard errors.
_LEAST_DIFFERENCE = 3.0


@dataclass(frozen=True)
class LevelColumns:
    """The columns that take the place of the categories. Each array has a row for each."""

    source: Ints
    """The category that it is made from."""
    by_code: NDArray[np.float32]
    """Its value for each code of that category, and last for a blank."""
    is_category: Mask

    @classmethod
    def fit(
        cls, x: TreeInputs, targets: Floats, weights: Floats | None, folds: Ints, subjects: Ints
    ) -> tuple[Self, TreeInputs]:
        """For `targets` (k, rows). Also the columns to train on, in which a row's ranks come from
        the other `folds`: trees would trust a rank that the row's own target had moved."""
        categories = np.flatnonzero([kind == "c" for kind in x.types])
        # Beyond the greatest code come one that no training row may have, and the blank.
        size = 3 + int(np.fmax.reduce(x.values[:, categories], axis=None, initial=0))
        weights = np.ones(len(folds)) if weights is None else weights
        targets = targets - np.average(targets, 1, weights)[:, None]
        variances, shape = np.average(targets**2, 1, weights), (folds.max() + 1, size)
        source, by_code, is_category, columns = [], [], [], []
        for at in categories:
            codes = _codes(x.values[:, at], size)
            rows = np.bincount(codes, minlength=size)
            known = rows >= FEWEST_SUBJECTS
            if known.sum() <= _FEW_LEVELS:
                tables = list(_as_numbers(rows * known))
                columns += [table.take(codes) for table in tables]
                is_category += [False] * len(tables)
            else:
                tables = [np.where(known, known.cumsum() - 1, known.sum()).astype(np.float32)]
                columns.append(tables[0].take(codes))
                # A level's rank tells its mean outcome, so here subjects count, and not rows.
                is_ranked = count_units(subjects, codes, size) >= FEWEST_SUBJECTS
                cells = folds * size + codes
                totals, *sums = (
                    np.bincount(cells, each, np.prod(shape)).reshape(shape) * is_ranked
                    for each in (weights, *(weights * targets))
                )
                for each, variance in zip(sums, variances, strict=True):
                    if (ranks := _ranks(each, totals, variance)) is not None:
                        tables.append(ranks[-1])
                        columns.append(ranks.take(cells))
                is_category += [True] + [False] * (len(tables) - 1)
            source += [at] * len(tables)
            by_code += tables
        fitted = cls(
            np.array(source, dtype=int),
            np.array(by_code, dtype=np.float32).reshape(-1, size),
            np.array(is_category, dtype=bool),
        )
        return fitted, fitted._after_numbers(x, columns)

    def apply(self, x: TreeInputs) -> TreeInputs:
        """The numbers of `x`, and then these columns."""
        size = self.by_code.shape[1]
        pairs = zip(self.source, self.by_code, strict=True)
        return self._after_numbers(
            x, [new.take(_codes(x.values[:, at], size)) for at, new in pairs]
        )

    def origins(self, x: TreeInputs) -> Ints:
        """For each column that `apply` gives, the one of `x` that it is made from."""
        return np.append(np.flatnonzero([kind != "c" for kind in x.types]), self.source)

    def _after_numbers(self, x: TreeInputs, columns: list[NDArray[np.float32]]) -> TreeInputs:
        numbers = [column for column, kind in zip(x.values.T, x.types, strict=True) if kind != "c"]
        types = ["q"] * len(numbers) + ["c" if each else "q" for each in self.is_category]
        values = np.array(numbers + columns, dtype=np.float32).reshape(len(types), len(x.values))
        return TreeInputs(values.T, tuple(types))


def _codes(column: NDArray[np.float32], size: int) -> Ints:
    # Only `minimum` keeps a NaN.
    return np.fmin(np.minimum(column, size - 2), size - 1).astype(int)


def _as_numbers(rows: Ints) -> Iterator[NDArray[np.float32]]:
    """For levels with so many `rows`: their rank by that, at either end of which one split singles
    out a level, and signs that do so for two more. A level with no rows goes with the commonest."""
    order = np.argsort(-rows, kind="stable")[: np.count_nonzero(rows)]
    if len(order) < 2:
        return
    common = np.count_nonzero(rows >= _COMMON_SHARE * rows.sum())
    pairs = [(order[at : at + 2], [-1, 1]) for at in range(1, common - 1, 2)]
    for levels, values in [(order, range(len(order))), *pairs]:
        table = np.zeros(len(rows), dtype=np.float32)
        table[levels] = values
        yield table


def _ranks(sums: Floats, totals: Floats, variance: float) -> NDArray[np.float32] | None:
    """(folds + 1, levels): by the mean of a centred target without each fold, and last with all.

    `sums` of it and `totals` of the weights are (folds, levels). The means are shrunk as random
    effects are, by the moment estimate of their variance. None if they hardly differ.
    """
    sums, totals = (np.vstack([a.sum(axis=0) - a, a.sum(axis=0)]) for a in (sums, totals))
    rows = totals[-1]
    freedom = np.count_nonzero(rows) - 1
    excess = (sums[-1] ** 2 / rows.clip(1e-9)).sum() - freedom * variance
    if freedom < 1 or excess <= _LEAST_DIFFERENCE * variance * np.sqrt(2 * freedom):
        return None
    # A mean is sum / (n + σ²/τ²), with DerSimonian and Laird's τ² = excess / (Σn − Σn²/Σn).
    means = sums / (totals + variance * (rows.sum() - rows @ rows / rows.sum()) / excess)
    ordered = np.unique(means[-1])
    return np.asarray(np.searchsorted((ordered[1:] + ordered[:-1]) / 2, means), dtype=np.float32)
