"""Predictions for the rows of environments that have no outcomes."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from xgboost import XGBClassifier

from auditor.api import FitRequest, Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.data.splits import make_splits
from auditor.engine.models.fitting import fit_split
from auditor.engine.models.live_models import run_live_models
from auditor.engine.models.user_models import gather
from auditor.engine.reports.predictions_file import predictions_frame
from auditor.engine.study import Study
from auditor.testing import make_context, make_dataset, run_check
from auditor_plugins.checks.data_quality import Data
from auditor_plugins.checks.shift import Shift

ROLES = {"target": "y", "environment": "site"}


def table(rows=600):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"site": rng.choice(list("ABC"), rows), "x": rng.normal(size=rows)})
    frame["ward"] = rng.choice(["east", "west"], rows)
    frame["y"] = (rng.random(rows) < expit(2 * frame.x)).astype(float)
    frame.loc[frame.site == "B", "y"] = np.nan
    return frame


def supplied(frame, live=None, models=(), **roles):
    context = make_context(roles=Roles(**ROLES, **roles), models=models)
    outputs = run_live_models(live or {}, from_frame(frame), context)
    return gather(from_frame(frame), make_dataset(frame, **ROLES, **roles), outputs, context)


def test_a_column_is_read_alike_where_there_are_no_outcomes():
    frame = table().eval("risk = 2 * x")
    new = frame.index[frame.site == "B"]
    frame.loc[new[0], "risk"] = np.nan
    [found] = supplied(frame, predictions=["risk"], scale=["risk=logit"]).predictions
    np.testing.assert_allclose(found.unlabelled, expit(frame.risk[new]))


def test_another_scale_there_leaves_the_other_rows_as_they_were():
    frame = table()
    frame["risk"] = expit(frame.x) * np.where(frame.site == "B", 100, 1)
    models = supplied(frame, predictions=["risk"])
    assert models.predictions[0].scale == "mean" and models.predictions[0].unlabelled is None
    assert "on another scale" in models.notes[-1]


def test_files_and_live_models_predict_them(tmp_path):
    frame = table()
    known, new = frame.dropna(), frame[frame.site == "B"]
    trees = XGBClassifier(n_estimators=3).fit(known[["x"]], known.y)
    trees.get_booster().save_model(tmp_path / "trees.json")
    linear = LogisticRegression().fit(known[["x"]], known.y)
    found = supplied(frame, {"linear": linear}, (tmp_path / "trees.json",)).predictions
    for model, predictions in zip((trees, linear), found, strict=True):
        expected = model.predict_proba(new[["x"]])[:, 1]
        np.testing.assert_allclose(predictions.unlabelled, expected, atol=1e-6)


def test_a_model_that_fails_on_them_is_still_audited():
    frame = table()
    frame.loc[frame.site == "B", "ward"] = "north"
    coding = make_column_transformer((OneHotEncoder(), ["ward"]), remainder="passthrough")
    known = frame.dropna()
    model = make_pipeline(coding, LogisticRegression()).fit(known[["x", "ward"]], known.y)
    models = supplied(frame, {"own": model})
    assert models.predictions[0].unlabelled is None
    assert any("no usable predictions" in note for note in models.notes)


def test_a_trained_method_predicts_them_in_the_file(registry, workers):
    frame = table()
    study = Study(roles=Roles(**ROLES), methods=("linear",), checks=("performance",))
    written = predictions_frame(run_audit(study, registry, workers, table=from_frame(frame)))
    new = written[written.split == "unlabelled"]
    assert list(new.row) == list(frame.index[frame.site == "B"])
    assert np.corrcoef(new.prediction, expit(2 * frame.x[new.row]))[0, 1] > 0.95


@pytest.mark.parametrize("asked", [False, True])
def test_a_variant_predicts_them_only_if_asked(asked):
    data = make_dataset(table(), **ROLES)
    request = FitRequest("linear", covariates=("x",), unlabelled=asked)
    fit = fit_split(data, request, make_splits(data, 0).splits[0], make_context(), first=True)
    assert (fit.unlabelled is not None) == asked


def test_a_handful_of_outcomes_among_blanks_counts_as_none():
    frame = table()
    frame.loc[frame.index[frame.site == "B"][:7], "y"] = 1.0
    data = make_dataset(frame, **ROLES)
    assert data.environments == ("A", "C") and len(data.unlabelled) == (frame.site == "B").sum()
    # Unless every environment has only a handful.
    frame["y"] = (frame.x > 0).astype(float).where(frame.groupby("site").cumcount() < 15)
    assert make_dataset(frame, **ROLES).unlabelled is None


def test_many_such_environments_are_each_compared_with_the_labelled_rows():
    rng = np.random.default_rng(0)
    site = np.repeat(np.arange(11), 100)
    frame = pd.DataFrame({"site": site, "x": rng.normal(size=len(site))})
    frame["y"] = pd.Series(rng.normal(size=len(site))).where(site == 0)

    def concerns(check, code, moved):
        data = make_dataset(frame.assign(x=frame.x + 6 * moved), **ROLES)
        found = run_check(check, data).findings
        return {
            each.environment for each in found if (each.code, each.outcome) == (code, "concern")
        }

    # All have moved alike, so each overlaps the other unlabelled ones well.
    assert len(concerns(Data(), "poor-overlap", site > 0) - {"0"}) == 8
    assert concerns(Shift(), "covariate-shift", site == 10) >= {"10"}
