"""A boosted model's features: its margin, and what its main columns add to that margin."""

import numpy as np
import xgboost
from numpy.typing import NDArray

from auditor.api import Floats
from auditor_plugins.shared.trees import TreeInputs, Trees

_MOST_ATTRIBUTIONS = 16
_CELLS_AT_ONCE = 2**23


def margin_with_attributions(margin: Floats, trees: Trees, x: TreeInputs) -> NDArray[np.float32]:
    """(rows, features). The main columns are those with the most gain in training.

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
