"""How often each kind of bad scan is found when planted among the IXI scans, and the false flags.

Each round spoils a few scans in each of the ways below, and loads the cohort as an audit would.
`--prepared` first registers and normalises the scans, as for a cohort in one standard space.
`--sites` instead gives a third of the scans another gain, bias field, contrast and noise.
`--stroke` counts the flags among the lesion masks, none of which is spoilt.
"""

import argparse
import os
import re
import tempfile
from collections import Counter
from pathlib import Path

import nibabel
import numpy as np
import pandas as pd
from nibabel.affines import from_matvec
from scipy import ndimage
from scipy.spatial.transform import Rotation

from auditor.api import Roles, Source
from auditor.engine.plugins.registry import Registry
from auditor.engine.running.context import JobContext
from auditor.engine.study import Study


def load(table, environment=None):
    source = Source(files=(table,), image_column="image")
    study = Study(data=source, roles=Roles(environment=environment))
    return JobContext(study, Registry()).load_table()


def direction(random):
    vector = random.normal(size=3)
    return vector / np.linalg.norm(vector)


def moved(voxels, random, degrees=0.0, voxels_away=0.0):
    turn = Rotation.from_rotvec(direction(random) * degrees, degrees=True).as_matrix()
    middle = (np.array(voxels.shape) - 1) / 2
    offset = middle - turn @ middle + direction(random) * voxels_away
    return ndimage.affine_transform(voxels, turn, offset, order=3).clip(0)


def head(voxels):
    return ndimage.binary_fill_holes(voxels > voxels.mean() / 2)


def bias_field(shape, random, strength):
    position = np.moveaxis(np.indices(shape), 0, -1) / shape * 2 - 1
    return np.exp(strength * (position @ direction(random) - np.square(position).mean(axis=-1)))


def noisy(voxels, random, share):
    """With Rician noise, as a share of the head's mean."""
    real, imaginary = random.normal(0, share * voxels[head(voxels)].mean(), (2, *voxels.shape))
    return np.hypot(voxels + real, imaginary)


def second_visit(voxels, random):
    lit = moved(voxels, random, 4, 0.7) * bias_field(voxels.shape, random, 0.1)
    return noisy(lit * random.uniform(0.8, 1.2), random, 0.02)


def inverted(voxels, random):
    """Fluid bright and white matter dark, as in a T2 scan."""
    top = np.quantile(voxels[head(voxels)], 0.98) * random.uniform(1, 1.3)
    return head(voxels) * (top - voxels).clip(0)


def saturated(voxels, random):
    return voxels.clip(None, np.quantile(voxels[head(voxels)], random.uniform(0.4, 0.9)))


SPOILERS = {
    "empty: all 0": lambda v, r: 0 * v,
    "empty: noise": lambda v, r: np.abs(r.normal(0, 10, v.shape)),
    "saturated: 10% to 60% of the head": saturated,
    "flipped: left and right": lambda v, r: v[::-1],
    "flipped: front and back": lambda v, r: v[:, ::-1],
    "flipped: top and bottom": lambda v, r: v[:, :, ::-1],
    "misaligned: turned 30° to 45°": lambda v, r: moved(v, r, degrees=r.uniform(30, 45)),
    "misaligned: moved 40 to 60 mm": lambda v, r: moved(v, r, voxels_away=r.uniform(40, 60) / 6),
    "misaligned: header off by 100 mm": lambda v, r: v,
    "modality: inverted contrast": inverted,
    "modality: a mask": lambda v, r: head(v),
    "modality: a label map": lambda v, r: np.digitize(v, np.quantile(v[head(v)], [0.02, 0.3, 0.7])),
    "intensity: 8 to 50 times brighter": lambda v, r: v * r.uniform(8, 50),
    "intensity: 8 to 50 times darker": lambda v, r: v / r.uniform(8, 50),
    "duplicate: a copy": lambda v, r: v,
    "duplicate: rescaled": lambda v, r: v * r.uniform(0.7, 1.4),
    "repeat: a second visit": second_visit,
}


def flags(folder, images, sites=None):
    """The verdict on each of these (voxels, affine)."""
    names = [f"{at:04}.nii" for at in range(len(images))]
    for name, (voxels, affine) in zip(names, images, strict=True):
        nibabel.save(nibabel.Nifti1Image(voxels.astype(np.float32), affine), folder / name)
    pd.DataFrame({"image": names, "site": sites}).to_csv(folder / "table.csv", index=False)
    return load(folder / "table.csv", None if sites is None else "site").arrays.review.verdicts


def plantings(folder, sound, seeds, kinds, each):
    found, named, lost, alarms = Counter(), Counter(), Counter(), []
    for seed in seeds:
        random, images, planted = np.random.default_rng(seed), list(sound), {}
        for at, kind in zip(random.permutation(len(sound)), each * kinds, strict=False):
            voxels, affine = sound[at]
            if "header" in kind:
                affine = from_matvec(np.eye(3), 100 * direction(random)) @ affine
            if kind.startswith(("duplicate", "repeat")):
                at = len(images)
                images.append(None)
            images[at], planted[at] = (SPOILERS[kind](voxels, random), affine), kind
        verdicts = flags(folder, images)
        alarms.append([v.fault for at, v in enumerate(verdicts) if v.fault and at not in planted])
        for at, kind in planted.items():
            found[kind] += verdicts[at].fault is not None
            named[kind] += verdicts[at].fault == kind.split(":")[0]
            lost[kind] += verdicts[at].unusable
    print(f"Of {each * len(seeds)} plantings: found, named rightly, left out")
    for kind in kinds:
        print(f"  {kind:40}{found[kind]:4}{named[kind]:4}{lost[kind]:4}")
    print("Sound scans flagged in each round:", alarms)


def another_site(folder, sound, seed):
    random = np.random.default_rng(seed)
    other = random.permutation(len(sound)) < len(sound) // 3
    field = bias_field(sound[0][0].shape, random, 0.4)
    images = [
        (noisy(5 * v.mean() * (v / v.mean()) ** 1.5 * field, random, 0.1) if far else v, affine)
        for (v, affine), far in zip(sound, other, strict=True)
    ]
    for sites, label in ((other, "tagged"), (None, "not tagged")):
        verdicts = flags(folder, images, sites)
        faults, shifted = [v.fault for v in verdicts if v.fault], sum(v.shifted for v in verdicts)
        print(f"Seed {seed}, site of {other.sum()} {label}: flagged {faults}, shifted {shifted}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, nargs="+", default=range(10))
    parser.add_argument("--kinds", default="", help="A regular expression that picks some.")
    parser.add_argument("--each", type=int, default=2, help="Plantings of a kind in each round.")
    for switch in ("--prepared", "--sites", "--stroke"):
        parser.add_argument(switch, action="store_true")
    options, data = parser.parse_args(), Path(os.environ["AUDITOR_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        os.environ["AUDITOR_CACHE"] = str(folder / "cache")
        if options.stroke:
            table = load(data / "stroke/scans.tsv")
            print(len(table.matching.reviewed), "masks; left out:", table.dropped)
            print(*(f"{s.path.name}: {s.summary}" for s in table.matching.flagged), sep="\n")
            return
        ids = pd.read_csv(data / "ixi/participants.csv")["MRID"]
        files = (nibabel.load(data / f"ixi/t1_6mm/{id}_T1.nii.gz") for id in ids)
        sound = [(f.get_fdata(), f.affine) for f in map(nibabel.as_closest_canonical, files)]
        print("Flagged with nothing planted:", [v.fault for v in flags(folder, sound) if v.fault])
        if options.prepared:
            arrays = load(folder / "table.csv").arrays
            sound = [(300 * volume, arrays.affine) for volume in arrays.read()]
        if options.sites:
            for seed in options.seeds:
                another_site(folder, sound, seed)
        else:
            kinds = [kind for kind in SPOILERS if re.search(options.kinds, kind)]
            plantings(folder, sound, options.seeds, kinds, options.each)


if __name__ == "__main__":
    main()
