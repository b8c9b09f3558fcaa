"""The inputs in which a shift is measured."""

import pandas as pd

from auditor.api import Context, Dataset
from auditor.api.environments import without_nested

_MOST_COMPONENTS = 64
_ROWS_PER_COMPONENT = 25


def measured_inputs(data: Dataset, context: Context) -> pd.DataFrame:
    """The covariates, and for scans their voxel components, learned without the target.

    A column nested in the environment is left out: it would differ entirely, and hide all else.
    """
    # Row numbers run on from one environment to the next, and would pass for a shift.
    ids = [each.column for each in data.identifiers if each.kind in ("counter", "row")]
    x = without_nested(data).x.drop(columns=ids, errors="ignore")
    if data.arrays is None:
        return x
    components = context.backbone("voxels").fit(data, context).transform(data)
    # The leading ones only: each more costs the estimator precision.
    components = components[:, : min(_MOST_COMPONENTS, max(8, len(data) // _ROWS_PER_COMPONENT))]
    context.note(
        f"Shift in the scans was measured on {components.shape[1]} leading voxel components."
    )
    stem = "voxel component"
    while any(str(name).startswith(stem) for name in x.columns):
        stem = f"scan {stem}"
    names = [f"{stem} {number + 1}" for number in range(components.shape[1])]
    return pd.concat([x, pd.DataFrame(components, columns=names, dtype=float)], axis=1)
