"""A fitted XGBoost model."""

from typing import Any

import numpy as np
import xgboost
from numpy.typing import NDArray

from auditor.api import Arrays, Dataset, Encoder, Floats, Model, Rows, assign_folds
from auditor.api.stats import log_shares, margin_from_logs, prediction_from_margin
from auditor_plugins.shared.trees import TreeInputs, Trees, fit_trees

_REGULARISATION = {
    "subsample": 0.8,
    "colsample_bynode": 0.7,
    "min_child_weight": 2,
    "lambda": 5,
    # One level against the rest. A free split of hundreds of levels would memorise them.
    "max_cat_to_onehot": 1000,
}
# Below this many rows, it pays to train again with the validation rows included.
_RETRAIN_BELOW = 20_000
_MOST_ATTRIBUTIONS = 16
_CELLS_AT_ONCE = 2**23


class BoostedModel(Model):
    def __init__(self, train: Dataset, parameters: dict[str, Any], rounds: int) -> None:
        self._classes = len(train.classes)
        self._encoder = Encoder.fit(train.x, most_levels=250, least_rows=5)
        self._centre, self._scale = 0.0, 1.0
        if train.classes:
            shares = log_shares(train.y, self._classes, train.weight)
            self._start, y = margin_from_logs(shares[None]), train.y
        else:
            self._centre = float(np.average(train.y, weights=train.weight))
            self._scale = train.y.std() or 1.0
            self._start, y = np.zeros((1, 1)), (train.y - self._centre) / self._scale

        x = TreeInputs.encode(train.x, self._encoder)
        problem = x, y, self._classes, self._offset(train), parameters | _REGULARISATION
        folds = assign_folds(train.unit, 5, parameters["seed"], train.task.strata(train.y))
        self._trees = fit_trees(*problem, rounds, folds == 0, weights=train.weight)
        if len(train) < _RETRAIN_BELOW:
            self._trees = fit_trees(*problem, self._trees.rounds, weights=train.weight)

    def predict(self, rows: Rows) -> Arrays:
        x = TreeInputs.encode(rows.x, self._encoder)
        margin = self._trees.added_to(self._offset(rows), x)
        return {
            "prediction": prediction_from_margin(
                self._centre + self._scale * margin, self._classes
            ),
            "features": _features(margin, self._trees, x),
        }

    def _offset(self, rows: Rows) -> Floats:
        return np.repeat(self._start, len(rows), axis=0)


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
        values = x.values[start : start + step]
        matrix = xgboost.DMatrix(values, feature_types=x.types, enable_categorical=True, nthread=1)
        each = trees.booster.predict(matrix, pred_contribs=True, approx_contribs=True)
        shares[start : start + step] = each[..., columns].reshape(len(values), -1)
    return np.hstack([margin, shares], dtype=np.float32)
