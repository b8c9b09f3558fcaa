import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.special import expit

import auditor
from auditor.api import Fit, FitRequest, InputError, Predictions, Split, paired_gain
from auditor.engine.audit.run import run_audit
from auditor.engine.audit.score_groups import grouped_scores
from auditor.engine.reports.report_file import load_report
from auditor.engine.study import Study, revise
from auditor.testing import make_dataset
from auditor.tools.comparison import compare_reports
from auditor.tools.comparison.differences import score_differences
from auditor.tools.comparison.models import Pair, matched_models
from sample_tables import clinic, overconfident

FORMATS = Path(__file__).parents[1] / "formats"
MENDED = "risk + recalibrate"


def supplied(data, values, rows=None):
    rows = np.arange(len(data)) if rows is None else rows
    fit = Fit(Split("id", (), rows[:0], rows), {"prediction": values[rows]}, {})
    return Predictions(FitRequest("m"), (fit,), supplied=True)


def simulated(base, seed, per_subject=1):
    """Rows of which `x` is the true logit. A subject's rows are copies."""
    rng = np.random.default_rng(seed)
    unit = np.arange(len(base)) // per_subject
    x = rng.normal(size=len(base))[unit]
    return replace(base, y=(rng.random(len(base))[unit] < expit(x)).astype(int), unit=unit), x


@pytest.fixture(scope="module")
def base():
    return make_dataset(clinic(1500), target="sick")


@pytest.mark.parametrize("per_subject", [1, 3])
def test_groups_give_the_error_that_rows_give(base, per_subject):
    ratios = []
    for seed in range(12):
        data, x = simulated(base, seed, per_subject)
        models = supplied(data, expit(x)), supplied(data, expit(1.5 * x))
        [one], [other] = (grouped_scores(each, data) for each in models)
        change = one.estimate("log_loss", one.groups) - other.estimate("log_loss", one.groups)
        exact = paired_gain(*models[::-1], data, "id", "log_loss")
        assert one.digest == other.digest and change.value == pytest.approx(exact.value)
        ratios.append((change.standard_error / exact.standard_error) ** 2)
    assert abs(np.mean(ratios) - 1) < 4 * np.std(ratios, ddof=1) / np.sqrt(len(ratios))


def test_no_group_has_under_five_subjects(base):
    data, x = simulated(base, 0, per_subject=50)
    assert grouped_scores(supplied(data, expit(x)), data) == []


@pytest.fixture(scope="module")
def audit(tmp_path_factory, registry, workers):
    folder = tmp_path_factory.mktemp("compared")
    frame = overconfident().assign(other=lambda each: expit(2 * each["x"]))
    frame.to_csv(folder / "risks.csv", index=False)
    frame.sample(frac=1, random_state=0).to_csv(folder / "shuffled.csv", index=False)

    def run(name="risks.csv", **choices):
        usual = {
            "target": "sick",
            "environment": "site",
            "predictions": ["risk"],
            "ignore": ["other"],
        }
        usual |= {"files": [folder / name], "trained_on": "none"}
        usual |= {"checks": ["performance", "calibration"]}
        return run_audit(revise(Study(), usual | choices), registry, workers).report

    return run


def test_a_remedy_is_set_against_the_model_that_it_mends(audit, registry):
    old, new = audit(), audit(remedy="recalibrate")
    assert matched_models(old, new) == [Pair("risk", MENDED)]
    loss = next(d for d in score_differences(old, new, "risk", MENDED) if d.score == "log_loss")
    assert (loss.pairing, loss.verdict) == ("paired", "Better")
    summary = compare_reports(old, new, registry, ("a", "b")).summary
    assert 'remedy from none to "recalibrate". The files are the same.' in summary
    assert "“Does the model work here?” from Concern to" in summary


def test_an_audit_does_not_differ_from_itself(audit, registry):
    report = audit()
    assert {d.verdict for d in score_differences(report, report, "risk", "risk")} == {"The same"}
    summary = compare_reports(report, report, registry, ("a", "b")).summary
    assert summary.startswith("The study is the same. The files are the same.\nNo answer changed")


def test_pairing_is_claimed_only_where_it_is_known(audit):
    old, renamed = audit(), audit(predictions=["other"], ignore=["risk"])
    assert matched_models(old, renamed) == [Pair("risk", "other")]
    for new, pairing in (
        (audit(where=["x > -1"]), "paired in part"),
        (audit("shuffled.csv"), "unpaired"),
        (old.model_copy(update={"scores": ()}), "unpaired"),
    ):
        assert {d.pairing for d in score_differences(old, new, "risk", "risk")} == {pairing}


def test_scores_of_another_positive_class_are_not_compared(audit, registry):
    old = audit()
    provenance = old.provenance.model_copy(update={"classes": {"1": 1, "0": 1}})
    new = old.model_copy(update={"provenance": provenance})
    assert compare_reports(old, new, registry, ("a", "b")).measures.empty


def test_python_compares_formats_and_writes_them(tmp_path):
    first, second = (FORMATS / each / "report.json" for each in "12")
    same = auditor.compare(first, first)
    assert "their concerns are compared" in same.summary and "unpaired" in same.summary
    assert set(same.measures["value"]) == {0}
    comparison = auditor.compare(load_report(first), second)
    comparison.save(tmp_path / "both.json")
    assert json.loads((tmp_path / "both.json").read_text())["summary"] == comparison.summary
    with pytest.raises(InputError, match=r"End it with \.\w+ or"):
        comparison.save(tmp_path / "both.csv")
    with pytest.raises(InputError, match="is an input"):
        same.save(first)
    with pytest.raises(InputError, match='no model "nothing"'):
        auditor.compare(first, second, new_model="nothing")
