from dataclasses import replace

import nibabel
import numpy as np
import pandas as pd
import pytest
from scipy.spatial.transform import Rotation

import auditor
from auditor.api import InputError, Regions
from auditor.engine.data.disclosure.inputs import rows_for_checks, voxel_limits
from auditor.testing import make_context, run_check
from auditor.testing.in_process import fit_requests
from auditor_plugins.checks.maps import Maps
from benchmarks.methods.simulation import Discs, render, with_scans
from methods.refit.discs import as_table

METHODS = ("refit", "uncontrolled")


def cohort(truth, folder, **roles):
    scans = render(truth, side=10)
    scans += 0.05 * np.random.default_rng(0).standard_normal(scans.shape, np.float32)
    return with_scans(as_table(truth, **roles), scans, folder / "scans.npy")


def maps_of(data):
    section = run_check(Maps(), data, METHODS)
    return section, {each.name: each.values for each in section.maps}


def by_disc(values):
    return values.reshape(10, 3, 10, -1).sum(axis=(0, 2)).squeeze()


def test_the_disc_that_only_shows_the_confounder_is_what_control_removed(tmp_path):
    data = cohort(Discs(effect=2).draw(2000, seed=0), tmp_path)
    voxel = np.arange(300, dtype=np.int32)
    names = ("a", "b", "c")
    regions = Regions(names, (10, 30, 1), voxel % 30 // 10, voxel, np.ones(300, "f4"), names)
    section, maps = maps_of(replace(data, arrays=replace(data.arrays, regions=regions)))
    plain, refit, removed = (by_disc(maps[name]) for name in ("uncontrolled", "refit", "removed"))
    assert plain[0] > 0.5 * plain[2] > 0 and abs(refit[0]) < 0.25 * refit[2]
    # E[2z | v₁, v₂] = 4 (v₁ + v₂) / 3, and each has a variance of 1 / 24.
    assert removed == pytest.approx(np.array([1, 1, 0]) * 4 / 3 / 24**0.5, abs=0.06)
    found = {m.feature: m.value for m in section.measures if m.name == "removed_region_effect"}
    assert list(found.values()) == pytest.approx(removed, abs=1e-5)
    figure, table = section.blocks
    assert [each.name for each in figure.overlays][-1] == table.columns[-1] == "Removed by control"


@pytest.mark.parametrize("kind", ["coin flip", "unseen cause", "no effect"])
def test_nothing_is_removed_for_a_confounder_that_confounds_nothing(kind, tmp_path):
    truth = Discs(effect=0, signal=4).draw(300, seed=0)
    truth["z"] = truth["v1"] - truth["z"] / 2 if kind == "no effect" else truth.index % 2
    truth["y"] += truth["z"] * (kind == "unseen cause")
    _, maps = maps_of(cohort(truth, tmp_path))
    assert np.linalg.norm(maps["removed"]) < 0.1 * np.linalg.norm(maps["uncontrolled"])


def test_a_site_that_goes_with_age_is_removed_where_it_shows(tmp_path):
    random = np.random.default_rng(0)
    age, first, third = random.normal(size=(3, 300))
    site = (age > 0) ^ (random.random(300) < 0.1)
    discs = {"v1": site + first / 10, "v2": 0.0, "v3": age + third}
    truth = pd.DataFrame({"age": age, "z": np.where(site, "b", "a"), **discs})
    removed = by_disc(maps_of(cohort(truth, tmp_path, target="age"))[1]["removed"])
    assert removed[0] > 0.3 and abs(removed[1]) < 0.01


def test_without_a_confounder_one_map_is_drawn_and_three_are_kept(tmp_path):
    section, maps = maps_of(cohort(Discs(signal=4).draw(200, seed=0), tmp_path, confounders=()))
    assert len(section.blocks[0].overlays) == 1 and not maps["removed"].any()
    assert maps["refit"].any() and (maps["refit"] == maps["uncontrolled"]).all()


def test_each_class_and_channel_has_a_volume(tmp_path):
    truth = Discs(signal=4, task="multiclass").draw(400, seed=0)
    scans = np.stack([0 * render(truth, side=10), render(truth, side=10)], axis=-1)
    data = with_scans(as_table(truth, task="multiclass"), scans, tmp_path / "scans.npy")
    section, maps = maps_of(replace(data, arrays=replace(data.arrays, channels=("T1w", "T2w"))))
    assert section.maps[0].volumes[:2] == ('class "0", T1w', 'class "0", T2w')
    third = by_disc(maps["refit"])[2]
    assert not third[::2].any() and third[1] < -0.5 < 0.5 < third[5]
    assert sum(each.title.startswith("Where") for each in section.blocks) == 4


def test_a_lesion_of_one_subject_leaves_no_outline(tmp_path):
    truth = Discs(signal=4).draw(100, seed=0)
    scans = render(truth, side=10)
    scans[truth["y"].argmax(), 0, 0] = 9
    data, context = with_scans(as_table(truth), scans, tmp_path / "scans.npy"), make_context()
    fit_requests(Maps(), data, METHODS, context)
    assert Maps().run(data, context).maps[0].values[0, 0].any()
    section = Maps().run(rows_for_checks(data, voxel_limits(data)), context)
    assert not any(each.values[0, 0].any() for each in section.maps)


def test_files_and_figure_lie_where_the_effect_is_in_oblique_scans_stored_as_las(tmp_path):
    random, shape, voxel = np.random.default_rng(0), (14, 12, 10), (3, 8, 6)
    affine = np.diag([-3.0, 3, 4, 1])
    affine[:3, :3] = Rotation.from_euler("xz", [15, -20], degrees=True).as_matrix() @ affine[:3, :3]
    affine[:3, 3] = 30, -20, 10
    table = pd.DataFrame({"y": random.normal(size=60), "file": [f"{n}.nii" for n in range(60)]})
    spot = np.exp(-np.sum((np.indices(shape).T - voxel).T ** 2, axis=0) / 2)
    for y, file in table.itertuples(index=False):
        values = (y * spot + random.normal(0, 0.05, shape)).astype(np.float32)
        nibabel.Nifti1Image(values, affine).to_filename(tmp_path / file)
    table.to_csv(tmp_path / "table.csv", index=False)
    study = {"target": "y", "image_column": "file", "checks": "data"}
    report = auditor.audit(tmp_path / "table.csv", maps=tmp_path / "new/maps", **study)

    files = sorted((tmp_path / "new/maps").iterdir())
    assert [file.name for file in files] == [
        f"{n}.nii.gz" for n in ("refit", "removed", METHODS[1])
    ]
    image, planted = nibabel.load(files[0]), nibabel.affines.apply_affine(affine, voxel)
    peak = np.unravel_index(image.get_fdata().argmax(), image.shape)
    assert image.get_data_dtype() == np.float32
    for placed in (image.get_sform(), image.get_qform()):
        assert nibabel.affines.apply_affine(placed, peak) == pytest.approx(planted, abs=1e-3)
    (section,) = (each for each in report.sections if each.check == "maps")
    figure = section.blocks[0]
    drawn = figure.origin + np.multiply(figure.peaks()[0], figure.voxel_size)
    assert (np.abs(drawn - planted) < figure.voxel_size).all() and not section.maps

    with pytest.raises(InputError, match="not a folder"):
        auditor.audit(tmp_path / "table.csv", maps=tmp_path / "table.csv", **study)
    with pytest.raises(InputError, match="made of scans"):
        auditor.audit(table, target="y", maps=tmp_path)
