import numpy as np
import pytest

from auditor.api import Fit, FitRequest, Predictions, Split
from auditor.api.predicted_rows import PredictedRows
from auditor.testing import make_dataset
from sample_tables import clinic

SPLITS = [("id", (0,), [4, 1]), ("ood", (0,), [2]), ("id", (0,), [7]), ("id", (1,), [0])]


def predicted(kind=None, supplied=False, **roles):
    """Each row's judged prediction is its position, in tenths."""
    data = make_dataset(clinic(), target="sick", environment="site", **roles)
    fits = []
    for split, left_out, rows in SPLITS:
        test = np.array(rows)
        outputs = {"prediction": 0 * test, "marginalised": test / 10}
        fits.append(Fit(Split(split, left_out, test[:0], test), outputs, {}))
    return PredictedRows.of(data, Predictions(FitRequest("a"), tuple(fits), supplied), kind)


def test_rows_keep_their_judged_predictions_and_know_their_models():
    found = predicted()
    assert found.rows.row.tolist() == [4, 1, 7, 0]
    assert found.prediction == pytest.approx(found.rows.row / 10)
    assert (found.fold.tolist(), found.model.tolist()) == ([0, 0, 1, 2], [0, 0, 0, 2])
    last = found.take(found.fold > 0)
    assert (last.prediction.tolist(), last.units) == ([0.7, 0.0], 2)


def test_new_environments_count_only_when_asked_for_or_held_out():
    assert predicted("ood").rows.row.tolist() == [2]
    assert predicted(holdout=("A",)).rows.row.tolist() == [4, 1, 2, 7, 0]


def test_a_supplied_model_is_one_model():
    found = predicted(supplied=True)
    assert not found.fold.any() and not found.model.any()
