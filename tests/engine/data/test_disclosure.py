import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pypdf
import pytest

from auditor.api import (
    Finding,
    InputError,
    Measure,
    ModelState,
    RowArrays,
    Section,
    Series,
    TableBlock,
    XYChart,
)
from auditor.engine.data.disclosure import (
    Gate,
    keeps_an_extreme,
    rows_for_checks,
    rows_for_saving,
    with_pooled_ends,
)
from auditor.engine.data.disclosure.inputs import voxel_limits
from auditor.engine.data.reading import OTHER_LEVELS
from auditor.engine.data.row_notes import describe_units
from auditor.testing import make_dataset
from sample_tables import clinic

CARELESS = Path(__file__).with_name("careless_plugin.py")
# An id, a name, a record number, one subject's job, outcome and lab value, and the extreme ages.
MARKS = r"QZ\d|Xyqu|773,?1\d\d,?\d|Lighthouse|86,?421|97,?531|17\.2468|103\.579"


def marked_table(subjects=60, visits=5):
    rng = np.random.default_rng(0)
    who = np.repeat(np.arange(subjects), visits)
    age = np.append(rng.uniform(30, 80, subjects - 2).round(1), [17.2468, 103.579])
    frame = pd.DataFrame(
        {
            "patient": [f"QZ{number:03}" for number in who],
            "name": [f"Ada Xyqu{chr(97 + n // 26)}{chr(97 + n % 26)}" for n in who],
            "mrn": 7731000 + who,
            "job": np.where(who == 1, "Lighthouse keeper", rng.choice(["a", "b"], subjects)[who]),
            "site": np.where(who == 0, "Isle", np.array(["North", "South"])[who % 2]),
            "age": age[who],
            "x1": rng.normal(size=len(who)),
            "x2": rng.normal(size=len(who)),
        }
    )
    frame["y"] = np.where(who == 0, 86421.5, rng.normal(frame.x1 + frame.age / 20))
    frame.loc[12, "x2"] = 97531.25
    return frame


@pytest.mark.parametrize(
    "options",
    [
        ["--method", "refit", "--method", "linear"],
        ["--subject", "patient", "--method", "hoarder", "--check", "careless"],
    ],
    ids=["every check, no subject tagged", "careless method"],
)
def test_no_mark_reaches_a_shared_file(tmp_path, options):
    marked_table().to_csv(tmp_path / "visits.csv", index=False)
    command = [sys.executable, "-m", "auditor", "run", "visits.csv", "--plugin", CARELESS, *options]
    command += ["--target", "y", "--environment", "site", "--confounder", "age"]
    command += ["--out", "r.pdf", "--out", "r.json", "--out", "r.csv"]
    ran = subprocess.run(
        [*command, "--save-model", "m.safetensors"], cwd=tmp_path, capture_output=True, text=True
    )
    report = json.loads((tmp_path / "r.json").read_text())
    failed = [f for s in report["sections"] for f in s["findings"] if f["outcome"] == "failed"]
    assert [finding["method"] for finding in failed] == ["blurter"], ran.stderr
    [careless] = [section for section in report["sections"] if section["check"] == "careless"]
    shown = {measure["feature"] for measure in careless["measures"]}
    assert {"North", "South", "a", "b"} <= shown and "Isle" not in shown
    assert not [block for block in careless["blocks"] if block.get("series")]

    pdf, model = pypdf.PdfReader(tmp_path / "r.pdf"), (tmp_path / "m.safetensors").read_bytes()
    assert pdf.attachments
    texts = {
        "pages": " ".join(page.extract_text() for page in pdf.pages),
        "header": model[8 : 8 + int.from_bytes(model[:8], "little")].decode(),
        **{name: content.decode() for name, [content] in pdf.attachments.items()},
        **{name: (tmp_path / name).read_text("utf-8") for name in ("r.json", "r.csv")},
    }
    # A mark starts a word or a number: its digits may also lie inside a hash or a long decimal.
    found = {name: re.findall(rf"(?<![\w.])(?:{MARKS})", text) for name, text in texts.items()}
    assert not {name: marks for name, marks in found.items() if marks}


def plain_table(rows=200, **columns):
    rng = np.random.default_rng(1)
    x = rng.normal(size=rows)
    return pd.DataFrame({"x": x, "y": rng.normal(x), "site": ["A", "B"] * (rows // 2), **columns})


def test_a_section_with_nothing_to_hide_passes_unchanged():
    names = ["Best", "Mean", "Small", "Rows", *(f"Name{k}" for k in range(96))] * 2
    frame = plain_table(surname=names, grade=["high"] + ["low"] * 199)
    data = make_dataset(frame, target="y")
    curve = Series(name="Mean", x=tuple(np.linspace(-2, 2, 41)), y=tuple(np.zeros(41)))
    section = Section(
        summary="Best of 12. The risk is high in 3 of 200 rows.",
        findings=(Finding(code="a", outcome="clear", message="Small: 0.123 (0.100 to 0.150)."),),
        measures=(Measure(name="mean", value=data.y.mean(), n=5),),
        blocks=(
            TableBlock(title="Best", columns=("Mean", "Rows"), rows=(("3", "5"),)),
            XYChart(title="Curve", x_axis="x", y_axis="y", series=(curve,)),
        ),
    )
    assert Gate.of(data, [frame.surname]).section(section, data) == section


def test_cells_of_under_five_go_and_the_section_says_so():
    data = make_dataset(plain_table(), target="y")
    table = TableBlock(title="t", columns=("Mean", "n"), rows=(("0.5", "4"), ("0.7", "40")))
    measures = (Measure(name="few", value=1, n=4), Measure(name="many", value=1, n=40))
    gated = Gate.of(data, []).section(Section(measures=measures, blocks=(table,)), data)
    assert [measure.name for measure in gated.measures] == ["many"]
    assert gated.blocks[0].rows == (("0.7", "40"),)
    assert "withheld" in gated.summary


def test_a_sentence_about_someone_loses_its_figures_too():
    frame = plain_table(surname=[f"Ng{chr(97 + k % 20)}" for k in range(200)])
    gate = Gate.of(make_dataset(frame, target="y"), [frame.surname])
    assert gate.note("Nga scored 0.75. All scored 0.5.") == "(withheld) scored …. All scored 0.5."


def test_levels_are_counted_in_subjects_even_if_their_id_is_ignored():
    who = np.arange(200) // 10
    frame = plain_table(patient_id=who, ward=np.where(who < 4, "rare", "usual"))
    for roles in ({}, {"subject": "patient_id"}, {"ignore": ["patient_id"]}):
        data = make_dataset(frame, target="y", **roles)
        seen = rows_for_checks(data, None)
        assert set(seen.x.ward) == {"(withheld 1)", "usual"}
        assert (seen.x.ward.cat.codes == data.x.ward.cat.codes).all()
        assert len(set(seen.unit)) == 20
    alone = make_dataset(frame.drop(columns="patient_id"), target="y")
    assert set(rows_for_checks(alone, None).x.ward) == {"rare", "usual"}


@pytest.mark.parametrize(
    ("name", "spell", "personal"),
    [
        ("key", lambda k: f"PT-{k:04}", True),
        ("who", lambda k: f"{'ABCDEF'[k // 6]}nna {'GHJKLM'[k % 6]}ee", True),
        ("contact", lambda k: f"a{k}@b.org", True),
        ("Surgeon", lambda k: f"{k}x", True),
        ("hospital", lambda k: f"H{k:03}", False),
        ("drug_name", lambda k: f"drug {'abcdef'[k // 6]}{'abcdef'[k % 6]}", False),
        ("diagnosis", lambda k: f"{'ABCDEFGHJK'[k % 10]}{10 + k}", False),
    ],
)
def test_a_column_names_people_by_its_name_or_its_values(name, spell, personal):
    values = [spell(k) for k in np.random.default_rng(0).integers(36, size=2400)]
    data = make_dataset(plain_table(2400, **{name: values}), target="y")
    assert set(rows_for_checks(data, None).x[name]).isdisjoint(values) == personal


def test_small_environments_are_pooled_or_left_out_by_their_subjects():
    who = np.arange(400) // 10

    def sites(small, **roles):
        site = [small.get(number, "AB"[number % 2]) for number in who]
        frame = plain_table(400, patient=who).assign(site=site)
        return make_dataset(frame, target="y", environment="site", **roles)

    lone = sites({0: "C"})
    assert (lone.environments, len(lone)) == (("A", "B"), 390)
    pooled = sites({0: "C", 1: "C", 2: "C", 3: "D", 4: "D"})
    assert (pooled.environments, len(pooled)) == (("A", "B", "(small environments)"), 400)
    assert sites(dict.fromkeys(range(5), "C")).environments == ("A", "B", "C")
    with pytest.raises(InputError, match='"C" cannot be held out'):
        sites({0: "C"}, holdout=["C"])


def test_people_are_no_environments():
    frame = plain_table(patient_id=np.arange(200) // 20)
    with pytest.raises(InputError, match="seems to name people"):
        make_dataset(frame, target="y", environment="patient_id")


def test_a_saved_model_sees_no_name_rare_level_or_lone_extreme():
    data = make_dataset(marked_table(), target="y", environment="site", confounders=["age"])
    jobs = data.x.job.cat.add_categories(list("cdefg")).mask(data.subjects > 53, "c")
    data = replace(data, x=data.x.assign(job=jobs.mask(data.subjects > 56, "d")))
    train, notes = rows_for_saving(data)
    assert list(train.x) == ["job", "x1", "x2"]
    assert set(train.x.job.cat.categories) == {"a", "b", OTHER_LEVELS}
    assert '"patient", "name" and "mrn"' in notes[0]
    for kept, lone in (({"age": [30.0, 103.579]}, True), ({"age": 55.5, "degree": 3}, False)):
        assert keeps_an_extreme(ModelState(kept, {}), train) == lone
    assert keeps_an_extreme(ModelState({}, {"x": train.x.x2.to_numpy("float32")}), train)
    train = with_pooled_ends(train)
    for before, after in ((data.z.age, train.z.age), (data.x.x2, train.x.x2), (data.y, train.y)):
        assert after.mean() == pytest.approx(before.mean())
        for end in (after.min(), after.max()):
            assert len(set(data.subjects[after == end])) >= 5


def test_a_lesion_that_one_subject_has_leaves_no_outline(tmp_path):
    scans = np.zeros((40, 4, 4, 4), dtype=np.float32)
    scans[:10, 0], scans[20:30, 1] = 1, 1
    scans[30:36, 3] = 9  # Six visits of one subject.
    np.save(tmp_path / "scans.npy", scans)
    who = np.where(scans[:, 3, 0, 0] > 0, 30, np.arange(40))
    data = make_dataset(plain_table(40, who=who), target="y", subject="who")
    data = replace(data, arrays=RowArrays(tmp_path / "scans.npy", np.arange(40), (4, 4, 4)))
    for seen in (rows_for_checks(data, voxel_limits(data)), rows_for_saving(data)[0]):
        assert not seen.arrays.read()[:, 3].any()
        np.testing.assert_array_equal(seen.arrays.read()[:, :3], scans[:, :3])


@pytest.mark.parametrize(("column", "told"), [("lang", True), ("doctor_name", False)])
def test_a_subgroup_that_only_looks_like_ids_gets_a_note_on_how_to_show_it(column, told):
    frame = clinic(900).assign(**{column: [f"L{row % 30:02}" for row in range(900)]})
    notes = describe_units(make_dataset(frame, target="sick", subgroups=(column,)))
    assert any("withheld" in note for note in notes)
    assert any("--categorical" in note for note in notes) == told
