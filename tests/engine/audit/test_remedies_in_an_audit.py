"""Findings call for remedies, and advice and the answer follow what was measured."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from auditor.api import Advice, Finding, Section
from auditor.engine.audit.advice import deferring
from auditor.engine.audit.run import run_audit
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.workers import Workers
from auditor.engine.study import Study, revise


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    path, rng = tmp_path_factory.mktemp("mending") / "rows.csv", np.random.default_rng(0)
    risk = rng.uniform(0.02, 0.6, 1500)
    pd.DataFrame({"y": rng.binomial(1, risk), "risk": risk**0.5}).to_csv(path, index=False)
    choices = {"files": [path], "target": "y", "predictions": ["risk"], "trained_on": "none"}
    with pytest.MonkeyPatch.context() as patch, Workers(1) as workers:
        patch.setenv("AUDITOR_PLUGIN_FILES", str(Path(__file__).with_name("mending_plugins.py")))

        def run(outcome, **more):
            more |= {"checks": ["remedies", "alarm"], "settings": {"alarm": {"outcome": outcome}}}
            return run_audit(revise(Study(), choices | more), Registry(), workers).report

        yield run


def tried(report):
    return set(report.measures.remedy.dropna())


def test_an_outside_remedy_is_called_for_and_named_and_a_broken_one_costs_only_itself(audit):
    report = audit("concern")
    found = {finding.code: finding for finding in report.findings}
    assert found["best-remedy"].remedy == "square"
    assert found["high"].advice == found["best-remedy"].advice
    assert found["remedy-failed"].remedy == "broken" and "oops" in found["remedy-failed"].message
    [answer] = [each for each in report.answers if each.question == "remedy"]
    assert answer.outcome == "clear" and answer.message.startswith("Squaring cut its log loss")
    assert report.provenance.checks["remedies"] == 0
    assert "square" in {each.id for each in report.provenance.statements}


def test_with_no_concern_only_the_quick_remedies_and_the_chosen_one_are_tried(audit):
    assert tried(audit("clear")) == {"recalibrate"}
    assert tried(audit("clear", remedy="square")) == {"recalibrate", "square"}


@pytest.mark.parametrize(
    ("about", "advice"),
    [
        ({"method": "a"}, "Measured."),
        ({"environment": "new"}, "Measured."),
        ({"method": "b"}, "Guess."),
        ({"environment": "old"}, 'Guess. That was not tried in "old".'),
        ({"question": "groups"}, "Guess."),
    ],
)
def test_advice_defers_only_where_the_remedy_was_measured(about, advice):
    concern = Finding(code="gap", outcome="concern", message="!", advice="Guess.", **about)
    measured = Advice(code="gap", method="a", text="Measured.", environments=("new",))
    sections = [Section(summary="So. Guess.", findings=(concern,)), Section(advice=(measured,))]
    section, _ = deferring(sections, supplied=("a", "b"))
    assert section.findings[0].advice == advice
    assert section.summary == f"So. {section.findings[0].advice}"
