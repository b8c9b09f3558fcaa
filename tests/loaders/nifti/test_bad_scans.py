import numpy as np
import pytest
from nibabel.affines import from_matvec
from scipy.spatial.transform import Rotation

from auditor.api import InputError, Roles, Source
from auditor.engine.data.binding import bind
from auditor_plugins.checks.data_quality.bad_scans import bad_scan_findings
from tests.loaders.nifti.heads import AFFINE, SHAPE, head, random_pose, raw_heads, write

SOUND = raw_heads(36)
TURNED = from_matvec(Rotation.from_euler("z", 40, degrees=True).as_matrix())
NOISE = np.abs(np.random.default_rng(0).normal(0, 5, SHAPE))


def planted(scans):
    """By id: the scan, its fault, and whether it is left out."""
    return {
        "36": (0 * scans[0], "empty", True),
        "37": (NOISE, "empty", True),
        "38": (np.full(SHAPE, np.nan), "empty", True),
        "39": (head(39).clip(0, 220), "saturated", True),
        "40": (head(40)[:, :, ::-1], "flipped", True),
        "41": (head(41)[:, ::-1], "flipped", True),
        "42": (head(42) > 150, "modality", True),
        "43": (np.digitize(head(43), [100, 250]), "modality", True),
        "44": ((head(44) > 60) * (380 - head(44)).clip(0), "modality", True),
        "45": (scans[2], "duplicate", True),
        "46": (1.3 * scans[4], "duplicate", True),
    }


def found(table):
    return {s.name: (s.verdict.fault, s.verdict.unusable) for s in table.matching.flagged}


@pytest.mark.parametrize("raw", [True, False])
def test_each_kind_is_found_and_no_sound_scan_is(cohort, raw):
    sound = SOUND if raw else [head(n) for n in range(36)]
    # Registration and normalising mend these two, so they stay where that is done.
    bad = planted(sound) | {
        "47": (head(47, TURNED), "misaligned", not raw),
        "48": (20 * head(48), "intensity", not raw),
    }
    table = cohort.load(write(cohort, [*sound, *(scan for scan, _, _ in bad.values())]))
    assert found(table) == {id: (fault, lost) for id, (_, fault, lost) in bad.items()}
    lost = sum(lost for _, _, lost in bad.values())
    assert (
        table.dropped == {"bad scan": lost} and len(table.arrays) == len(table.cells) == 49 - lost
    )
    findings = bad_scan_findings(table.arrays, "id")
    assert {each.outcome for each in findings} == {"concern"}
    assert findings[0].brief.startswith("13 of the 49 scans") and ".nii" not in repr(findings)


def test_new_scans_get_the_same_checks_and_keep_their_rows(cohort):
    bad = planted(SOUND)
    ids = write(cohort, [*SOUND, *(scan for scan, _, _ in bad.values())])
    trained = cohort.load(ids[:24])
    (clear,) = bad_scan_findings(trained.arrays, "id")
    assert clear.outcome == "clear" and "left and right cannot be told" in clear.message

    table = cohort.load(ids[24:45], preparation=trained.preparation)
    assert {id: fault for id, (fault, _) in found(table).items()} == {
        i: bad[i][1] for i in ids[36:45]
    }
    assert len(table.cells) == 21 and not table.dropped
    assert found(cohort.load(["40"], preparation=trained.preparation)) == {"40": ("flipped", True)}


def test_the_user_overrules_by_codes_that_name_no_one(cohort):
    ids = write(cohort, [*SOUND[:12], SOUND[12][:, :, ::-1]])
    worst, *_, best = cohort.load(ids).matching.reviewed
    assert worst.name == "12" and worst.summary == "flipped; left out"
    table = cohort.load(ids, keep=[worst.code], leave_out=[best.code, "0" * 8])
    assert set(ids) - set(table.cells["id"]) == {best.name}
    assert table.dropped == {"scan left out by choice": 1} and "no scan's: 1" in table.notes[-1]
    assert [each.outcome for each in bad_scan_findings(table.arrays, "id")] == ["inconclusive"]
    assert len(cohort.load(ids, bad_scans="keep").cells) == 13
    for wrong in ({"keep": ["12.nii"]}, {"keep": [best.code], "leave_out": [best.code]}):
        with pytest.raises(InputError, match="keep"):
            cohort.load(ids, **wrong)


@pytest.mark.parametrize(("size", "environment"), [(6, "site"), (12, None)])
def test_a_site_with_another_gain_and_contrast_is_no_fault(cohort, size, environment):
    scans = [scan**1.6 if n < size else scan for n, scan in enumerate(SOUND)]
    cohort.environment = environment
    table = cohort.load(write(cohort, scans), columns={"site": np.arange(36) < size})
    assert not found(table)
    clear, group = bad_scan_findings(table.arrays, "id")
    assert clear.outcome == "clear" and group.message.startswith(f"{size} of the 36")


def test_visits_of_one_person_become_one_unit_unless_a_subject_is_tagged(cohort):
    random = np.random.default_rng(5)
    visits = [head(person, random_pose(random)) + NOISE for person in (3, 8)]
    paths = [f"images/{id}.nii" for id in write(cohort, [*SOUND, *visits])]
    columns = {"person": [*range(36), 3, 8], "y": random.normal(size=38)}
    table = cohort.load(paths, subject=None, by_path=True, columns=columns)
    assert found(table) == dict.fromkeys(paths[36:], ("repeat", False))
    unit = bind(table, Roles(target="y"), Source(image_column="id")).data.unit
    assert (unit[36], unit[37], len(set(unit))) == (unit[3], unit[8], 36)
    assert "--subject" in bad_scan_findings(table.arrays, None)[0].advice
    assert not found(cohort.load(paths, subject="person", by_path=True, columns=columns))


def test_no_mask_is_flagged_for_being_small(cohort):
    masks = np.zeros((14, *SHAPE))
    for size, mask in enumerate(masks[:11]):
        mask[size : 2 * size + 1, 3 : 4 + size, 5 : 6 + size] = 1
    masks[11], masks[12] = masks[0], SOUND[0]
    table = cohort.load(write(cohort, masks))
    assert found(table) == {"12": ("modality", True), "13": ("empty", False)}


def test_a_scan_far_from_a_prepared_cohort_is_left_out_and_not_refused(cohort):
    ids = write(cohort, [head(n) for n in range(12)])
    cohort.add("03.nii", head(3), from_matvec(np.eye(3), [300, 0, 0]) @ AFFINE)
    assert found(cohort.load(ids)) == {"03": ("misaligned", True)}


@pytest.mark.parametrize("noise", [0, 0.1])
def test_simulated_images_whose_parts_vary_at_will_are_all_kept(cohort, noise):
    random, (x, y, z) = np.random.default_rng(0), np.indices((12, 36, 12))
    balls = [(x - 6) ** 2 + (y - at) ** 2 + (z - 6) ** 2 < 25 for at in (6, 18, 30)]
    scans = np.tensordot(random.random((50, 3)), balls, 1) + random.normal(0, noise, (50, *x.shape))
    table = cohort.load(write(cohort, scans))
    assert not found(table) and not table.arrays.registered
