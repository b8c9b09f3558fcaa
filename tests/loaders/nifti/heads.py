"""Small heads that share an anatomy, differ in its details, and lie where they are told to."""

import numpy as np
from nibabel.affines import apply_affine, from_matvec
from scipy.ndimage import gaussian_filter, map_coordinates
from scipy.spatial.transform import Rotation

SHAPE = (20, 24, 22)
AFFINE = from_matvec(10 * np.eye(3), [-95, -115, -105])
EYE = (27, 42, 0)
"""Where a bright spot lies in every head, in mm."""
_WORLD = apply_affine(AFFINE, np.moveaxis(np.indices(SHAPE), 0, -1))


def _blob(points, centre, radii):
    return 1 / (1 + np.exp(6 * (np.linalg.norm((points - centre) / radii, axis=-1) - 1)))


def head(person, pose=None):
    """`pose` (4, 4) takes the anatomy to where it lies in the scan."""
    points = _WORLD if pose is None else apply_affine(np.linalg.inv(pose), _WORLD)
    outline = _blob(points, (0, 0, 10), (58, 76, 58)) + _blob(points, (0, -25, -55), (28, 28, 35))
    inner = 1 - 0.8 * _blob(points, (0, 10, 30), (14, 34, 12))
    inner += sum(1.2 * _blob(points, np.multiply(EYE, (side, 1, 1)), 16) for side in (1, -1))
    folds = gaussian_filter(np.random.default_rng(person).normal(size=SHAPE), 0.7)
    where = np.moveaxis(apply_affine(np.linalg.inv(AFFINE), points), -1, 0)
    texture = 1 + 0.35 * map_coordinates(folds, where, order=3, mode="nearest")
    return (300 * outline.clip(0, 1) * inner * texture).clip(0).astype(np.float32)


def random_pose(random):
    turn = Rotation.from_rotvec(random.uniform(-6, 6, 3), degrees=True).as_matrix()
    return from_matvec(turn, random.uniform(-10, 10, 3))


def raw_heads(count, seed=0):
    """Each in its own place, with its own gain."""
    random = np.random.default_rng(seed)
    return [head(n, random_pose(random)) * random.uniform(0.7, 1.4) for n in range(count)]


def write(cohort, scans, name="{:02}.nii"):
    """Returns the ids."""
    for number, scan in enumerate(scans):
        cohort.add(name.format(number), np.asarray(scan, np.float32), AFFINE)
    return [f"{number:02}" for number in range(len(scans))]
