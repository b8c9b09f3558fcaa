"""Whole audits of drawn tables, in which nothing may reassure beside a concern."""

import re

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from auditor.api import Roles
from auditor.api.answers import QUESTIONS
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study

# What a reader would take for an all-clear on a whole question.
REASSURING = re.compile(
    r"no worse|should carry over|no fault was found|is safe|safer|holds? up|can be trusted|"
    r"does not lean|raised no concern",
    re.IGNORECASE,
)
FAULTS = ("base rate", "slope", "inputs", "silenced", "too high", "shortcut", "leak")
CHECKS = ("data", "shift", "performance", "comparison", "calibration", "control", "reliance")


def drawn_table(seed, rows=3000):
    """It has this seed's fault, and any of the others by chance."""
    rng = np.random.default_rng(seed)
    has = {each: at == seed or rng.random() < 0.15 for at, each in enumerate(FAULTS)}
    there, (a, b, age) = rng.random(rows) < 0.5, rng.normal(size=(3, rows))
    a += has["inputs"] * there
    own = 1.2 * a + 0.6 * b - 0.7
    truth = own + there * (has["base rate"] - 2 * has["slope"] * a) + has["shortcut"] * age
    y = rng.binomial(1, expit(truth))
    risk = expit(own + has["too high"] - 3 * has["silenced"] * there + has["shortcut"] * age)
    frame = pd.DataFrame({"a": a, "b": b, "age": age, "y": y, "risk": risk, "plain": expit(own)})
    if has["leak"]:
        frame["c"] = y ^ (rng.random(rows) < 0.03)
    return frame.assign(site=np.where(there, "B", "A"))


@pytest.mark.parametrize("seed", range(len(FAULTS)), ids=FAULTS)
def test_no_answer_or_summary_reassures_beside_a_concern(seed, registry, workers):
    models = ("risk", "plain")
    roles = Roles(
        target="y", environment="site", confounders=("age",), predictions=models, trained_on="none"
    )
    table = from_frame(drawn_table(seed))
    report = run_audit(Study(roles=roles, checks=CHECKS), registry, workers, table=table).report
    concerns = [each for each in report.findings if each.outcome == "concern"]
    assert concerns and all(each.question and each.brief for each in concerns)
    assert [(a.method, a.question) for a in report.answers] == [
        (model, question) for model in models for question in QUESTIONS
    ]
    for answer in report.answers:
        about = [f for f in report.findings if f.method in (None, answer.method)]
        own = [each for each in about if each.question == answer.question]
        assert (answer.outcome == "concern") == any(each.outcome == "concern" for each in own)
        assert not re.search(r"\bbits?\b", answer.message)
        if answer.outcome == "concern":
            assert not REASSURING.search(answer.message)
            assert not [f for f in own if f.outcome == "clear" and f.brief in answer.message]
    for section in report.sections:
        if {each.question for each in section.findings} & {each.question for each in concerns}:
            assert not REASSURING.search(section.summary)
