"""Outcomes that are absent, coded as missing, too large, or decided by the environment."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles, missing_codes
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.study import Study
from auditor.testing import make_dataset

rng = np.random.default_rng(0)
NORMAL, ANSWERS = rng.normal(100, 15, 300).round(), np.arange(300) % 5 + 1.0


@pytest.mark.parametrize(
    ("real", "codes"),
    [
        (NORMAL, [-9999]),
        (NORMAL, [7777, 9999]),
        (ANSWERS, [8, 9]),
        (ANSWERS + 4, [-3, -1]),
        (ANSWERS % 2, [9]),
        (rng.uniform(0, 1, 300), [-1]),
        (rng.integers(18, 60, 300), [99]),
    ],
)
def test_codes_are_found(real, codes):
    assert missing_codes(np.append(real, np.repeat(codes, 5))) == codes


@pytest.mark.parametrize(
    "values",
    [
        np.tile([1, 2, 4, 8], 50),
        np.tile([-1, 0, 1], 50),
        np.tile(np.arange(-9, 10), 9),
        np.tile(np.arange(1, 10), 9),
        np.tile([1, 9], 50),
        *(rng.poisson(mean, 500) for mean in np.linspace(0.5, 6, 40)),
        *(rng.lognormal(mean, 1, 2000).round() for mean in np.linspace(1, 7, 40)),
        *(rng.normal(mean, 10, 500).round() for mean in np.linspace(0, 130, 40)),
    ],
)
def test_measurements_are_no_codes(values):
    assert missing_codes(values.astype(float)) == []


def table(sites="ABC", rows=600):
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"site": np.resize(list(sites), rows), "x": rng.normal(size=rows)})
    return frame.assign(y=rng.normal(3 * frame.x))


@pytest.fixture
def audited(registry, workers):
    def audited(frame, checks=("data", "shift"), **roles):
        roles = Roles(target="y", environment="site", **roles)
        study = Study(roles=roles, checks=checks, methods=("linear",))
        return run_audit(study, registry, workers, table=from_frame(frame)).report

    return audited


def outcomes(report, code, **about):
    findings = (f for f in report.findings if f.code == code)
    return [f.outcome for f in findings if all(getattr(f, k) == v for k, v in about.items())]


@pytest.mark.parametrize("checks", [("data", "performance"), ("performance",)])
def test_a_code_in_the_target_is_named_and_not_scored(audited, checks):
    frame = table()
    frame.loc[:19, "y"] = -9999
    report = audited(frame, checks)
    assert outcomes(report, "placeholder") == outcomes(report, "placeholder", feature="y")
    assert outcomes(report, "placeholder") == ["concern"]
    assert "No fault" not in report.sections[0].summary
    r2 = report.measures.query("name == 'r2' and method == 'linear'").value
    assert report.provenance.rows_used == 580 and r2.min() > 0.8


def test_a_code_beside_two_classes_is_no_third_class_unless_the_user_says_so():
    frame = table().assign(y=np.where(np.arange(600) < 20, 9, np.arange(600) % 2))
    assert make_dataset(frame, target="y").classes == ("0", "1")
    assert len(make_dataset(frame, target="y", positive=["1"])) == 580
    assert len(make_dataset(frame, target="y", positive=["9"])) == 600
    assert make_dataset(frame, target="y", task="multiclass").classes == ("0", "1", "9")


@pytest.mark.parametrize("column", ["x", "y"])
def test_a_number_too_large_to_compute_with_is_refused(column):
    frame = table()
    frame.loc[4, column] = 1e300
    with pytest.raises(InputError, match=rf'"{column}" has 1e\+300 in data row 5'):
        make_dataset(frame, target="y")


@pytest.mark.parametrize(("sites", "holdout"), [("ABC", ()), ("AC", ()), ("ABC", ("C",))])
def test_a_site_with_no_outcomes_is_named_and_its_inputs_are_compared(audited, sites, holdout):
    frame = table(sites)
    frame.loc[frame.site == "C", "y"] = np.nan
    frame.loc[frame.site == "C", "x"] = frame.x[frame.site == "A"].to_numpy()
    alike = audited(frame, holdout=holdout)
    assert outcomes(alike, "no-outcomes", environment="C") == ["inconclusive"]
    assert "concern" not in {finding.outcome for finding in alike.findings}
    frame.loc[frame.site == "C", "x"] += 6
    moved = audited(frame, holdout=holdout)
    for code in ("covariate-shift", "poor-overlap"):
        assert outcomes(moved, code, environment="C") == ["concern"]


def test_a_site_that_decides_the_outcome_is_no_concept_shift(audited):
    frame = table("AB")
    for y in (frame.site == "B", frame.y + 100 * (frame.site == "B")):
        report = audited(frame.assign(y=y))
        assert outcomes(report, "site-determines-target") == ["concern"]
        assert outcomes(report, "concept-shift") == ["not_applicable"]
    report = audited(frame.assign(y=frame.y + 6 * (frame.site == "B") > 3))
    assert outcomes(report, "site-determines-target") == []
