"""What checks need to know of the environments, and how to bring them into a comparison."""

from dataclasses import replace

import numpy as np
import pandas as pd

from auditor.api.arrays import Ints
from auditor.api.coded_columns import target_columns
from auditor.api.dataset import Dataset
from auditor.api.stats import (
    FEWEST_UNITS,
    centre_within,
    count_distinct,
    count_units,
    relative_weights,
)

DETERMINED = 0.9
"""With this share of the target's variance between environments, too little is left within them."""


def share_between_environments(data: Dataset) -> float:
    """The share of the target's variance that lies between environments, adjusted for chance."""
    if len(data.environments) < 2:
        return 0.0
    targets = np.column_stack(list(target_columns(data, len(data.classes)).values()))
    if not data.classes:
        targets = targets.clip(*np.quantile(targets, [0.01, 0.99]))
    free = max(1, len(data) - count_distinct(data.environment))
    weight = relative_weights(data.weight, len(data))
    within, total = (
        weight @ (centre_within(targets, group, data.weight) ** 2).sum(axis=1) / freedom
        for group, freedom in ((data.environment, free), (0 * data.environment, len(data) - 1))
    )
    return float(1 - within / total) if total else 0.0


def environment_groups(
    data: Dataset, most: int = 12, fewest: int = FEWEST_UNITS
) -> tuple[Ints, list[str], bool]:
    """Each environment's group, the groups' names, and whether none had to be merged.

    Up to `most` with `fewest` units stand alone, held-out ones first. The rest are merged.
    """
    units = count_units(data.unit, data.environment)
    present = np.flatnonzero(units)
    ranked = sorted(present, key=lambda code: (code not in data.held_out, -units[code]))
    own = sorted([code for code in ranked if units[code] >= fewest][:most])
    group = np.full(len(units), len(own))
    group[own] = np.arange(len(own))
    rest = [data.environments[code] for code in present if code not in own]
    names = [data.environments[code] for code in own]
    return group, [*names, rest[0] if len(rest) == 1 else "(other environments)"], len(rest) < 2


def without_nested(data: Dataset) -> Dataset:
    """Without the inputs that are only finer names for the environment."""
    return replace(data, x=data.x.drop(columns=list(data.nested), errors="ignore"))


def with_unlabelled(data: Dataset) -> Dataset:
    """With the environments that have no outcomes after the others, for comparing inputs alone.

    Their rows' `y` is 0 and means nothing.
    """
    if (new := data.unlabelled) is None:
        return data
    arrays = None
    if data.arrays is not None and new.arrays is not None:
        arrays = data.arrays.followed_by(new.arrays)
    count = len(data.environments)
    added = tuple(range(count, count + len(new.environments)))
    weight = None
    if data.weight is not None or new.weight is not None:
        weight = np.concatenate([relative_weights(each.weight, len(each)) for each in (data, new)])
    return replace(
        data,
        weight=weight,
        follow_up=None,
        x=pd.concat([data.x, new.x], ignore_index=True),
        z=pd.concat([data.z, new.z], ignore_index=True),
        arrays=arrays,
        environment=np.concatenate([data.environment, new.environment + count]),
        environments=data.environments + new.environments,
        unit=np.concatenate([data.clusters, new.unit + data.clusters.max() + 1]),
        row=np.concatenate([data.row, new.row]),
        y=np.concatenate([data.y, np.zeros(len(new), dtype=data.y.dtype)]),
        held_out=data.held_out + added if data.held_out else (),
        suspected_subject=None,
        ungrouped=None,
        dates=pd.DataFrame(),
        time=None,
        subgroups=pd.DataFrame(),
        unlabelled=None,
    )
