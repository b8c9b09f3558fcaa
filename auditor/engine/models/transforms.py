"""The rows that a check of the inputs sees, when the study has transforms."""

from dataclasses import replace

import numpy as np

from auditor.api import Dataset, Encoder, Transform, assign_folds, format_names
from auditor.api.coded_columns import target_columns
from auditor.api.pipeline import fit_transforms, transformed
from auditor.api.stats import centre_within, fit_ridge
from auditor.engine.data.dependence import stricter_alpha
from auditor.engine.data.splits import training_rows
from auditor.engine.running.context import JobContext

_ROWS_FITTED = 5000
_LEAST_UNEXPLAINED = 0.05


def as_methods_see(data: Dataset, context: JobContext) -> Dataset:
    """The rows for a check of the inputs, after the study's transforms. It may lower
    `context.alpha`."""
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
    shown = replace(transformed(shown, steps), unlabelled=unlabelled)
    if any(context.registry.get(Transform, id).by_environment for id in ids):
        # It also takes out the chance differences between the environments' inputs. Those stay in
        # the outcome, whose means then differ as if the inputs explained none of it.
        unexplained = _unexplained_share(shown, context.seed)
        context.alpha = stricter_alpha(
            context.alpha, unexplained, max(1, len(data.environments) - 1)
        )
    return shown


def _unexplained_share(data: Dataset, seed: int) -> float:
    """Of the target's variance within environments, by a ridge regression on the covariates."""
    rows = data.sample(_ROWS_FITTED, seed)
    x = Encoder.fit(rows.x).transform(rows.x) if len(rows.x.columns) else np.zeros((len(rows), 1))
    x = centre_within(x, rows.environment).astype(np.float32)
    shares = [1.0]
    for values in target_columns(rows).values():
        y = centre_within(values, rows.environment)
        if y.any():
            shares.append(float(np.var(y - fit_ridge(x, y, 0).margin(x)[:, 0]) / y.var()))
    return max(_LEAST_UNEXPLAINED, min(shares))
