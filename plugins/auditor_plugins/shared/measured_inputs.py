"""The inputs in which a shift is measured."""

import pandas as pd

from auditor.api import Context, Dataset

_MOST_COMPONENTS = 64
_ROWS_PER_COMPONENT = 25


def measured_inputs(data: Dataset, context: Context) -> pd.DataFrame:
    """The covariates, and for scans their voxel components, learned without the target."""
    if data.arrays is None:
        return data.x
    components = context.backbone("voxels").fit(data, context).transform(data)
    # The leading ones only: each more costs the estimator precision.
    components = components[:, : min(_MOST_COMPONENTS, max(8, len(data) // _ROWS_PER_COMPONENT))]
    context.note(
        f"Shift in the scans was measured on {components.shape[1]} leading voxel components."
    )
    x = pd.concat([data.x, pd.DataFrame(components, dtype=float)], axis=1)
    return x.set_axis([str(position) for position in range(x.shape[1])], axis=1)
