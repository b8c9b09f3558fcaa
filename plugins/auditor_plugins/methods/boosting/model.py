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
from auditor_plugins.methods.boosting.levels import LevelColumns
from auditor_plugins.methods.boosting.saved_trees import SavedTrees, inner_range
from auditor_plugins.shared.trees import TreeInputs, fit_trees

_REGULARISATION = {
    "subsample": 0.8,
    "colsample_bynode": 0.7,
    "lambda": 5,
    # One level against the rest. A free split of hundreds of levels would memorise them.
    "max_cat_to_onehot": 1000,
}
_MOST_CLASSES_RANKED = 4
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
    levels: LevelColumns | None
    """None in a model of format 1, whose trees read the categories as they are."""
    trees: SavedTrees
    grown: GrownTrees | None = None
    train: Dataset | None = None
    learned_from: NDArray[np.float32] | None = None
    """(rows of `train`, columns of `levels`), with the ranks that the other folds gave each row."""
    attributions: Floats | None = None
    """(nodes, columns), for `features`. These four are None once it has been restored."""

    @classmethod
    def fit(
        cls,
        train: Dataset,
        parameters: dict[str, Any],
        rounds: int,
        retrain: bool,
        features: bool,
        cause: int | None = None,
    ) -> Self:
        """With a `cause`, a status of the follow-up, it predicts the log hazard ratio of that.

        Without `features` it gives only predictions, which takes less time.
        """
        classes, encoder = len(train.classes), Encoder.fit(train.x, most_levels=250, least_rows=5)
        x = TreeInputs.encode(train.x, encoder)
        # No leaf could hold only the rows beyond, and a split there would give an extreme away.
        limits = inner_range(x)
        times, y = train.follow_up and train.follow_up.to_horizon(), train.y
        if times and cause:
            classes, y = 0, (times.status == cause).astype(int)
        weights = _weights(train, y)
        least = {"min_child_weight": _least_curvature(classes, weights)}
        parameters = parameters | _REGULARISATION | least
        centre, scale = 0.0, 1.0
        start: Floats = np.zeros((1, 1))
        folds = assign_folds(train.unit, 5, parameters["seed"], train.task.strata(y))
        x = binned(_within(x, limits))
        levels, ranked = LevelColumns.fit(x, _targets(y, classes), weights, folds, train.subjects)
        columns, origins = FilledColumns.of(ranked), levels.origins(x)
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
        model = cls(encoder, limits, classes, centre, scale, start, levels, grown.trees)
        learned_from = ranked.values[:, x.types.count("q") :].copy()
        model = replace(model, grown=grown, train=train, learned_from=learned_from)
        most = max(1, _MOST_ATTRIBUTIONS // start.shape[1])
        return replace(model, attributions=grown.attributions(most, origins)) if features else model

    def inputs(self, rows: Rows) -> TreeInputs:
        x = _within(TreeInputs.encode(rows.x, self.encoder), self.limits)
        return self.levels.apply(x) if self.levels else x

    def margin(self, x: TreeInputs) -> Floats:
        return self._margin_and_sums(x)[0]

    def takes_batches(self) -> bool:
        return True

    def predict(self, rows: Rows) -> Arrays:
        """`features` are the margin, and what the columns with the most gain add to it."""
        more = [] if self.attributions is None else [self.attributions]
        margin, *sums = self._margin_and_sums(self.inputs(rows), *more)
        prediction = prediction_from_margin(self.centre + self.scale * margin, self.classes)
        if not sums:
            return {"prediction": prediction}
        return {"prediction": prediction, "features": np.hstack([margin, *sums[0]], dtype="f4")}

    def _margin_and_sums(self, x: TreeInputs, *more: Floats) -> list[Floats]:
        added, *sums = self.trees.sums(
            x, self.start.shape[1], self.trees.value.astype(float), *more
        )
        return [self.start + np.ascontiguousarray(added.T), *sums]

    def state(self) -> ModelState:
        trees, limits, removed = self.trees, self.limits, 0
        if self.grown is not None and self.train is not None and self.learned_from is not None:
            x, subjects = self.inputs(self.train), self.train.subjects
            # A leaf discloses the rows that it learned from, and the saved ranks send others there.
            x.values[:, len(x.types) - self.learned_from.shape[1] :] = self.learned_from
            trees, removed = trees.without_small_groups(x, subjects, self.grown.means)
            limits = inner_range(TreeInputs.encode(self.train.x, self.encoder), subjects)
        numbers = {"classes": self.classes, "centre": self.centre, "scale": self.scale}
        description = {"encoder": self.encoder.model_dump(mode="json"), "numbers": numbers}
        tensors = vars(trees) | {"limits": limits, "start": self.start}
        tensors |= vars(self.levels) if self.levels else {}
        note = (
            f"The saved trees lack the splits that single out fewer than {FEWEST_SUBJECTS} "
            f"subjects ({removed:,}), so their predictions differ a little from the audit's."
        )
        return ModelState(description, tensors, (note,) if removed else ())

    @classmethod
    def restore(cls, state: ModelState) -> Self:
        saved, tensors = state.description, dict(state.tensors)
        encoder, limits, start = Encoder(**saved["encoder"]), *map(tensors.pop, ("limits", "start"))
        levels = None
        if "by_code" in tensors:
            levels = LevelColumns(*map(tensors.pop, ("source", "by_code", "is_category")))
        trees = SavedTrees(**tensors)
        return cls(encoder, limits, **saved["numbers"], start=start, levels=levels, trees=trees)


def _within(x: TreeInputs, limits: NDArray[np.float32]) -> TreeInputs:
    return replace(x, values=x.values.clip(*limits))


def _targets(y: NDArray[Any], classes: int) -> Floats:
    """(k, rows), to rank levels by: the outcome, or indicators of the commonest classes."""
    if classes <= 2:
        return y[None].astype(float)
    return np.asarray(
        y == np.argsort(-np.bincount(y), kind="stable")[:_MOST_CLASSES_RANKED, None], float
    )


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
