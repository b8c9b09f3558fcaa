import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from auditor.api.voxel_grid import CoarseGrid
from auditor.testing import make_context
from benchmarks.methods.simulation import Discs, render, with_scans
from methods.refit.discs import as_table


def cohort(rows, folder, noise=0.05):
    truth = Discs().draw(rows, seed=0)
    scans = render(truth, side=7, depth=5)
    scans += 100 + noise * np.random.default_rng(0).standard_normal(scans.shape, np.float32)
    return with_scans(as_table(truth), scans, folder / "scans.npy"), scans


def components(data, **settings):
    context = make_context(settings={"voxels": settings})
    return context.backbone("voxels").fit(data, context)


@pytest.mark.parametrize("rows", [25, 400])
def test_streamed_components_match_an_exact_svd(rows, tmp_path, monkeypatch):
    data, scans = cohort(rows, tmp_path)
    monkeypatch.setattr("auditor_plugins.backbones.voxels._BATCH_MEGABYTES", 0)
    found = components(data, components=30).transform(data)
    flat = scans.reshape(rows, -1).astype(float)
    left, sizes, _ = np.linalg.svd(flat - flat.mean(axis=0), full_matrices=False)
    exact = left[:, :3] * sizes[:3] / sizes[0] * np.sqrt(rows)
    assert np.abs(found[:, :3]) == pytest.approx(np.abs(exact), abs=2e-3)


def test_covariates_follow_the_components(tmp_path):
    data, _ = cohort(50, tmp_path)
    data = replace(data, x=data.z)
    features = components(data, components=4).transform(data)
    assert features.shape == (50, 5)
    assert np.corrcoef(features[:, -1], data.z["z"])[0, 1] > 0.999


def test_identical_scans_give_a_constant_feature(tmp_path):
    data, scans = cohort(30, tmp_path)
    np.save(data.arrays.path, np.zeros_like(scans))
    assert not components(data).transform(data).any()


def test_blocks_are_averaged_up_to_a_ragged_edge():
    volumes = np.random.default_rng(0).random((2, 7, 4, 1))
    grid = CoarseGrid.within((7, 4, 1), 6)
    coarse = grid.coarsen(volumes)
    assert coarse.shape == (2, *grid.blocks) == (2, 3, 2, 1)
    for x, y in np.ndindex(3, 2):
        block = volumes[:, 3 * x : 3 * x + 3, 3 * y : 3 * y + 3]
        assert coarse[:, x, y, 0] == pytest.approx(block.mean(axis=(1, 2, 3)))
    weights = coarse[1]
    fine = grid.spread(weights)
    assert (volumes[0] * fine).sum() == pytest.approx((coarse[0] * weights).sum())


@pytest.mark.parametrize("backbone", ["voxels", "cnn"])
def test_the_gradient_matches_a_finite_difference(backbone, tmp_path):
    data, scans = cohort(40, tmp_path)
    settings = {"voxels": {"most_voxels": 200}, "cnn": {"most_voxels": 200, "steps": 2}}
    context = make_context(settings=settings)
    fitted = context.backbone(backbone).fit(data, context)
    before = fitted.transform(data)
    weights = np.ones(before.shape[1])
    gradient = fitted.gradient(data, weights)
    step = 0.002 * np.sign(gradient, dtype=np.float32)
    np.save(data.arrays.path, scans + step)
    change = ((fitted.transform(data) - before) @ weights).mean()
    assert change == pytest.approx((gradient * step).sum(), rel=0.05)


def test_registering_and_checking_need_no_torch():
    modules = "backbones", "methods.refit", "checks.control", "checks.control.section"
    code = "".join(f"import auditor_plugins.{name}\n" for name in modules)
    code += "import sys; sys.exit('torch' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
