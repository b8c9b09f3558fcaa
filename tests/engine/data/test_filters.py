import json

import nibabel
import numpy as np
import pandas as pd
import pytest

from auditor.api import InputError, Roles, Source, provenance_tables
from auditor.engine.audit.run import run_audit
from auditor.engine.data.binding import bind
from auditor.engine.data.conditions import Condition, parse_condition
from auditor.engine.data.filters import filtered
from auditor.engine.data.loading import from_frame
from auditor.engine.reports.report_file import save_report
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study
from sample_tables import clinic

CELLS = pd.DataFrame(
    {
        "age": ["17", "18", "40", "", "89+", "65.5"],
        "sex": ["M", "m ", "F", "F", "?", "M"],
        "band": ["[0-10)", "[10-20)", "[10-20)", "<30", ">30", "a, b"],
        "seen": ["31/12/2019", "01/01/2020", "15/03/2020 18:30", "01/04/2020", "", "02/01/2021"],
        "a<b": [1, 2, 3, 4, 5, 6],
        "a": [6, 5, 4, 3, 2, 1],
        "days in ward": np.array([0.1, 0.2, 0.3, 0.1, 0.2, 0.3], dtype="float32"),
        "flag": [True, False, True, False, True, False],
        "code": ["007", "7", "12", "12", "x", "x"],
        "stage": pd.Categorical(["lo", "mid", "hi"] * 2, ["lo", "mid", "hi"], ordered=True),
        "long": [2**60 + each for each in range(6)],
    }
)


def kept(*where):
    return list(filtered(from_frame(CELLS), Roles(where=where)).cells.index)


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("age >= 18", [1, 2, 4, 5]),
        ("age≥18 or blank", [1, 2, 3, 4, 5]),
        ("age<65,5", [0, 1, 2]),
        ("age != 40.0", [0, 1, 4, 5]),
        ("age in (17, 40)", [0, 2]),
        ("age == 89+", [4]),
        ("age is blank", [3]),
        ("age IS NOT missing", [0, 1, 2, 4, 5]),
        ("sex = m", [0, 1, 5]),
        ("sex == male", [0, 1, 5]),
        ("sex != 'M'", [2, 3]),
        ("sex in F, blank", [2, 3, 4]),
        ("sex not in [F, blank]", [0, 1, 5]),
        ("band in [0-10), [10-20)", [0, 1, 2]),
        ("band == <30", [3]),
        ("band not in >30, 'a, b'", [0, 1, 2, 3]),
        ("seen >= 2020-01-01", [1, 2, 3, 5]),
        ("seen <= 15/03/2020", [0, 1, 2]),
        ("seen > 2020-03", [3, 5]),
        ("seen == 2020", [1, 2, 3]),
        ("seen < 02/01/2021", [0, 1, 2, 3]),
        ("a<b>4", [4, 5]),
        ("`a<b` <= 1", [0]),
        ("a<2", [5]),
        ("days in ward <= 0.1", [0, 3]),
        ('"days in ward" in 0.2', [1, 4]),
        ("flag == yes", [0, 2, 4]),
        ("code == 007", [0]),
        ("stage >= mid", [1, 2, 4, 5]),
        (f"long == {2**60 + 1}", [1]),
    ],
)
def test_a_filter_keeps_the_rows_that_a_reader_expects(text, rows):
    assert kept(text) == rows


@pytest.mark.parametrize(
    ("where", "words"),
    [
        (["age"], "Write a column, a comparison and a value"),
        (["age >="], "lacks a value"),
        (["agee > 3"], 'Did you mean "age"'),
        (["age > old"], 'holds numbers, and "old"'),
        (["age > 3 and sex == M"], "a filter of its own"),
        (["age == __import__('os').getcwd()"], "holds numbers"),
        (["seen > soon"], "holds dates"),
        (["sex > F"], "no order"),
        (["sex != X"], 'has no value "X"'),
        (["age > blank"], "neither more nor less"),
        (["age > 200"], "None of the 6 rows meets"),
        (["sex == M", "sex == F"], "that the earlier filters leave"),
    ],
)
def test_a_filter_that_makes_no_sense_is_refused(where, words):
    with pytest.raises(InputError, match=words):
        kept(*where)


@pytest.mark.parametrize("name", ["age", "a<b", "x is y", "it's", "年龄 [mm]", '"q"'])
def test_what_the_window_writes_is_read_back(name):
    for values in [(), ("blank",), ("a, b", "it's", "[0-10)", "x or blank")]:
        for blanks in (False, True):
            written = Condition(name, "==" if values or blanks else "!=", values, blanks)
            read = parse_condition(written.text, [name, "a", "x"])
            assert (read.column, read.operator, read.values, read.keeps_blanks) == (
                name,
                written.operator,
                values,
                blanks,
            )


def test_nothing_is_learned_from_the_rows_that_are_left_out():
    frame = clinic(sites="ABC").astype({"x": object})
    frame.loc[frame.site == "C", "sick"] = 2
    frame.loc[frame.site == "C", "x"] = "not done"
    frame.loc[frame.site == "B", "sick"] = np.nan
    roles = Roles(target="sick", environment="site", where=("site != C", "kind != p"))
    data = bind(from_frame(frame), roles, Source()).data
    assert (data.task, data.x.x.dtype, list(data.x.kind.cat.categories)) == (
        "binary",
        float,
        [*"qr"],
    )
    assert list(data.row) == list(frame.query("site == 'A' and kind != 'p'").index)
    assert list(data.unlabelled.row) == list(frame.query("site == 'B' and kind != 'p'").index)


def test_a_filter_that_leaves_out_few_subjects_has_no_count_of_its_own():
    frame = clinic().assign(age=np.r_[[95] * 3, [50] * 297])
    frame.loc[10:29, "sick"] = np.nan
    roles = Roles(target="sick", where=("age > 0", "age < 90"))
    assert bind(from_frame(frame), roles, Source()).dropped == {
        'fails "age > 0"': 0,
        'fails "age < 90", or missing target': 23,
    }


def test_the_report_has_the_flow_and_no_id_from_a_filter(tmp_path, registry, workers):
    frame = clinic().assign(person=[f"P{at:04}" for at in range(300)])
    frame["risk"] = 1 / (1 + np.exp(-2 * frame.x))
    frame.loc[frame.index[frame.x > -1][-7:], "sick"] = np.nan
    frame.to_csv(tmp_path / "visits.csv", index=False)
    gone = list(frame.person[frame.x > -1][:6])
    where = "x > -1", f"person not in {', '.join(gone)}"
    roles = Roles(target="sick", subject="person", predictions=("risk",), where=where)
    study = Study(
        data=Source(files=(tmp_path / "visits.csv",)), roles=roles, checks=("performance",)
    )
    audit = run_audit(study, registry, workers)
    (predictions,) = audit.predictions.values()
    assert predictions.scored("id") == pytest.approx(frame.risk[audit.row[predictions.rows("id")]])

    low = int((frame.x <= -1).sum())
    flow = next(t for t in provenance_tables(audit.report.provenance) if t.title == "Flow of rows")
    assert flow.rows == (
        ("Rows read", "", "300"),
        ('Fails "x > -1"', str(low), str(300 - low)),
        ('Fails "person != (withheld)"', "6", str(294 - low)),
        ("Missing target", "7", str(287 - low)),
        ("Rows used", "", str(287 - low)),
    )
    save_report(audit.report, tmp_path / "audit.json", registry, {}, study)
    saved = (tmp_path / "audit.json").read_text(encoding="utf-8")
    assert not any(person in saved for person in gone)
    assert list(json.loads(saved)["provenance"]["rows_dropped"].values()) == [low, 6, 7]
    with pytest.raises(InputError, match="withheld its values"):
        filtered(from_frame(frame), audit.report.provenance.roles)


def test_scans_of_rows_that_are_left_out_are_never_opened(tmp_path, registry):

    frame = clinic(24).assign(
        scan=[f"{at}.nii" for at in range(24)], passed=["yes"] * 22 + ["no"] * 2
    )
    for name in frame.scan[:22]:
        voxels = np.random.default_rng(len(name)).random((6, 6, 6), dtype="float32")
        nibabel.Nifti1Image(voxels + float(name[:-4]) / 50, np.eye(4)).to_filename(tmp_path / name)
    for name in frame.scan[22:]:
        (tmp_path / name).write_text("not a scan")
    frame.to_csv(tmp_path / "scans.csv", index=False)
    source = Source(files=(tmp_path / "scans.csv",), image_column="scan")
    study = Study(data=source, roles=Roles(target="sick", where=("passed == yes",)))
    table = JobContext(study, registry).load_table()
    assert len(table.arrays) == len(np.load(table.arrays.path)) == 22
    assert bind(table, study.roles, source).dropped == {'fails "passed == yes"': 2}
