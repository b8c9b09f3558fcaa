"""Maps of where the model looks, with and without control."""

import numpy as np

from auditor.api import Dataset, Predictions, Volume, VolumeSlices
from auditor.api.voxel_grid import deviation_volume, map_factor, mean_volume
from auditor_plugins.checks.control.curves import link_scale


def sensitivity_maps(data: Dataset, refit: Predictions) -> VolumeSlices | None:
    """None unless the inputs are scans and the backbone gives gradients."""
    gradients = [fit.details["gradients"] for fit in refit.fits if "gradients" in fit.details]
    if data.arrays is None or not gradients:
        return None
    factor = map_factor(data.arrays.shape)
    mean = mean_volume(data.arrays, factor)
    uncontrolled, controlled = np.mean(gradients, axis=0) * deviation_volume(
        data.arrays, factor, mean
    )
    affine = np.eye(4) if data.arrays.affine is None else data.arrays.affine
    return VolumeSlices(
        title="Where the model looks",
        caption=(
            "The change in the model's score when one voxel rises by its standard deviation, "
            "averaged over scans and fits, on the cohort's mean scan. Regions that fade under "
            "control were read as signs of a confounder. The maps describe the models, and are no "
            "test of any region."
        ),
        background=Volume.pack("Mean scan", mean),
        overlays=(
            Volume.pack("Without control", uncontrolled),
            Volume.pack("With control", controlled),
            Volume.pack("Removed by control", uncontrolled - controlled),
        ),
        voxel_size=tuple(factor * np.linalg.norm(affine[:3, :3], axis=0)),
        scale=f"Change in the score ({link_scale(data)})",
    )
