"""An ordinal outcome's grades as classes: a rare grade's odds can double and leave the mean."""

from dataclasses import replace

import numpy as np

from auditor.api import Dataset, Task, count_units
from auditor.api.stats import FEWEST_UNITS
from auditor_plugins.checks.shift.means import MOST_CLASSES


def grades_as_classes(data: Dataset) -> Dataset | None:
    """With the rarest grades joined to a neighbour, until all are common and few enough to compare.

    None for any other kind of target, or if only one class would be left.
    """
    if data.task != "ordinal":
        return None
    grades, position = np.unique(data.y, return_inverse=True)
    units, starts = count_units(data.unit, position), np.arange(len(grades))
    while len(starts) > 1:
        sizes = np.add.reduceat(units, starts)
        rarest = int(sizes.argmin())
        if sizes[rarest] >= FEWEST_UNITS and len(starts) <= MOST_CLASSES:
            break
        below, _, above = np.r_[np.inf, sizes, np.inf][rarest : rarest + 3]
        starts = np.delete(starts, rarest + int(above < below))
    if len(starts) == 1:
        return None
    names = [data.grades[int(grade)] if data.grades else f"{grade:g}" for grade in grades]
    ends = np.r_[starts[1:], len(grades)] - 1
    classes = tuple(
        names[first] if first == last else f"{names[first]} to {names[last]}"
        for first, last in zip(starts, ends, strict=True)
    )
    task = Task("binary" if len(classes) == 2 else "multiclass", classes)
    return replace(data, y=starts.searchsorted(position, "right") - 1, task=task, classes=classes)
