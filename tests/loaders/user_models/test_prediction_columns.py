import os
import subprocess
import sys

import numpy as np
import pytest
from scipy.special import expit, softmax
from sklearn import metrics

from auditor.api import InputError
from sample_tables import clinic, measure


def scores_of(report, method):
    overall = report.measures.query("method == @method and environment.isna() and split == 'id'")
    return dict(zip(overall.name, overall.value, strict=True))


def test_probabilities_scores_and_labels_side_by_side(audited):
    frame = clinic().assign(sick=lambda f: f.sick.map({0: "no", 1: "yes"}))
    frame = frame.assign(chance=expit(frame.x), score=10 * frame.x)
    frame["label"] = np.where(frame.x > 0, "Yes", "No")
    report = audited(frame, predictions=("chance", "score", "label"), environment="site")
    auc = metrics.roc_auc_score(frame.sick, frame.x)
    accuracy = ((frame.x > 0) == (frame.sick == "yes")).mean()
    assert scores_of(report, "score").keys() == {"auc", "auc_within"}
    assert scores_of(report, "score")["auc"] == pytest.approx(auc)
    of_labels = {"accuracy", "balanced_accuracy", "sensitivity", "specificity"}
    assert scores_of(report, "label").keys() == of_labels
    assert scores_of(report, "label")["accuracy"] == pytest.approx(accuracy)
    assert scores_of(report, "chance")["accuracy"] == pytest.approx(accuracy)
    assert report.provenance.methods == ("chance", "score", "label")
    assert report.provenance.roles.covariates == ("x", "kind")


def test_a_column_for_each_class(audited):
    frame = clinic()
    chances = softmax(np.random.default_rng(0).normal(size=(300, 3)), axis=1)
    frame[["m_p", "m_q", "m_r"]] = chances
    report = audited(frame[frame.columns[::-1]], target="kind", predictions=("m",))
    assert scores_of(report, "m")["log_loss"] == pytest.approx(
        metrics.log_loss(frame.kind, chances)
    )


def test_a_blank_is_counted_and_equal_values_give_no_concern(audited):
    frame = clinic().assign(p=0.3)
    frame.loc[4, "p"] = np.nan
    report = audited(frame, predictions=("p",), environment="site", holdout=("B",))
    aucs = [measure(report.sections[0], "auc", method="p", split=kind) for kind in ("id", "ood")]
    assert [auc.value for auc in aucs] == pytest.approx([0.5, 0.5]) and aucs[0].n + aucs[1].n == 299
    assert {finding.outcome for finding in report.findings} == {"inconclusive"}


@pytest.mark.parametrize("holdout", [(), ("B",)])
def test_a_site_where_it_fails_is_named_and_the_training_statement_repeated(audited, holdout):
    frame = clinic(600)
    frame["p"] = expit(np.where(frame.site == "B", -2, 2) * frame.x)
    roles = {"environment": "site", "holdout": holdout, "trained_on": "none"}
    section = audited(frame[["sick", "site", "p"]], predictions=("p",), **roles).sections[0]
    assert section.findings[0].outcome == "concern" and '"B"' in section.findings[0].message
    assert "not to have been trained" in section.summary


@pytest.mark.parametrize(
    ("column", "message"),
    [("kind", "should hold numbers"), ("blank", "blank in all"), ("q", "no column")],
)
def test_unusable_columns(audited, column, message):
    with pytest.raises(InputError, match=message):
        audited(clinic().assign(blank=np.nan), predictions=(column,))


def test_a_default_audit_of_predictions_never_imports_torch(tmp_path):
    (tmp_path / "torch.py").write_text("open('imported', 'w'); raise ImportError")
    frame = clinic().assign(
        p=lambda f: expit(f.x), age=np.arange(300.0) % 47, e_1=1.0, e_2=lambda f: f.x
    )
    frame.to_csv(tmp_path / "t.csv", index=False)
    options = (
        "run t.csv --target sick --environment site --holdout B --prediction p --confounder age"
    )
    command = [
        sys.executable,
        "-m",
        "auditor",
        *options.split(),
        "--embedding",
        "e_*",
        "--out",
        "r.pdf",
    ]
    subprocess.run(
        command, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(tmp_path)}, check=True
    )
    assert not (tmp_path / "imported").exists()
