"""How much a prediction says about one confounder, given the target and other confounders.

Functions of the prediction and of the confounder are each regressed on what is given. If the two
are independent given it, the residuals are uncorrelated, and any bias is the product of the two
regressions' errors. The regressions are projections, so their cost in degrees of freedom is known
and no rows need be set aside. With sampling weights the projections are weighted, and rows count as
their effective number.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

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
    principal_axes,
    relative_weights,
    weights_at,
)
from auditor_plugins.shared.leaning import Pair
from auditor_plugins.shared.leaning.bases import pooled_share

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
    """Removes what the confounders in `given` explain, and the target if `on_target`, by model.

    It serves the confounders `names`, which are all or none of them given. One regression on
    everything does for all: each has the part that it alone adds there taken out again.
    """

    def __init__(
        self, scored: PredictedRows, names: list[str], given: list[str], on_target: bool
    ) -> None:
        rows, self.on_target = scored.rows, on_target
        strata = rows.task.strata(rows.y) if on_target else None
        cell = scored.model if strata is None else scored.model * len(rows.classes) + strata
        self.root = np.sqrt(relative_weights(rows.weight, len(rows)))
        """Of the weights. Sums of products of rows that are multiplied by it are weighted."""
        self.spent = dict.fromkeys(names, 0)
        """The degrees of freedom that the regressions use up."""
        self._cells: list[tuple[Ints, Floats, dict[str, Floats]]] = []
        others = [name for name in given if name != names[0]]
        # A lone confounder need not be put in, only to be taken out.
        columns = {name: rows.z[name] for name in (given if len(names) > 1 else others)}
        for code in np.unique(cell):
            own = np.flatnonzero(cell == code)
            weights = weights_at(rows.weight, own)
            units = int(effective_units(rows.unit[own], weights))
            room = units // (_UNITS_PER_COLUMN * max(1, len(others)))
            blocks: list[tuple[str | None, Floats]] = [
                (name, expansion(values.take(own), min(10, max(2, room)), _MOST_LEVELS))
                for name, values in columns.items()
            ]
            if on_target and strata is None:
                size = min(60, max(2, round(units**0.45)))
                rank = percentiles(rows.y[own], weights)[:, None]
                steps = _steps(rank, scored.prediction[own], size, weights)
                blocks += [(name, rank * each) for name, each in blocks if each.shape[1] <= room]
                blocks += [(None, curves(rank[:, 0], size)), (None, steps)]
            blocks.append((None, np.ones((len(own), 1))))
            owners = np.array([name for name, each in blocks for _ in each.T], dtype=object)
            design = self.root[own, None] * np.hstack([each for _, each in blocks])
            squares, axes = principal_axes(design)
            alone = {name: _added_alone(squares, axes[owners == name]) for name in names}
            self._cells.append((own, design @ (axes / np.sqrt(squares)), alone))
            for name in names:
                self.spent[name] += len(squares) - alone[name].shape[1]

    def residuals(self, values: dict[str, Floats]) -> dict[str, Floats]:
        """Of each confounder's `values` (k, rows), given all but that confounder."""
        left = np.concatenate(list(values.values())) * self.root
        ends = np.cumsum([len(each) for each in values.values()])[:-1]
        for own, basis, alone in self._cells:
            inside = left.take(own, axis=1)
            along = inside @ basis
            for name, its in zip(values, np.split(along, ends), strict=True):
                its -= its @ alone[name] @ alone[name].T
            inside -= along @ basis.T
            left[:, own] = inside
        left /= self.root
        return dict(zip(values, np.split(left, ends), strict=True))


def _added_alone(squares: Floats, axes: Floats) -> Floats:
    """(rank, k) orthonormal: what some columns add to the others' span, on the whitened axes.

    `axes` has those columns' rows of the principal axes. Of a design X, X(XᵀX)⁺c is orthogonal to
    the other columns, for any contrast c of these that lies wholly in the span of the axes.
    """
    if not axes.size:
        return axes.T
    shares, contrasts = np.linalg.eigh(axes @ axes.T)
    estimable = contrasts[:, shares > 1 - 1e-7]
    return np.linalg.qr((axes / np.sqrt(squares)).T @ estimable)[0]


def _steps(rank: Floats, prediction: Floats, size: int, weights: Floats | None) -> Floats:
    """Indicators of where the prediction jumps along the target's rank, which splines blur."""
    from sklearn.tree import DecisionTreeRegressor

    tree = DecisionTreeRegressor(max_leaf_nodes=max(2, size // 4), random_state=0)
    splits = tree.fit(rank, percentiles(prediction, weights), weights).tree_
    return np.asarray(rank > splits.threshold[splits.feature >= 0], dtype=float)


def dependences(
    models: Mapping[str, PredictedRows], names: list[str], given: list[str], on_target: bool = True
) -> dict[Pair, Dependence]:
    """Of each model on each confounder in `names`, given those in `given` apart from itself."""
    alike: dict[object, dict[str, PredictedRows]] = {}
    for model, scored in models.items():
        # The regressions are the same for the same rows, unless they have the model's own steps.
        has_steps = on_target and not scored.rows.classes
        key = model if has_steps else scored.rows.row.tobytes() + scored.model.tobytes()
        alike.setdefault(key, {})[model] = scored
    found: dict[Pair, Dependence] = {}
    for own in alike.values():
        first = next(iter(own.values()))
        conditioning = Conditioning(first, names, given, on_target)
        confounders = _confounders(first, conditioning, given)
        for model, scored in own.items():
            measured = dict(_measured(scored, conditioning, confounders))
            found |= {(model, name): measured[name] for name in names}
    return {(model, name): found[model, name] for model in models for name in names}


@dataclass(frozen=True)
class _Confounder:
    """What is left of one, once the rest is given."""

    basis: Floats
    """(rows, k) orthonormal, with each row multiplied by the root of its weight."""
    free: int
    """The degrees of freedom that are left."""
    bounded: bool
    """False if many levels were pooled. Differences among those go unseen."""


def _confounders(
    scored: PredictedRows, conditioning: Conditioning, given: list[str]
) -> dict[str, _Confounder | str]:
    """Each one that `conditioning` serves, or why it cannot be tested."""
    rows, units = scored.rows, int(effective_units(scored.rows.unit, scored.rows.weight))
    free = {name: units - spent for name, spent in conditioning.spent.items()}
    found: dict[str, _Confounder | str] = dict.fromkeys(free, "there are too few independent rows")
    free = {name: left for name, left in free.items() if left >= units / 3}
    if units < FEWEST_UNITS or not free:
        return found
    levels = {name: min(_MOST_LEVELS, max(2, left // 5)) for name, left in free.items()}
    designs = {
        name: expansion(rows.z[name], 6 if left > 300 else 4 if left > 40 else 3, levels[name]).T
        for name, left in free.items()
    }
    for name, design in conditioning.residuals(designs).items():
        basis = orthonormal((conditioning.root * design).T, floor=1e-6)
        if basis.shape[1]:
            bounded = pooled_share(rows.z[name], levels[name], rows.weight) <= _MOST_POOLED
            found[name] = _Confounder(basis, free[name], bounded)
        else:
            alone = set(given) <= {name}
            alike = " and the target" if alone else ", the target and the other confounders"
            found[name] = f"it does not vary among rows that share a model{alike}"
    return found


def _measured(
    scored: PredictedRows, conditioning: Conditioning, confounders: Mapping[str, _Confounder | str]
) -> Iterator[tuple[str, Dependence]]:
    rows, weights = scored.rows, scored.rows.weight
    units, worth = int(effective_units(rows.unit, weights)), len(rows) / design_effect(weights)

    def undefined(reason: str) -> Dependence:
        return Dependence(Estimate.undefined(reason, len(rows)))

    prediction = scored.prediction.reshape(len(rows), -1)
    columns = np.argsort(-np.average(prediction, 0, weights), kind="stable")[:_MOST_CLASSES]
    aspects = [_aspects(prediction[:, column], scored, conditioning) for column in columns]
    excess = conditioning.residuals(dict.fromkeys(confounders, prediction.T[columns]))
    for name, own in confounders.items():
        if isinstance(own, str):
            yield name, undefined(own)
            continue
        implied, tests = 1 / max(1, worth - conditioning.spent[name]), []
        for at, by_name in enumerate(aspects):
            for aspect in by_name[name]:
                products = own.basis * aspect[:, None]
                observed = covariance(products, rows.unit) * (units - 1) / own.free
                correlation = magnitude(aspect @ own.basis, observed, implied, own.free, len(rows))
                tests.append((correlation, at))
        if not tests:
            yield name, undefined("the prediction does not vary once the target is known")
            continue
        largest, at = max(tests, key=lambda test: test[0].value)
        if largest.undefined_because:
            yield name, undefined(largest.undefined_because)
        else:
            share = _share(largest, [test for test, _ in tests], own.bounded)
            yield name, Dependence(share, excess[name][at], int(columns[at]))


def _share(largest: Estimate, tests: Sequence[Estimate], bounded: bool) -> Estimate:
    """The square of the `largest` correlation, with the upper end and the p-value of them all."""
    high = min(1.0, max(test.high for test in tests) ** 2) if bounded else 1.0
    p_value = min(1.0, len(tests) * min(test.p_value for test in tests))
    return replace(largest, value=largest.value**2, low=largest.low**2, high=high, p_value=p_value)


def _aspects(
    prediction: Floats, scored: PredictedRows, conditioning: Conditioning
) -> dict[str, list[Floats]]:
    """By confounder, unit-length residuals: the prediction's level, its spread, and its slope on
    the target. Each is multiplied by the root of the weights."""
    rows = scored.rows
    ranks = percentiles(prediction, rows.weight)[None]
    levels = conditioning.residuals(dict.fromkeys(conditioning.spent, ranks))
    shapes = {name: np.abs(level) for name, level in levels.items()}
    if conditioning.on_target and scored.prediction.ndim == 1:
        target = percentiles(rows.y, rows.weight) - 0.5
        shapes = {name: np.vstack([shapes[name], each * target]) for name, each in levels.items()}
    found = {}
    for name, own in conditioning.residuals(shapes).items():
        kept = [conditioning.root * a for a in (*levels[name], *own) if a.std() > _ROUNDING]
        found[name] = [each / np.linalg.norm(each) for each in kept]
    return found
