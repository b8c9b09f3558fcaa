"""Awkward tables through every default check: none may fail, or find what is not there."""

import numpy as np
import pytest
from scipy.special import expit

from auditor.api import Exporter, Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study
from sample_tables import clinic

ROWS = np.arange(240)
NOISE = np.random.default_rng(5).normal(size=240)
BASE = clinic(240)
SUPPLIED = {"predictions": ("p",), "confounders": ("z",)}
# The columns to replace, the roles to add, and the concerns that are true.
CASES = {
    "blank and constant columns": ({"blank": np.nan, "same": 1, "word": "a"}, {}, set()),
    "only a constant input": ({"x": 1.0, "kind": "p"}, {}, {"collapsed"}),
    "a site of five rows with one class": (
        {"site": np.where(ROWS < 5, "B", "A"), "sick": BASE.sick.where(ROWS >= 5, 1)},
        {},
        set(),
    ),
    "a held-out site of five rows": (
        {"site": np.where(ROWS < 5, "B", "A")},
        {"holdout": ("B",)},
        set(),
    ),
    "three positives": ({"sick": (ROWS % 80 == 0).astype(int)}, {}, set()),
    "a class of one row": ({"sick": BASE.sick.where(ROWS > 0, 2)}, {}, set()),
    "many small sites": ({"site": ROWS % 40}, {"causal": ("x",)}, set()),
    # These counts are noise, so any prediction that varies does have a slope of 0.
    "counts, mostly zero": (
        {"sick": (NOISE > 1) * (ROWS % 7)},
        {"task": "count"},
        {"miscalibration"},
    ),
    "a wild value": ({"x": BASE.x.where(ROWS > 0, 1e30), "sick": BASE.x + NOISE}, {}, set()),
    "every subject at both sites": (
        {"id": ROWS // 2, "site": ROWS % 2},
        {"subject": "id"},
        {"subject-overlap"},
    ),
    "every row three times": (
        dict(BASE.assign(w=NOISE).iloc[ROWS // 3].reset_index(drop=True)),
        {},
        {"duplicate-rows"},
    ),
    "equal predictions": ({"p": 0.5, "z": NOISE}, SUPPLIED, {"collapsed"}),
    "scores, a blank one and a blank confounder": (
        {"p": (9 * BASE.x).where(ROWS > 0), "z": np.nan},
        SUPPLIED | {"holdout": ("B",)},
        set(),
    ),
    "predictions and nothing else": (
        {"p": expit(2 * BASE.x + 0.3), "z": NOISE},
        SUPPLIED | {"ignore": ("x", "kind")},
        set(),
    ),
    "a confounder that is the site": ({}, {"confounders": ("site",), "holdout": ("B",)}, set()),
}


@pytest.mark.parametrize("case", CASES)
def test_a_default_audit_copes(case, registry, workers):
    columns, roles, true = CASES[case]
    study = Study(roles=Roles(target="sick", environment="site", **roles))
    report = run_audit(study, registry, workers, table=from_frame(BASE.assign(**columns))).report
    wrong = [
        (finding.code, finding.message)
        for finding in report.findings
        if finding.outcome == "failed"
        or (finding.outcome == "concern" and finding.code not in true)
    ]
    assert not wrong
    assert "nan" not in " ".join(finding.message for finding in report.findings).split()
    assert registry.create(Exporter, "json", {}).render(report)
