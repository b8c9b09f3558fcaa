"""Which cohorts are registered and normalised, and that the result is true and repeatable."""

import nibabel
import numpy as np
import pytest
from nibabel.affines import apply_affine, from_matvec

from auditor.api import InputError, ModelState
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.registration import Miniature, Registrar
from tests.loaders.nifti.heads import AFFINE, EYE, SHAPE, head, random_pose, raw_heads, write

RAW = raw_heads(12)


def eye_of(volume, affine, near=EYE):
    """The centre of the brightest voxels within 30 mm of that place."""
    world = apply_affine(affine, np.moveaxis(np.indices(volume.shape), 0, -1))
    close = volume * (np.linalg.norm(world - near, axis=-1) < 30)
    return np.average(world.reshape(-1, 3), 0, (close - 0.8 * close.max()).clip(0).ravel())


@pytest.mark.parametrize("rigid", [False, True])
def test_a_known_pose_is_found_to_a_fifth_of_a_voxel(rigid):
    grid, random = Grid(SHAPE, AFFINE), np.random.default_rng(1)
    registrar = Registrar(Miniature.of(head(0), grid, 10), np.ones(SHAPE), rigid)
    truth = random_pose(random) @ np.diag([1, 1, 1, 1] if rigid else [1.08, 0.93, 1, 1])
    scan = Miniature.of(3 * head(0, truth), grid, 10)
    pose, misfit = registrar.register(scan, [registrar.centred(scan)])
    places = [EYE, (-40, -50, 40), (0, 0, 0)]
    np.testing.assert_allclose(apply_affine(pose, places), apply_affine(truth, places), atol=2)
    assert misfit < 0.01
    assert not rigid or np.linalg.det(pose) == pytest.approx(1)


def test_raw_scans_come_to_lie_on_one_another_where_the_inputs_do(cohort):
    ids = write(cohort, RAW)
    table, plain = cohort.load(ids), cohort.load(ids, registration="none", normalise="none")
    np.testing.assert_array_equal(plain.arrays.read(), RAW)
    notes = " ".join(table.notes)
    assert table.arrays.registered and "registered (affine)" in notes and "normalised" in notes

    eyes = np.array([eye_of(volume, table.arrays.affine) for volume in table.arrays.read()])
    before = np.array([eye_of(volume, AFFINE) for volume in RAW])
    assert eyes.std(axis=0).max() < 2.5 < 4 < before.std(axis=0).min()
    np.testing.assert_allclose(eyes.mean(axis=0), np.median(before, axis=0), atol=5)
    assert np.ptp(np.log(table.arrays.read().mean(axis=(1, 2, 3)))) < 0.15


def test_a_new_scan_is_registered_alone_and_as_in_training(cohort):
    ids = write(cohort, RAW)
    trained = cohort.load(ids)
    far = from_matvec(np.eye(3), [400, 0, 0]) @ AFFINE
    cohort.add("77.nii", 2 * RAW[3], far)
    alone = cohort.load(["03"], preparation=trained.preparation).arrays.read()[0]
    np.testing.assert_array_equal(alone, trained.arrays.read()[3])
    elsewhere = cohort.load(["77", "01"], preparation=trained.preparation).arrays.read()[0]
    np.testing.assert_allclose(elsewhere, alone, atol=0.02)


def test_a_model_from_before_registration_gets_its_scans_as_they_are(cohort):
    ids = write(cohort, [*RAW[:-1], 0 * RAW[0]])
    settings = {"session": None, "normalise": "none", "grid": [*SHAPE, *AFFINE[:3].ravel()]}
    early = ModelState({"settings": settings | {"values": "intensities"}, "kind": {}}, {})
    for table in (cohort.load(ids, preparation=early), cohort.load(ids, grid=settings["grid"])):
        np.testing.assert_array_equal(table.arrays.read()[:-1], RAW[:-1])
        assert len(table.cells) == len(RAW) and table.arrays.review is None


UNTOUCHED = {
    "aligned": ([head(n) * (1 + n / 10) for n in range(12)], "{:02}_T1w.nii"),
    "masks": ([scan > 150 for scan in RAW], "{:02}.nii"),
    "labels": ([np.digitize(scan, [100, 250]) for scan in RAW], "{:02}.nii"),
    "fractions": ([scan / 1000 for scan in RAW], "{:02}.nii"),
    "hounsfield": ([4 * scan - 1000 for scan in RAW], "{:02}.nii"),
    "named map": (RAW, "{:02}_T1map.nii"),
    "named space": (RAW, "sub-{:02}_space-MNI152_T1w.nii"),
}


@pytest.mark.parametrize("kind", UNTOUCHED)
def test_what_is_not_raw_stays_as_it_is(cohort, kind):
    scans, name = UNTOUCHED[kind]
    table = cohort.load(write(cohort, scans, name))
    np.testing.assert_array_equal(table.arrays.read(), scans)
    assert not table.arrays.registered and not table.matching.flagged


def test_a_header_in_mni_space_is_believed_until_the_user_overrules_it(cohort):
    for number, scan in enumerate(RAW):
        image = nibabel.Nifti1Image(scan, AFFINE)
        image.set_sform(AFFINE, "mni")
        nibabel.save(image, cohort.folder / f"{number}.nii")
    table = cohort.load(range(12))
    assert not table.arrays.registered and "standard space" in " ".join(table.notes)
    assert cohort.load(range(12), registration="rigid").arrays.registered


def test_the_users_own_model_gets_nothing_done_unasked(cohort):
    ids, cohort.models = write(cohort, RAW), (cohort.root / "net.onnx",)
    table = cohort.load(ids)
    np.testing.assert_array_equal(table.arrays.read(), RAW)
    assert "your own model" in " ".join(table.notes) and "flipped" in table.arrays.review.sought


def test_scans_are_brought_into_the_space_of_a_given_template(cohort):
    ids, away = write(cohort, RAW), np.array([30, -200, 50])
    typical = np.mean([head(n) for n in range(90, 96)], axis=0)
    path = cohort.add("template.nii", typical, from_matvec(np.eye(3), away) @ AFFINE)
    arrays = cohort.load(ids, template_file=str(path)).arrays
    found = eye_of(arrays.read().mean(axis=0), arrays.affine, EYE + away)
    np.testing.assert_allclose(found, eye_of(typical, AFFINE) + away, atol=4)

    cohort.add("template.nii", np.random.default_rng(0).random(SHAPE), AFFINE)
    with pytest.raises(InputError, match="does not look like their average"):
        cohort.load(ids, template_file=str(path))


def test_masks_cannot_be_registered(cohort):
    with pytest.raises(InputError, match="cannot be registered"):
        cohort.load(write(cohort, UNTOUCHED["masks"][0]), registration="affine")


def test_voxel_space_ignores_where_the_headers_put_the_images(cohort):
    for number in (1, 2):
        cohort.add(f"{number}.nii", RAW[0], from_matvec(np.diag([-2.0, 2, 2]), [number * 7, 0, 0]))
    np.testing.assert_array_equal(
        cohort.load([1, 2], space="voxels").arrays.read(), [RAW[0][::-1]] * 2
    )
