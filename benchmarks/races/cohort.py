"""The stroke cohort from its files to the working grid, and whole audits of more and fewer scans.

The plain loop reads with nibabel and then calls the loader's own resampling, so the two differ only
in how they read, and in that the loader also matches, checks, hashes and stores the scans.
"""

import os
import statistics
import time
from pathlib import Path
from unittest.mock import patch

import nibabel
import numpy as np
import pandas as pd

from auditor.api import Roles, Source
from auditor.engine.data import loading
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.running.workers import usable_cores
from auditor.engine.study import Study
from auditor_plugins.loaders.nifti.grid import Grid
from auditor_plugins.loaders.nifti.resampling import resample
from benchmarks.races.timing import AUDITOR, faster, no_longer, run


def load(study, registry, cache):
    """Seconds until every volume is in memory, the volumes, and the table."""
    with patch.dict(os.environ, AUDITOR_CACHE=str(cache)):
        start = time.perf_counter()
        table = loading.load(study, registry, JobContext(study, registry, usable_cores()))
        volumes = table.arrays.read()
        return time.perf_counter() - start, volumes, table


def plain_loop(paths, grid):
    volumes = np.empty((len(paths), *grid.shape), np.float32)
    for volume, path in zip(volumes, paths, strict=True):
        image = nibabel.load(path)
        volume[:] = resample(np.asarray(image.dataobj), Grid(image.shape, image.affine), grid)[0]
    return volumes


def loading_lines(stroke, folder):
    source = Source(files=(stroke / "scans.tsv",), image_column="image")
    study, registry = Study(data=source, roles=Roles(target="nihss")), Registry()
    first, cached = [], []
    for cache in ("a", "b", "c"):
        first.append(load(study, registry, folder / cache)[0])
        taken, volumes, table = load(study, registry, folder / cache)
        cached.append(taken)
    paths = [path for _, path in table.matching.matched]
    start = time.perf_counter()
    expected = plain_loop(paths, Grid(table.arrays.shape, table.arrays.affine))
    theirs = time.perf_counter() - start
    np.testing.assert_allclose(volumes, expected, atol=1e-6)
    work, peer = f"Stroke cohort, {len(paths):,} files to working grid", "a nibabel loop"
    yield faster(f"{work}, the first time", statistics.median(first), peer, theirs, 2)
    yield faster("The same, from the cache", statistics.median(cached), peer, theirs, 20)


def scaling_line(stroke, folder):
    table = pd.read_csv(stroke / "scans.tsv", sep="\t", dtype=str).dropna(subset="nihss")
    few, taken = len(table) // 10, []
    for scans in (few, 10 * few):
        table.sample(scans, random_state=0).to_csv(folder / "scans.csv", index=False)
        images = ("--images", stroke, "--image-column", "image")
        roles = ("--target", "nihss", "--confounder", "age", "--confounder", "sex")
        roles += ("--environment", "scanner_model", "--out", folder / f"{scans}.pdf")
        taken.append(run(AUDITOR, "run", folder / "scans.csv", *images, *roles).seconds)
    work = f"Ten times the scans: a default audit of {10 * few} stroke masks, whole process"
    return no_longer(work, taken[1], f"{few} masks", taken[0], 12)


def race(folder):
    stroke = Path(os.environ["AUDITOR_DATA"], "stroke")
    yield from loading_lines(stroke, folder)
    yield scaling_line(stroke, folder)
