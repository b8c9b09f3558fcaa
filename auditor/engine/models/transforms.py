"""Fits a chain of transforms on training rows, and applies it to any rows."""

from collections.abc import Sequence
from dataclasses import replace
from typing import TypeVar

import numpy as np

from auditor.api import Dataset, FittedTransform, Rows, Transform, assign_folds, format_names
from auditor.engine.data.splits import training_rows
from auditor.engine.running.context import JobContext

AnyRows = TypeVar("AnyRows", bound=Rows)


def fit_transforms(
    ids: Sequence[str], train: Dataset, context: JobContext
) -> tuple[list[FittedTransform], Dataset]:
    """Each is fitted on the output of the one before. Also returns the last one's output."""
    steps = []
    for id in ids:
        steps.append(context.create(Transform, id).fit(train, context))
        train = transformed(train, steps[-1:])
    return steps, train


def transformed(rows: AnyRows, steps: Sequence[FittedTransform]) -> AnyRows:
    """No step sees these rows' target, and only the covariates and arrays can change."""
    for step in steps:
        new = step.apply(rows.without_target() if isinstance(rows, Dataset) else rows)
        if len(new.x) != len(rows) or not np.array_equal(new.row, rows.row):
            raise ValueError(f"{type(step).__name__} must return its rows, in their order.")
        x = new.x.reset_index(drop=True).rename(columns=str)
        rows = replace(rows, x=x, arrays=new.arrays)
    return rows


def as_methods_see(data: Dataset, context: JobContext) -> Dataset:
    """The rows for a check of the inputs, after the study's transforms."""
    ids, train = context.study.transforms, training_rows(data)
    shown = data
    if any(context.registry.get(Transform, id).learns_from_target for id in ids):
        # On the rows that it learned from, a transform would hide the very shift that is sought.
        train = train[assign_folds(data.unit[train], 2, context.seed, data.environment[train]) == 0]
        shown = data.take(~np.isin(np.arange(len(data)), train))
        context.note(
            f"For the checks of the inputs, {format_names(ids)} learned from half of the training "
            f"rows. Those checks saw the other {len(shown):,} rows."
        )
    steps, _ = fit_transforms(ids, replace(data, unlabelled=None).take(train), context)
    unlabelled = data.unlabelled and transformed(data.unlabelled, steps)
    return replace(transformed(shown, steps), unlabelled=unlabelled)
