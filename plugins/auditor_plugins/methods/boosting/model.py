"""A fitted XGBoost model."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from auditor.api import (
    FEWEST_SUBJECTS,
    Arrays,
    Dataset,
    Encoder,
    Floats,
    Model,
    ModelState,
    Rows,
    assign_folds,
)
from auditor.api.stats import (
    design_effect,
    log_shares,
    margin_from_logs,
    prediction_from_margin,
    relative_weights,
)
from auditor_plugins.methods.boosting.grown_trees import FilledColumns, GrownTrees, binned
from auditor_plugins.methods.boosting.hazards import fit_hazard_trees
from auditor_plugins.methods.boosting.saved_trees import SavedTrees, inner_range
from auditor_plugins.shared.trees import TreeInputs, fit_trees

_REGULARISATION = {
    "subsample": 0.8,
    "colsample_bynode": 0.7,
    "lambda": 5,
    # One level against the rest. A free split of hundreds of levels would memorise them.
    "max_cat_to_onehot": 1000,
}
_MOST_ATTRIBUTIONS = 16


@dataclass(frozen=True)
class BoostedModel(Model):
    encoder: Encoder
    limits: NDArray[np.float32]
    """(2, columns): each encoded number is held between these."""
    classes: int
    centre: float
    scale: float
    """Of a numeric target, which the trees learn standardised."""
    start: Floats
    """(1, margin width): what the trees add to."""
    trees: SavedTrees
    grown: GrownTrees | None = None
    train: Dataset | None = None
    """These two are None once it has been restored."""

    @classmethod
    def fit(
        cls,
        train: Dataset,
        parameters: dict[str, Any],
        rounds: int,
        retrain: bool,
        cause: int | None = None,
    ) -> Self:
        """With a `cause`, a status of the follow-up, it predicts the log hazard ratio of that."""
        classes, encoder = len(train.classes), Encoder.fit(train.x, most_levels=250, least_rows=5)
        x = TreeInputs.encode(train.x, encoder)
        # No leaf could hold only the rows beyond, and a split there would give an extreme away.
        limits = inner_range(x)
        columns = FilledColumns.of(binned(_within(x, limits)))
        times, y = train.follow_up and train.follow_up.to_horizon(), train.y
        if times and cause:
            classes, y = 0, (times.status == cause).astype(int)
        weights = _weights(train, y)
        least = {"min_child_weight": _least_curvature(classes, weights)}
        parameters = parameters | _REGULARISATION | least
        centre, scale = 0.0, 1.0
        start: Floats = np.zeros((1, 1))
        folds = assign_folds(train.unit, 5, parameters["seed"], train.task.strata(y))
        if times and cause:
            grow = partial(fit_hazard_trees, columns.x, times.time, y == 1, parameters)
        else:
            if classes:
                start = margin_from_logs(log_shares(y, classes, weights)[None])
            else:
                centre, scale = float(np.average(y, weights=weights)), float(y.std()) or 1.0
                y = (y - centre) / scale
            offset = np.repeat(start, len(y), axis=0)
            grow = partial(fit_trees, columns.x, y, classes, offset, parameters)
        trees = grow(rounds, folds == 0, weights=weights)
        if retrain:
            trees = grow(trees.rounds, weights=weights)
        grown = GrownTrees.of(trees, columns)
        return cls(encoder, limits, classes, centre, scale, start, grown.trees, grown, train)

    def inputs(self, rows: Rows) -> TreeInputs:
        return _within(TreeInputs.encode(rows.x, self.encoder), self.limits)

    def margin(self, x: TreeInputs) -> Floats:
        return self.start + self._sums(x)[..., 0]

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        """`features` are the margin, and what the columns with the most gain add to it."""
        most = max(1, _MOST_ATTRIBUTIONS // self.start.shape[1])
        sums = self._sums(self.inputs(rows), *[self.grown.attributions(most)] if self.grown else [])
        margin = self.start + sums[..., 0]
        prediction = prediction_from_margin(self.centre + self.scale * margin, self.classes)
        if self.grown is None:
            return {"prediction": prediction}
        features = np.hstack([margin, *sums[..., 1:].swapaxes(0, 1)], dtype=np.float32)
        return {"prediction": prediction, "features": features}

    def _sums(self, x: TreeInputs, *more: Floats) -> Floats:
        """Of each leaf's value, and then of `more` (nodes, k)."""
        values = np.column_stack([self.trees.value.astype(float), *more])
        return self.trees.sums(values, x, self.start.shape[1])

    def state(self) -> ModelState:
        trees, limits, removed = self.trees, self.limits, 0
        if self.grown is not None and self.train is not None:
            x, subjects = self.inputs(self.train), self.train.subjects
            trees, removed = trees.without_small_groups(x, subjects, self.grown.means)
            limits = inner_range(x, subjects)
        numbers = {"classes": self.classes, "centre": self.centre, "scale": self.scale}
        description = {"encoder": self.encoder.model_dump(mode="json"), "numbers": numbers}
        tensors = vars(trees) | {"limits": limits, "start": self.start}
        note = (
            f"The saved trees lack the splits that single out fewer than {FEWEST_SUBJECTS} "
            f"subjects ({removed:,}), so their predictions differ a little from the audit's."
        )
        return ModelState(description, tensors, (note,) if removed else ())

    @classmethod
    def restore(cls, state: ModelState) -> Self:
        saved, tensors = state.description, dict(state.tensors)
        encoder, limits, start = Encoder(**saved["encoder"]), *map(tensors.pop, ("limits", "start"))
        return cls(encoder, limits, **saved["numbers"], start=start, trees=SavedTrees(**tensors))


def _within(x: TreeInputs, limits: NDArray[np.float32]) -> TreeInputs:
    return replace(x, values=x.values.clip(*limits))


def _weights(train: Dataset, y: NDArray[Any]) -> Floats | None:
    """Scaled so that a leaf's curvature is the information in its rows, as the penalties assume."""
    if train.weight is None:
        return None
    residuals = train.task.residuals(y, train.task.constant(y, len(y), train.weight))
    return relative_weights(train.weight, len(y)) / design_effect(train.weight, residuals)


def _least_curvature(classes: int, weights: Floats | None) -> float:
    """For a leaf: more than any four rows have, so that it describes no fewer than five.

    For a hazard, a row's curvature is its expected events, which are seldom over 1.
    """
    weights = np.ones(FEWEST_SUBJECTS) if weights is None else weights
    of_one_row = {0: 1.0, 2: 0.25}.get(classes, 0.5)
    return max(2.0, 1.001 * of_one_row * float(np.sort(weights)[1 - FEWEST_SUBJECTS :].sum()))
