import re

import numpy as np
import pytest

from auditor.api import InputError


def visit(subject, session, suffix="T1w"):
    return f"sub-{subject}/ses-{session}/anat/sub-{subject}_ses-{session}_{suffix}.nii"


def fill(cohort, sessions=(1, 2, 12), **options):
    """Each voxel is 100 × the subject + the session."""
    for subject in (1, 2):
        for session in sessions:
            voxels = np.full((2, 2, 2), 100 * subject + int(session), np.float32)
            cohort.add(visit(subject, session, **options), voxels)


def found(table):
    return table.arrays.read()[:, 0, 0, 0].tolist()


@pytest.mark.parametrize(
    ("column", "cells"),
    [
        ("session_id", ["ses-12", "ses-1", "ses-2", "ses-3", "n/a"]),
        ("Session", ["12", "01", "2", "3", ""]),
        ("when", ["ses-12", "ses-1", "ses-2", "ses-3", ""]),
    ],
)
def test_rows_are_matched_by_subject_and_session(cohort, column, cells):
    fill(cohort)
    table = cohort.load(["sub-1", "sub-1", "sub-2", "sub-2", "sub-2"], columns={column: cells})
    assert found(table) == [112, 101, 202] and table.dropped == {"no image": 2}
    assert len(table.matching.files_without_row) == 3
    assert "share" not in " ".join(table.notes)


def test_a_row_never_takes_the_only_image_if_it_is_of_another_session(cohort):
    fill(cohort, sessions=[1])
    table = cohort.load([1, 1, 2], columns={"session_id": ["ses-1", "ses-2", "ses-2"]})
    assert found(table) == [101]
    with pytest.raises(InputError, match="No row has an image of its session"):
        cohort.load([1, 2], columns={"session_id": ["ses-2", "ses-2"]})


@pytest.mark.parametrize("pattern", ["ses-1", "*ses-1*", "ses-1/"])
def test_a_session_in_a_pattern_is_whole(cohort, pattern):
    fill(cohort)
    cohort.add(visit(3, 12))
    assert found(cohort.load([1, 2, 3], pattern=pattern)) == [101, 201]


@pytest.mark.parametrize("ids", [[1, 1], [1, 2]])
@pytest.mark.parametrize("pattern", [None, "ses-1"])
def test_a_column_that_may_be_the_session_is_asked_about(cohort, ids, pattern):
    fill(cohort)
    with pytest.raises(InputError) as error:
        cohort.load(ids, columns={"visit": [1, 2]}, pattern=pattern)
    assert (error.value.option.key, error.value.option.choices[0]) == ("nifti.session", "visit")
    assert found(cohort.load(ids, columns={"visit": [1, 2]}, session="visit")) == [
        101,
        100 * ids[1] + 2,
    ]


def test_one_scan_for_all_visits_is_a_choice_and_is_stated(cohort):
    fill(cohort)
    table = cohort.load([1, 1, 2], columns={"session": [1, 2, 1]}, session="none", pattern="ses-1")
    assert found(table) == [101, 101, 201]
    assert "Rows that share an image with another row: 2." in table.notes


@pytest.mark.parametrize("names", [[visit(1, 1), visit(1, 2)], ["p1_before.nii", "p1_after.nii"]])
def test_no_pattern_is_offered_where_it_would_give_two_visits_one_scan(cohort, names):
    for name in names:
        cohort.add(name)
    with pytest.raises(InputError, match="--image-column") as error:
        cohort.load([1, 1])
    assert "nifti.pattern=" not in str(error.value)


def test_the_pattern_offered_keeps_every_session(cohort):
    fill(cohort)
    for session in (1, 2):
        cohort.add(f"sub-1/ses-{session}/dwi/sub-1_ses-{session}_dwi.nii")
    rows = {"ids": [1, 1, 2], "columns": {"session_id": ["ses-1", "ses-2", "ses-12"]}}
    with pytest.raises(InputError, match="2 images") as error:
        cohort.load(**rows)
    pattern = re.search(r"nifti\.pattern=([^']+)", str(error.value))[1]
    assert found(cohort.load(**rows, pattern=pattern)) == [101, 102, 212]


def test_an_id_may_name_the_session_itself(cohort):
    fill(cohort)
    assert found(cohort.load(["sub-1_ses-1", "sub-1_ses-12"], columns={"visit": [1, 2]})) == [
        101,
        112,
    ]


@pytest.mark.parametrize(
    ("first", "second", "cause"),
    [
        ("sub-1_T1w.nii", "sub-2_FLAIR.nii", "modality"),
        ("p1_t1.nii", "p2_t2.nii", "modality"),
        ("sub-1_space-MNI_T1w.nii", "sub-2_T1w.nii", "space"),
        ("sub-1_space-MNI_T1w.nii", "sub-2_space-Talairach_T1w.nii", "space"),
        ("sub-1_acq-a_run-1_T1w.nii", "sub-2_acq-b_T1.nii", None),
        ("sub-1_patient.nii", "sub-2_control.nii", None),
    ],
)
def test_mixed_kinds_of_image_are_refused(cohort, first, second, cause):
    paths = cohort.add(first), cohort.add(second)
    if cause:
        for load in (lambda: cohort.load([1, 2]), lambda: cohort.read(*paths)):
            with pytest.raises(InputError, match=f"{cause}.*{second}.*{first}"):
                load()
    notes = " ".join(cohort.load([1, 2], mixed=bool(cause)).notes)
    assert ("different modalities" in notes) == bool(cause)


def test_one_row_alone_finds_the_file_that_it_finds_among_others(cohort):
    paths = [cohort.add(f"site1_p{number}.nii") for number in (1, 2, 3)]
    assert cohort.load([1], preview=True).matching.matched == (("1", paths[0]),)
