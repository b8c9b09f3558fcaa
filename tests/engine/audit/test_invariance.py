"""Seeded properties: files round-trip, and results ignore what should not matter."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from auditor.api import Finding, Measure, Roles, Section, Source, TableBlock
from auditor.engine.audit.run import run_audit
from auditor.engine.data.loading import from_frame
from auditor.engine.reports.report_file import load_report, save_report
from auditor.engine.study import Study
from auditor.engine.study.study_file import load_study, save_study
from sample_tables import clinic

seeded = settings(derandomize=True, max_examples=40, deadline=None, database=None)
names = st.lists(st.text(), max_size=3).map(tuple)
values = st.one_of(
    st.booleans(),
    st.integers(-(2**63), 2**63 - 1),
    st.floats(allow_nan=False, allow_infinity=False),
    st.text(),
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("round-trips")


@pytest.fixture(scope="module")
def report(registry, workers):
    study = Study(roles=Roles(target="sick"), methods=("linear",), checks=("performance",))
    return run_audit(study, registry, workers, table=from_frame(clinic())).report


@seeded
@given(st.text(), names, names, st.dictionaries(st.text(), st.dictionaries(st.text(), values)))
def test_any_study_round_trips(folder, target, positive, confounders, options):
    study = Study(
        data=Source(files=(folder / "é x" / "t.csv",)),
        roles=Roles(target=target, positive=positive, confounders=confounders),
        settings=options,
    )
    save_study(study, folder / "s.toml")
    assert load_study(folder / "s.toml") == study


@seeded
@given(st.text(), st.floats(), st.floats())
def test_any_report_round_trips(folder, report, registry, text, value, low):
    section = Section(
        findings=(Finding(code=text, outcome="concern", message=text, feature=text),),
        measures=(Measure(name=text, value=value, low=low),),
        blocks=(TableBlock(title=text, columns=(text,), rows=((text,),)),),
    )
    changed = report.model_copy(update={"sections": (section,)})
    save_report(changed, folder / "r.json", registry, {})
    assert load_report(folder / "r.json").sections == changed.sections


def test_results_ignore_column_names_spellings_and_units(registry, workers):
    frame = clinic(400)
    frame.loc[frame.site == "B", "x"] += 0.7
    other = frame.assign(
        x=frame.x * 2.54e4 + 1e6, kind=frame.kind.map({"p": "z", "q": "y<", "r": "年"})
    )
    other = other.rename(columns={"x": "=SUM(A1) [mm]", "kind": "a<b"})
    study = Study(roles=Roles(target="sick", environment="site"))
    first, second = (
        run_audit(study, registry, workers, table=from_frame(each)).report
        for each in (frame, other)
    )
    assert [(f.code, f.outcome) for f in first.findings] == [
        (f.code, f.outcome) for f in second.findings
    ]
    # A slope is in the column's own unit.
    unitless = ~first.measures.name.str.endswith("slope")
    ours, theirs = (each.measures[unitless].value.to_numpy(float) for each in (first, second))
    assert np.allclose(ours, theirs, atol=2e-3, equal_nan=True)
