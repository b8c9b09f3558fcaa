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
from auditor_plugins.methods.boosting.hazards import fit_hazard_trees
from auditor_plugins.methods.boosting.saved_trees import SavedTrees, inner_range
from auditor_plugins.shared.trees import TreeInputs, Trees, fit_trees

_REGULARISATION = {
    "subsample": 0.8,
    "colsample_bynode": 0.7,
    "lambda": 5,
    # One level against the rest. A free split of hundreds of levels would memorise them.
    "max_cat_to_onehot": 1000,
}
# Below this many rows, it pays to train again with the validation rows included.
_RETRAIN_BELOW = 20_000
_MOST_ATTRIBUTIONS = 16
_CELLS_AT_ONCE = 2**23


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
    trees: Trees | SavedTrees
    train: Dataset | None = None
    """None once it has been restored."""

    @classmethod
    def fit(
        cls, train: Dataset, parameters: dict[str, Any], rounds: int, cause: int | None = None
    ) -> Self:
        """With a `cause`, a status of the follow-up, it predicts the log hazard ratio of that."""
        classes, encoder = len(train.classes), Encoder.fit(train.x, most_levels=250, least_rows=5)
        x = TreeInputs.encode(train.x, encoder)
        # No leaf could hold only the rows beyond, and a split there would give an extreme away.
        limits = inner_range(x)
        x = _within(x, limits)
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
            grow = partial(fit_hazard_trees, x, times.time, y == 1, parameters)
        else:
            if classes:
                start = margin_from_logs(log_shares(y, classes, weights)[None])
            else:
                centre, scale = float(np.average(y, weights=weights)), float(y.std()) or 1.0
                y = (y - centre) / scale
            grow = partial(fit_trees, x, y, classes, np.repeat(start, len(y), axis=0), parameters)
        trees = grow(rounds, folds == 0, weights=weights)
        if len(train) < _RETRAIN_BELOW:
            trees = grow(trees.rounds, weights=weights)
        return cls(encoder, limits, classes, centre, scale, start, trees, train)

    def inputs(self, rows: Rows) -> TreeInputs:
        return _within(TreeInputs.encode(rows.x, self.encoder), self.limits)

    def margin(self, x: TreeInputs) -> Floats:
        return self.trees.added_to(np.repeat(self.start, len(x.values), axis=0), x)

    def predict(self, rows: Rows) -> Arrays:
        x = self.inputs(rows)
        margin = self.margin(x)
        prediction = prediction_from_margin(self.centre + self.scale * margin, self.classes)
        if isinstance(self.trees, SavedTrees):
            return {"prediction": prediction}
        return {"prediction": prediction, "features": _features(margin, self.trees, x)}

    def state(self) -> ModelState:
        trees, limits, removed = self.trees, self.limits, 0
        if isinstance(trees, Trees):
            assert self.train is not None
            x = self.inputs(self.train)
            trees, removed = SavedTrees.of(trees, x, self.train.subjects)
            limits = inner_range(x, self.train.subjects)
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


def _features(margin: Floats, trees: Trees, x: TreeInputs) -> NDArray[np.float32]:
    """(rows, features): the margin, and what the columns with the most gain add to it.

    Attributions are XGBoost's approximate SHAP values. Exact ones take longer than the training.
    """
    if trees.booster is None:
        return margin.astype(np.float32)
    gains = trees.booster.get_score(importance_type="total_gain")
    main = sorted(gains, key=gains.__getitem__, reverse=True)
    width = margin.shape[1]
    columns = [int(name.removeprefix("f")) for name in main[: max(1, _MOST_ATTRIBUTIONS // width)]]
    shares = np.empty((len(margin), width * len(columns)), dtype=np.float32)
    step = max(1, _CELLS_AT_ONCE // (width * len(x.types)))
    for start in range(0, len(margin), step):
        matrix = replace(x, values=x.values[start : start + step]).matrix(None, 1)
        each = trees.booster.predict(matrix, pred_contribs=True, approx_contribs=True)
        shares[start : start + step] = each[..., columns].reshape(len(each), -1)
    return np.hstack([margin, shares], dtype=np.float32)
