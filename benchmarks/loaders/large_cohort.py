"""A default audit of many scans at the working grid of a head, with its time and peak memory.

The scans are generated on 46 × 55 × 46 voxels of 4 mm, in one space. Memory is the largest sum of
resident sizes over the command's processes, which counts shared pages in each.
"""

import argparse
import tempfile
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd

from benchmarks.methods.refit_cohorts import run_command

SHAPE = (46, 55, 46)


def write_cohort(folder, count):
    random = np.random.default_rng(0)
    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in SHAPE), indexing="ij")
    head = (x**2 + y**2 + z**2 < 0.8).astype(np.float32)
    middle = np.exp(-(x**2 / 0.04 + y**2 / 0.14 + z**2 / 0.04)).astype(np.float32)
    patch = np.exp(-((x + 0.5) ** 2 + y**2 + (z + 0.25) ** 2) / 0.035).astype(np.float32)
    age, disease, noise = random.normal(size=(3, count))
    names = [f"{row}.nii" for row in range(count)]
    for name, old, ill in zip(names, age.tolist(), disease.tolist(), strict=True):
        tissue = 180 - (70 + 12 * old) * middle - (30 + 10 * ill) * patch
        scan = head * (tissue + random.integers(-15, 16, SHAPE, np.int8))
        image = nibabel.Nifti1Image(scan.clip(0, 255).astype(np.uint8), np.diag([4.0, 4, 4, 1]))
        nibabel.save(image, folder / name)
    rows = pd.DataFrame({"image": names, "age": age, "y": disease + age + noise})
    rows.to_csv(folder / "table.csv", index=False)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scans", type=int, default=5000)
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        write_cohort(folder, parser.parse_args().scans)
        roles = ["--target", "y", "--confounder", "age", "--image-column", "image"]
        run_command(folder, folder / "table.csv", *roles)


if __name__ == "__main__":
    main()
