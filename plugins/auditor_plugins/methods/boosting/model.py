"""A fitted XGBoost model."""

from typing import Any

import numpy as np

from auditor.api import Arrays, Dataset, Encoder, Floats, Model, Rows, assign_folds
from auditor.api.stats import to_margin, to_prediction
from auditor_plugins.methods.boosting.attributions import margin_with_attributions
from auditor_plugins.shared.trees import TreeInputs, fit_trees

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


class BoostedModel(Model):
    def __init__(self, train: Dataset, parameters: dict[str, Any], rounds: int) -> None:
        self._classes = len(train.classes)
        self._encoder = Encoder.fit(train.x, most_levels=250, least_rows=5)
        self._centre, self._scale = 0.0, 1.0
        if train.classes:
            counts = np.bincount(train.y, minlength=self._classes) + 0.5
            self._start, y = to_margin(np.log(counts / counts.sum())[None]), train.y
        else:
            self._centre, self._scale = train.y.mean(), train.y.std() or 1.0
            self._start, y = np.zeros((1, 1)), (train.y - self._centre) / self._scale

        x = TreeInputs.encode(train.x, self._encoder)
        problem = x, y, self._classes, self._offset(train), parameters | _REGULARISATION
        strata = train.y if train.classes else None
        validation = assign_folds(train.unit, 5, parameters["seed"], strata) == 0
        self._trees = fit_trees(*problem, rounds, validation)
        if len(train) < _RETRAIN_BELOW:
            self._trees = fit_trees(*problem, self._trees.rounds)

    def predict(self, rows: Rows) -> Arrays:
        x = TreeInputs.encode(rows.x, self._encoder)
        margin = self._trees.added_to(self._offset(rows), x)
        return {
            "prediction": to_prediction(self._centre + self._scale * margin, self._classes),
            "features": margin_with_attributions(margin, self._trees, x),
        }

    def _offset(self, rows: Rows) -> Floats:
        return np.repeat(self._start, len(rows), axis=0)
