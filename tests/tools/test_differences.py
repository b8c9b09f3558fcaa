import numpy as np
import pytest

from auditor.api import (
    Answer,
    FileDigest,
    Measure,
    Series,
    TableBlock,
    Volume,
    VolumeSlices,
    XYChart,
)
from auditor.tools.differences import compare
from exporters.pdf.sample_reports import finding, report, section


def sample(
    value=0.8, p=0.5, outcome="clear", said="AUC is 0.800.", cell="12", y=1.0, voxel=0.5, **source
):
    blocks = (
        TableBlock(title="Rows", columns=("n",), rows=((cell,),)),
        XYChart(title="Curve", x_axis="", y_axis="", series=(Series(name="", x=[0], y=[y]),)),
        VolumeSlices(title="Map", background=Volume.pack("", np.array([[[1.0, voxel]]]))),
    )
    measure = Measure(name="auc", value=value, low=0.7, high=0.9, p_value=p, method="forest")
    return report(
        section(*blocks, findings=(finding(outcome, said),), measures=(measure,)), **source
    )


def test_rounding_is_no_difference():
    again = sample(value=0.8 + 1e-7, said="AUC is 0.801.", y=1 + 1e-7, voxel=0.503, created="2030")
    assert compare(sample(), again).match


@pytest.mark.parametrize(
    ("change", "kind", "line"),
    [
        ({"value": 0.801}, "numbers", "Drift, auc (method forest): value was 0.8, now 0.801"),
        ({"value": None}, "numbers", "value was 0.8, now undefined"),
        ({"p": 0.04}, "numbers", "p_value was 0.5, now 0.04"),
        ({"outcome": "concern"}, "outcomes", "Drift, drift: was Clear, now Concern"),
        ({"said": "AUC is 0.900."}, "numbers", "Drift, drift: shows other numbers"),
        ({"said": "AUC is fine."}, "wording", "Drift, drift"),
        ({"cell": "13"}, "numbers", '"Rows"'),
        ({"y": 1.01}, "numbers", '"Curve"'),
        ({"voxel": 0.6}, "numbers", '"Map"'),
        ({"rows_used": 899}, "numbers", "rows used: was 900, now 899"),
        ({"data": ()}, "data", '"clinics.csv" was audited with 54,321 bytes'),
    ],
)
def test_a_difference_is_named(change, kind, line):
    found = compare(sample(), sample(**change))
    assert not found.match
    [named] = getattr(found, kind)
    assert line in named


def test_a_section_on_one_side_only_is_a_mismatch():
    lost = section(
        title="Forest", findings=(finding("failed", "No memory.", "method-failed"),), is_check=False
    )
    longer = report(*sample().sections, lost)
    assert compare(sample(), longer).outcomes == [
        "Forest, method-failed: was absent, now Failed (No memory.)"
    ]
    assert not compare(longer, sample()).match


def test_only_another_build_may_reword():
    saved = sample(builds={"confound-auditor": "a"})
    for build, match in (("a", False), ("b", True)):
        again = sample(said="Its AUC: 0.800.", builds={"confound-auditor": build})
        assert compare(saved, again).match == match


def test_a_file_that_older_reports_never_listed_is_no_change():
    more = (*sample().provenance.data, FileDigest(name="mask.nii", sha256="f" * 64, size=1))
    builds = {"confound-auditor": "a"}
    assert compare(sample(builds={}), sample(data=more, builds=builds)).match
    assert not compare(sample(builds=builds), sample(data=more, builds=builds)).match


def test_another_release_may_reword_but_is_named():
    found = compare(sample(), sample(said="Its AUC: 0.800.", versions={"confound-auditor": "2"}))
    assert found.match
    assert "confound-auditor: was absent, now 2" in found.setup
    assert found.wording


def test_an_answer_that_was_altered_is_named():
    def answered(outcome, message="It drops by 0.100."):
        answer = Answer(question="transfer", method="m", outcome=outcome, message=message)
        return sample().model_copy(update={"answers": (answer,)})

    again, name = answered("concern"), 'The answer on transfer for "m"'
    assert compare(answered("clear"), again).outcomes == [f"{name}: was Clear, now Concern"]
    assert compare(answered("concern", "It drops by 0.010."), again).numbers
    assert compare(again, again).match
    # A report of format 1 has none.
    assert compare(sample(), again).match
