"""A generated imaging cohort, in which age shows in the scans and also affects the outcome."""

from pathlib import Path

import numpy as np
import pandas as pd

from auditor.engine.files import write_atomically

_SHAPE = (24, 28, 24)
_VOXEL_MM = 6.0


def write_cohort(folder: Path, people: int = 900) -> Path:
    """Scans in `folder`/scans, and the participants table, whose path is returned.

    Age darkens the middle of the head. It also raises the symptom score by itself, except at West,
    whose score is adjusted for age. The disease darkens a patch on the left, and is the only thing
    in the scan that affects the score.
    """
    import nibabel

    table = folder / "participants.tsv"
    scans = folder / "scans"
    scans.mkdir(parents=True, exist_ok=True)
    rng = np.random.default_rng(0)
    site = rng.choice(["North", "South", "West"], people)
    age = rng.normal(np.select([site == "North", site == "South"], [55, 67], 61), 11).round()
    aged = (age - 61) / 12
    disease = 0.3 * aged + rng.normal(size=people)
    ventricles = aged + 0.8 * rng.normal(size=people)
    ids = [f"sub-{number + 1:03}" for number in range(people)]
    symptoms = rng.normal(20 + 3 * disease + 4 * aged * (site != "West"), 2.5).round(1)
    rows = pd.DataFrame({"participant_id": ids, "site": site, "age": age, "symptoms": symptoms})
    content = rows.to_csv(sep="\t", index=False).encode()
    if table.exists() and table.read_bytes() == content:
        return table

    x, y, z = np.meshgrid(*(np.linspace(-1, 1, side) for side in _SHAPE), indexing="ij")
    head = 1 / (1 + np.exp(25 * (np.sqrt(x**2 + y**2 + z**2) - 0.88)))
    middle = np.exp(-(x**2 / 0.04 + y**2 / 0.14 + (z - 0.1) ** 2 / 0.04))
    patch = np.exp(-((x + 0.5) ** 2 + (y + 0.1) ** 2 + (z + 0.25) ** 2) / 0.035)
    affine = np.diag([_VOXEL_MM] * 3 + [1.0])
    affine[:3, 3] = -_VOXEL_MM * (np.array(_SHAPE) - 1) / 2
    for id, wide, ill in zip(ids, ventricles, disease, strict=True):
        tissue = 180 - (70 + 18 * wide) * middle - (30 + 15 * ill) * patch
        scan = (head * (tissue + rng.normal(0, 4, _SHAPE))).clip(0, 255).astype(np.uint8)
        nibabel.save(nibabel.Nifti1Image(scan, affine), scans / f"{id}_T1w.nii.gz")

    write_atomically(table, content)
    return table
