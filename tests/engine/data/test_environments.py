"""Environments of two columns, and studies in which all of them are held out."""

import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.reports.predictions_file import predictions_frame
from auditor.engine.study import Study, revise
from auditor.engine.study.command_line import command_for
from auditor.engine.study.study_file import parse_study, portable_text
from auditor.testing import make_dataset
from sample_tables import clinic

TWO = ("site", "year")


@pytest.fixture
def frame():
    frame = clinic(600).assign(year=np.arange(600) % 2 + 2020)
    return frame.assign(risk=1 / (1 + np.exp(-2 * frame.x - (frame.kind == "p"))))


def test_each_pair_of_values_is_an_environment_and_neither_column_an_input(frame):
    frame.loc[:9, "year"] = np.nan
    data = make_dataset(frame, target="sick", environment=TWO, ignore=("risk",))
    assert data.environments == ("A / 2020", "A / 2021", "B / 2020", "B / 2021")
    assert list(data.x) == ["x", "kind"] and len(data) == 590
    named = [data.environments[code] for code in data.environment]
    assert named == [f"{row.site} / {row.year:.0f}" for row in frame[10:].itertuples()]


@pytest.mark.parametrize(
    ("typed", "held"), [("B / 2020", (2,)), ("b/2020.0", (2,)), ("2021", (1, 3)), ("A", (0, 1))]
)
def test_a_pair_or_all_with_one_value_can_be_held_out(frame, typed, held):
    assert make_dataset(frame, target="sick", environment=TWO, holdout=(typed,)).held_out == held


def test_bins_are_for_the_column_of_dates(frame):
    frame["seen"] = pd.to_datetime(frame.year.astype(str)) + pd.to_timedelta(frame.index % 9, "D")
    frame["site"] = (frame.site == "A").astype(int)
    data = make_dataset(frame, target="sick", environment=("seen", "site"), bins="year")
    assert data.environments == ("2020 / 0", "2020 / 1", "2021 / 0", "2021 / 1")


def test_a_study_holds_a_list_or_one_name(tmp_path):
    for given, stored in [(list(TWO), TWO), (["site"], "site"), ("site", "site")]:
        study = revise(Study(), {"environment": given, "where": "age > 3"})
        assert (study.roles.environment, study.roles.where) == (stored, ("age > 3",))
        assert parse_study(portable_text(study, {}), tmp_path / "study.toml") == study
    command = command_for(Study(roles=Roles(environment=TWO)), tmp_path)
    assert "--environment site --environment year" in command


def test_with_a_model_of_ones_own_every_environment_may_be_held_out(frame, registry, workers):
    frame["risk"] = np.where(frame.site == "B", frame.risk.to_numpy()[::-1], frame.risk)
    roles = Roles(target="sick", environment="site", holdout=("A", "B"), predictions=("risk",))
    study = Study(roles=roles, checks=("performance", "comparison", "calibration"))
    audit = run_audit(study, registry, workers, table=from_frame(frame))
    report = audit.report
    (drop,) = [each for each in report.findings if each.code == "performance-drop"]
    assert drop.outcome == "concern" and 'worse in "B"' in drop.brief
    assert set(report.measures.split.dropna()) == set(predictions_frame(audit).split) == {"ood"}
    assert report.provenance.roles.trained_on == "none"
    said = report.model_dump_json(exclude={"provenance": {"statements"}}).lower()
    assert "in distribution" not in said and "not cover the held-out" not in said

    for change, words in [({"methods": ["linear"]}, "no method"), ({"trained_on": "all"}, "yet")]:
        with pytest.raises(InputError, match=words):
            run_audit(revise(study, change), registry, workers, table=from_frame(frame))
