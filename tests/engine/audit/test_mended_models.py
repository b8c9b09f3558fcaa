import numpy as np
import pytest

from auditor.api import Answer, Finding, FitRequest, Section
from auditor.api.decision import decisions
from auditor.engine.audit.mended_models import of_mended_model
from auditor.engine.audit.run import run_audit
from auditor.engine.study import Study, revise
from sample_tables import overconfident


@pytest.fixture
def audit(tmp_path, registry, workers):
    def run(frame, **choices):
        frame.to_csv(tmp_path / "risks.csv", index=False)
        usual = {"files": [tmp_path / "risks.csv"], "target": "sick", "environment": "site"}
        usual |= {"predictions": ["risk"], "trained_on": "none", "checks": ["calibration"]}
        return run_audit(revise(Study(), usual | choices), registry, workers)

    return run


def test_no_rows_outcome_bears_on_its_own_mended_prediction(audit):
    frame = overconfident()
    changed = frame.assign(sick=frame["sick"].mask(frame.index == 0, 1 - frame["sick"]))
    audits = [audit(each, remedy="recalibrate") for each in (frame, changed)]
    one, other = (a.predictions[FitRequest("risk + recalibrate")].scored("id") for a in audits)
    assert one[0] == other[0] and not np.array_equal(one, other)
    raised = {f.method for f in audits[0].report.findings if f.outcome == "concern"}
    assert raised == {"risk"}


def test_the_outcomes_that_a_site_supplies_are_not_scored(audit):
    choices = {"predictions": [], "ignore": ["risk"], "methods": ["linear"]}
    found = audit(overconfident(), remedy="recalibrate-locally", **choices)
    mended = found.predictions[FitRequest("linear + recalibrate-locally")]
    assert len(mended.rows("id")) == len(mended.rows("ood")) == 900 - 3 * 50
    assert {each.method for each in found.report.answers} == {"linear", mended.request.method}


def test_a_remedy_that_does_not_apply_leaves_a_note(audit):
    report = audit(overconfident(), remedy="refit").report
    assert not report.provenance.mended
    assert any('not audited after the remedy "refit"' in note for note in report.provenance.notes)


@pytest.mark.parametrize(("outcome", "expected"), [("concern", "inconclusive"), ("clear", "clear")])
def test_a_check_that_never_saw_the_mended_model_does_not_clear_it(outcome, expected):
    finding = Finding(code="c", outcome=outcome, method="m", question="transfer", message="")
    answer = Answer(question="transfer", method="m + r", outcome="clear", message="")
    sections = [Section(check="other", title="Other", findings=(finding,))]
    assert of_mended_model(answer, "m", "r", sections, set()).outcome == expected


def test_one_correction_leaves_the_gap_between_sites_as_it_was(audit):
    frame = overconfident()
    frame["sick"] = frame["sick"].mask((frame["site"] == "A") & (frame.index % 5 == 0), 1)
    measures = audit(frame, remedy="recalibrate").report.measures
    gaps = measures.query("name == 'gap_odds_ratio' and environment == 'A'").value
    assert gaps.min() > 1.4 and gaps.max() / gaps.min() < 1.1


def test_the_step_asks_for_no_second_audit_with_the_remedy_in_use(audit):
    checks = ["calibration", "remedies"]
    report = audit(overconfident(), remedy="recalibrate", checks=checks).report
    [step] = [each for each in decisions(report)[0].steps if each.was_measured]
    assert step.limit.startswith("With it, no failure was shown")
