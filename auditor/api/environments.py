"""Two things about the environments that change what the other checks can say."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api.arrays import Floats
from auditor.api.dataset import Dataset

DETERMINED = 0.9
"""With this share of the target's variance between environments, too little is left within them."""


def share_between_environments(data: Dataset) -> float:
    """The share of the target's variance that lies between environments, adjusted for chance."""
    if len(data.environments) < 2:
        return 0.0
    targets: list[Floats] = [data.y.clip(*np.quantile(data.y, [0.01, 0.99]))]
    if data.classes:
        targets = [(data.y == code).astype(float) for code in range(len(data.classes))]
    sizes = np.bincount(data.environment).clip(1)
    means = [(np.bincount(data.environment, y) / sizes)[data.environment] for y in targets]
    within = sum(((y - mean) ** 2).sum() for y, mean in zip(targets, means, strict=True))
    total = sum(y.var(ddof=1) for y in targets)
    return float(1 - within / (len(data) - len(sizes)) / total) if total else 0.0


def with_unlabelled(data: Dataset) -> Dataset:
    """With the environments that have no outcomes after the others, for comparing inputs alone.

    Their rows' `y` is 0 and means nothing.
    """
    if (new := data.unlabelled) is None:
        return data
    arrays = None
    if data.arrays is not None and new.arrays is not None:
        arrays = replace(data.arrays, index=np.concatenate([data.arrays.index, new.arrays.index]))
    count = len(data.environments)
    added = tuple(range(count, count + len(new.environments)))
    return replace(
        data,
        x=pd.concat([data.x, new.x], ignore_index=True),
        z=pd.concat([data.z, new.z], ignore_index=True),
        arrays=arrays,
        environment=np.concatenate([data.environment, new.environment + count]),
        environments=data.environments + new.environments,
        unit=np.concatenate([data.subjects, new.unit + data.subjects.max() + 1]),
        row=np.concatenate([data.row, new.row]),
        y=np.concatenate([data.y, np.zeros(len(new), dtype=data.y.dtype)]),
        held_out=data.held_out + added if data.held_out else (),
        suspected_subject=None,
        subgroups=pd.DataFrame(),
        unlabelled=None,
    )
