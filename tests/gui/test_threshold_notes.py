"""What the slider's page says beside its verdicts."""

from auditor.gui.state.thresholds import failures_beside
from exporters.pdf.sample_reports import answered, finding, report, section


def test_a_failure_in_the_answers_is_named_beside_the_criteria():
    about = {"question": "transfer", "method": "forest", "environment": "South"}
    failing = answered(report(section(findings=(finding("concern", "Off.", "off", **about),))))
    assert 'a failure in "South"' in failures_beside(failing, "forest")
    assert not failures_beside(answered(report()), "forest")
