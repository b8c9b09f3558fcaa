import contextlib

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import auditor
from auditor.api import InputError
from sample_tables import clinic, overconfident


@pytest.mark.parametrize(
    ("keywords", "hint"),
    [
        ({"confounder": "x"}, 'no keyword "confounder". Did you mean "confounders"?'),
        ({"orthogonalize": "x"}, 'Did you mean "orthogonalise"?'),
        ({"out": "a.pdf"}, "Call save(path)"),
        ({"verbose": True}, "help(auditor.audit)"),
        ({"settings": {"xgboost.depth": 3}}, '{"xgboost": {"depth": 3}}'),
        ({"data": np.zeros((30, 3))}, "Cannot audit this ndarray"),
        ({"data": [clinic(), clinic()]}, "Pass one pandas DataFrame"),
    ],
)
def test_a_slip_gets_a_hint(keywords, hint):
    with pytest.raises(InputError) as refusal:
        auditor.audit(**{"data": clinic(), "target": "sick"} | keywords)
    assert hint in str(refusal.value)


def test_a_report_saves_a_remedy_that_predicts_a_frame(monkeypatch, workers, tmp_path):
    monkeypatch.setattr(
        "auditor.python_api.open_workers", lambda *_, **__: contextlib.nullcontext(workers)
    )
    frame, path = overconfident(), tmp_path / "m.safetensors"
    live = LogisticRegression(C=0.002).fit(frame[["x"]], frame["sick"])
    roles = {"target": "sick", "environment": "site", "trained_on": "none"}
    report = auditor.audit(frame, **roles, model=live, checks="remedies")
    assert any('the column "model"' in note for note in report.save_model(path))
    new = frame[::-2].assign(model=lambda rows: live.predict_proba(rows[["x"]])[:, 1])
    mended = auditor.predict(path, new)
    assert mended.index.equals(new.index) and "where p is" in mended.attrs["notes"][-1]
    assert mended["prediction"].std() > 1.5 * new["model"].std()

    report.save_model(path, remedy="recalibrate-locally")
    with pytest.warns(UserWarning, match="outcome"):
        auditor.predict(path, new.drop(columns="sick").assign(site="elsewhere"))
