import numpy as np
import pandas as pd
import pytest
import torch
from lightgbm import LGBMClassifier
from scipy.special import expit
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC
from xgboost import XGBClassifier

import auditor
from auditor.api import InputError, Option
from sample_tables import clinic


def test_estimators_and_modules_are_run_as_they_are():
    frame = clinic().assign(sick=lambda f: f.sick.map({0: "well", 1: "ill"}))
    coding = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    pipeline = make_pipeline(coding, LogisticRegression()).fit(frame[["kind", "x"]], frame.sick)
    margin = LinearSVC().fit(frame[["x"]], frame.sick)
    module = torch.nn.Sequential(torch.nn.Dropout(0.5), torch.nn.Linear(1, 1), torch.nn.Sigmoid())
    torch.nn.init.ones_(module[1].weight)
    report = auditor.audit(
        frame,
        target="sick",
        positive="ill",
        covariates="x",
        model={"pipeline": pipeline, "margin": margin, "module": module},
        checks="performance",
    )
    got = {name: rows.prediction.to_numpy() for name, rows in report.predictions.groupby("method")}
    assert got["pipeline"] == pytest.approx(pipeline.predict_proba(frame[["kind", "x"]])[:, 0])
    assert np.corrcoef(got["margin"], frame.x)[0, 1] == pytest.approx(1)
    assert module.training
    expected = module.eval()(torch.tensor(frame[["x"]].to_numpy()).float()).detach().numpy()
    assert got["module"] == pytest.approx(expected[:, 0])


@pytest.mark.parametrize("types", [None, {"ward": str}])
@pytest.mark.parametrize("suffix", [".csv", ".parquet"])
def test_a_pipeline_gets_a_file_as_pandas_gave_it(scored, tmp_path, types, suffix):
    made = clinic().assign(
        flag=lambda f: f.x > 0,
        ward=lambda f: f.kind.map({"p": "01", "q": "02", "r": "10"}),
        padded=lambda f: np.where(f.x > 1, " high", " low"),
        region=lambda f: np.where(f.x < -1, "NA", "EU"),
    )
    made.to_csv(tmp_path / "t.csv", index=False)
    frame = pd.read_csv(tmp_path / "t.csv", dtype=types)
    frame.to_parquet(tmp_path / "t.parquet")
    x = frame[["flag", "ward", "padded", "region"]]
    model = make_pipeline(OneHotEncoder(handle_unknown="ignore"), LogisticRegression())
    own = model.fit(x, frame.sick).predict_proba(x)[:, 1]
    assert scored(tmp_path / f"t{suffix}", model) == pytest.approx(own)


def test_a_model_of_an_array_is_not_given_columns_in_the_wrong_order(gathered, scored):
    frame = clinic().assign(noise=np.arange(300) % 7 / 7)
    x = frame[["noise", "x"]].to_numpy()
    model = LogisticRegression().fit(x, frame.sick)
    with pytest.raises(InputError, match="in other places"):
        scored(frame[["x", "noise", "sick"]], model)
    own = pytest.approx(model.predict_proba(x)[:, 1])
    assert scored(frame, model, covariates=("noise", "x")) == own
    notes = gathered(frame[["noise", "x", "sick"]], model).notes
    assert any('in this order: "noise" and "x"' in note for note in notes)


def test_a_module_may_return_more_than_its_prediction(scored):
    class Network(torch.nn.Module):
        def __init__(self, other):
            super().__init__()
            self.other = other

        def forward(self, x):
            return x.expand(-1, self.other), x.sigmoid()

    frame = clinic()[["x", "sick"]]
    assert scored(frame, Network(other=8)) == pytest.approx(expit(frame.x).to_numpy(), abs=1e-6)
    with pytest.raises(InputError, match="returns only the prediction"):
        scored(frame, Network(other=1))


@pytest.mark.parametrize("kind", [LogisticRegression, XGBClassifier, LGBMClassifier, dict])
def test_what_cannot_predict_is_refused_in_words(scored, kind):
    with pytest.raises(InputError, match="fitted"):
        scored(clinic(), kind())


@pytest.mark.parametrize("levels", [("A", "B", "a"), (3, 5, 20)])
@pytest.mark.parametrize("flag", [bool, int])
def test_unnamed_one_hot_columns_must_be_in_their_usual_order(scored, levels, flag):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=200), "ward": rng.choice(levels, 200)})
    x = pd.get_dummies(frame, columns=["ward"], dtype=flag)
    # The wards do not matter, so no test of fit could show that two were swapped.
    sick = (frame.x + rng.normal(size=200) > 0).astype(int)
    model = LogisticRegression().fit(x.to_numpy(float), sick)
    expected = model.predict_proba(x.to_numpy(float))[:, 1]
    np.testing.assert_allclose(scored(x.assign(sick=sick), model), expected)

    swapped = x.iloc[:, [0, 2, 1, 3]].assign(sick=sick)
    with pytest.raises(InputError, match="one-hot") as error:
        scored(swapped, model)
    assert error.value.option == Option("covariate", tuple(swapped)[:4], ordered=True)
    np.testing.assert_allclose(scored(swapped, model, covariates=tuple(x)), expected)


def test_a_model_is_given_dates_as_the_table_settings_say(scored, tmp_path):
    days = pd.date_range("2020-01-01", periods=360).to_series()
    days = days[days.dt.day <= 12]
    number = (days - pd.Timestamp(0)).dt.days.to_numpy(float)
    frame = pd.DataFrame({"seen": days.dt.strftime("%m/%d/%Y"), "sick": number})
    frame.to_csv(tmp_path / "visits.csv", index=False)
    settings = {"table": {"dates": "month-first"}}
    found = scored(tmp_path / "visits.csv", torch.nn.Identity(), settings)
    np.testing.assert_array_equal(found, number)
