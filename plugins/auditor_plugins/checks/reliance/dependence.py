"""How much a prediction says about one confounder, given the target and other confounders.

Functions of the prediction and of the confounder are each regressed on what is given. If the two
are independent given it, the residuals are uncorrelated, and any bias is the product of the two
regressions' errors. The regressions are projections, so their cost in degrees of freedom is known
and no rows need be set aside. With sampling weights the projections are weighted, and rows count as
their effective number.
"""

from dataclasses import dataclass, replace

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from auditor.api import Estimate, Floats, Ints
from auditor.api.predicted_rows import PredictedRows
from auditor.api.stats import (
    FEWEST_UNITS,
    covariance,
    curves,
    design_effect,
    effective_units,
    expansion,
    magnitude,
    orthonormal,
    percentiles,
    relative_weights,
    weights_at,
)
from auditor_plugins.shared.leaning import pooled_share

_MOST_CLASSES = 6
_MOST_LEVELS = 100
_UNITS_PER_COLUMN = 15
_MOST_POOLED = 0.2
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Dependence:
    share: Estimate
    """Partial R²: of the variance that is left in the prediction's rank, or in its spread."""
    excess: Floats | None = None
    """(rows,) each prediction less the one expected from what is given, on its own scale."""
    column: int = 0
    """The class that `excess` is about, for a multiclass target."""


class Conditioning:
    """Removes what the confounders in `given` explain, and the target if `on_target`, by model."""

    def __init__(self, scored: PredictedRows, given: list[str], on_target: bool) -> None:
        rows, self.on_target = scored.rows, on_target
        strata = rows.task.strata(rows.y) if on_target else None
        cell = scored.model if strata is None else scored.model * len(rows.classes) + strata
        self.root = np.sqrt(relative_weights(rows.weight, len(rows)))
        """Of the weights. Sums of products of rows that are multiplied by it are weighted."""
        self._cells: list[tuple[Ints, Floats]] = []
        for code in np.unique(cell):
            own = np.flatnonzero(cell == code)
            weights = weights_at(rows.weight, own)
            units = int(effective_units(rows.unit[own], weights))
            room = units // (_UNITS_PER_COLUMN * max(1, len(given)))
            others = [
                expansion(rows.z[name].iloc[own], min(10, max(2, room)), _MOST_LEVELS)
                for name in given
            ]
            design = [np.ones((len(own), 1)), *others]
            if on_target and strata is None:
                size = min(60, max(2, round(units**0.45)))
                rank = percentiles(rows.y[own], weights)[:, None]
                steps = _steps(rank, scored.prediction[own], size, weights)
                design += [curves(rank[:, 0], size), steps]
                design += [rank * other for other in others if other.shape[1] <= room]
            self._cells.append((own, orthonormal(self.root[own, None] * np.hstack(design))))
        self.spent = sum(basis.shape[1] for _, basis in self._cells)
        """The degrees of freedom that the regressions use up."""

    def residuals(self, values: Floats) -> Floats:
        left = (values.T * self.root).T
        for own, basis in self._cells:
            left[own] -= basis @ (basis.T @ left[own])
        return np.asarray((left.T / self.root).T)


def _steps(rank: Floats, prediction: Floats, size: int, weights: Floats | None) -> Floats:
    """Indicators of where the prediction jumps along the target's rank, which splines blur."""
    tree = DecisionTreeRegressor(max_leaf_nodes=max(2, size // 4), random_state=0)
    splits = tree.fit(rank, percentiles(prediction, weights), weights).tree_
    return np.asarray(rank > splits.threshold[splits.feature >= 0], dtype=float)


def dependence(
    scored: PredictedRows, confounder: str, given: list[str], on_target: bool = True
) -> Dependence:
    rows, weights = scored.rows, scored.rows.weight
    units = int(effective_units(rows.unit, weights))

    def undefined(reason: str) -> Dependence:
        return Dependence(Estimate.undefined(reason, len(rows)))

    conditioning = Conditioning(scored, given, on_target)
    free = units - conditioning.spent
    if units < FEWEST_UNITS or free < units / 3:
        return undefined("there are too few independent rows")
    values = rows.z[confounder]
    levels = min(_MOST_LEVELS, max(2, free // 5))
    design = expansion(values, 6 if free > 300 else 4 if free > 40 else 3, levels)
    basis = orthonormal(conditioning.root[:, None] * conditioning.residuals(design), floor=1e-6)
    if not basis.shape[1]:
        alike = ", the target and the other confounders" if given else " and the target"
        return undefined(f"it does not vary among rows that share a model{alike}")

    prediction = scored.prediction.reshape(len(rows), -1)
    columns = np.argsort(-np.average(prediction, 0, weights), kind="stable")[:_MOST_CLASSES]
    implied, tests = 1 / max(1, len(rows) / design_effect(weights) - conditioning.spent), []
    for column in columns:
        for aspect in _aspects(prediction[:, column], scored, conditioning):
            products = basis * aspect[:, None]
            observed = covariance(products, rows.unit) * (units - 1) / free
            correlation = magnitude(products.sum(axis=0), observed, implied, free, len(rows))
            tests.append((correlation, int(column)))
    if not tests:
        return undefined("the prediction does not vary once the target is known")
    largest, strongest = max(tests, key=lambda test: test[0].value)
    if largest.undefined_because:
        return undefined(largest.undefined_because)

    high = min(1.0, max(test.high for test, _ in tests) ** 2)
    # Differences among pooled levels go unseen, so nothing bounds them.
    if pooled_share(values, levels, weights) > _MOST_POOLED:
        high = 1.0
    p_value = min(1.0, len(tests) * min(test.p_value for test, _ in tests))
    share = replace(largest, value=largest.value**2, low=largest.low**2, high=high, p_value=p_value)
    return Dependence(share, conditioning.residuals(prediction[:, strongest]), strongest)


def _aspects(prediction: Floats, scored: PredictedRows, conditioning: Conditioning) -> list[Floats]:
    """Unit-length residuals: the prediction's level, its spread, and its slope on the target.

    Each is multiplied by the root of the weights.
    """
    rows = scored.rows
    level = conditioning.residuals(percentiles(prediction, rows.weight))
    aspects = [level, conditioning.residuals(np.abs(level))]
    if conditioning.on_target and scored.prediction.ndim == 1:
        aspects.append(conditioning.residuals(level * (percentiles(rows.y, rows.weight) - 0.5)))
    aspects = [conditioning.root * each for each in aspects if each.std() > _ROUNDING]
    return [each / np.linalg.norm(each) for each in aspects]
