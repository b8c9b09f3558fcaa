"""Affine registration of the IXI scans, beside SimpleITK's, and the R² for age that each leads to.

Both register the same files to the loader's template, within one mask, and put them on its working
grid. Making the template is timed for neither. Each has one thread, and the times are the CPU's:
scans this small are best shared out between cores whole. The volumes of both are then normalised
alike, and given to one ridge regression on the same folds.
"""

import json
import os
import time
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from scipy.ndimage import binary_dilation
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold, cross_val_predict
from threadpoolctl import threadpool_limits

from auditor_plugins.loaders.nifti.contents import normalised
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.headers import open_cases
from auditor_plugins.loaders.nifti.planning import make_plan
from auditor_plugins.loaders.nifti.registration import Miniature
from auditor_plugins.loaders.nifti.resampling import resample
from auditor_plugins.loaders.nifti.settings import NiftiSettings
from auditor_plugins.loaders.nifti.template import Template
from benchmarks import peers
from benchmarks.races.timing import Line, faster, run, seconds

SEEDS = range(5)


@threadpool_limits.wrap(1)
def by_loader(paths, template, grid):
    """The seconds of registering, those from files to volumes, and the volumes."""
    start, registering, volumes = time.process_time(), 0, []
    for (scan,) in open_cases([(path,) for path in paths], NiftiSettings()):
        voxels = scan.file.read()
        registering -= time.process_time()
        small = Miniature.of(voxels, scan.grid, Miniature.voxel_size(template.mean.grid))
        pose = template.place(small, np.eye(4)).pose
        registering += time.process_time()
        moved = Grid(scan.grid.shape, np.linalg.solve(pose, scan.grid.affine))
        volumes.append(resample(voxels, moved, grid)[0])
    return registering, time.process_time() - start, volumes


def by_simpleitk(paths, template, grid, folder):
    mean = template.mean
    mask = binary_dilation(mean.foreground, iterations=2) & (template.trust > 0)
    for name, values, affine in (
        ("template.nii", mean.values, mean.grid.affine),
        ("mask.nii", mask.astype(np.uint8), mean.grid.affine),
        ("grid.nii", np.zeros(grid.shape, np.float32), grid.affine),
    ):
        nibabel.save(nibabel.Nifti1Image(values, affine), folder / name)
    (folder / "scans.json").write_text(json.dumps([str(path) for path in paths]))
    taken = run(*peers.command("simpleitk", "simpleitk_affine.py"), folder).answer
    return *taken, np.load(folder / "volumes.npy")


def unexplained(volumes, age):
    """(scans,): each one's squared error when it is held out, over the variance of age."""
    voxels = np.array([normalised(each, None, "mean").ravel() for each in volumes], dtype=float)
    # A ridge regression needs only their inner products, which these coordinates keep.
    squares, axes = np.linalg.eigh(voxels @ voxels.T)
    rotated, ridge = axes * np.sqrt(squares.clip(0)), RidgeCV(np.logspace(-1, 5, 13))
    folds = (KFold(5, shuffle=True, random_state=seed) for seed in SEEDS)
    errors = [cross_val_predict(ridge, rotated, age, cv=each) - age for each in folds]
    return np.square(errors).mean(axis=0) / age.var()


def race(folder):
    ixi = Path(os.environ["AUDITOR_DATA"], "ixi")
    people = pd.read_csv(ixi / "participants.csv").sort_values("MRID")
    paths = [ixi / f"t1_6mm/{id}_T1.nii.gz" for id in people["MRID"]]
    settings = NiftiSettings(registration="affine")
    plan, tensors = make_plan(
        open_cases([(path,) for path in paths], settings), settings, False, []
    )
    template = Template.restore(plan.channels[0].anatomy, tensors, 0, rigid=False)
    grid = Grid(plan.shape, np.array(plan.affine))
    ours, our_whole, our_volumes = by_loader(paths, template, grid)
    theirs, their_whole, their_volumes = by_simpleitk(paths, template, grid, folder)

    yield faster(f"Affine registration of {len(paths)} IXI scans", ours, "SimpleITK", theirs, 5)
    work, beside = "The same, with reading and resampling", f"SimpleITK, {seconds(their_whole)}"
    yield Line(work, seconds(our_whole), beside, f"{their_whole / our_whole:.1f}× faster", "", None)
    own, other = (unexplained(v, people["Age"].to_numpy()) for v in (our_volumes, their_volumes))
    gain, error = np.mean(other - own), np.std(other - own, ddof=1) / np.sqrt(len(paths))
    scores = f"{1 - own.mean():.3f}", f"SimpleITK, {1 - other.mean():.3f}"
    result = f"{gain:+.3f}, standard error {error:.3f}"
    yield Line("R² for age from those volumes", *scores, result, "no worse", bool(gain >= 0))
