"""The rows that a check of the inputs sees, when the study has transforms."""

from dataclasses import replace

import numpy as np

from auditor.api import Dataset, Transform, assign_folds, format_names
from auditor.api.pipeline import fit_transforms as fit_transforms
from auditor.api.pipeline import transformed as transformed
from auditor.engine.data.splits import training_rows
from auditor.engine.running.context import JobContext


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
