import numpy as np
import pytest
import torch
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import LinearSVC

import auditor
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
