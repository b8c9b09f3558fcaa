"""Cross-fitting: every row's chances of each environment, from models that never saw it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import Context, Floats, Ints, Sample, assign_folds
from auditor.api.stats import log_probabilities, log_softmax
from auditor_plugins.estimators.crossfit.fold import Fold, TargetFit, bounded_log_ratio
from auditor_plugins.estimators.crossfit.numeric_target import fit_numeric_target
from auditor_plugins.shared.learner import Inputs


@dataclass(frozen=True)
class CrossFitted(TargetFit):
    """Every row's results from the fold that did not train on it."""

    fold: Ints
    prior: Floats
    given_x: Floats
    columns: Ints
    """How many columns the row's linear models had."""


def cross_fit(sample: Sample, folds: int, context: Context) -> CrossFitted:
    # Balanced on E alone. Balancing on Y too would copy chance differences into every fold.
    numbers = assign_folds(sample.unit, folds, context.seed, sample.environment)
    # The coding of columns looks at no target or environment, so every fold can use the same one.
    x = Inputs.encode(sample.x)
    # Small models share cores badly, so the folds run side by side.
    at_once, threads = folds if context.threads > 1 else 1, max(1, context.threads // folds)

    def held_out(number: int) -> dict[str, Any]:
        test = numbers == number
        fold = Fold(sample, x, test, context.seed, threads)
        fit = _fit_class_target(fold) if sample.discrete else fit_numeric_target(fold)
        each = np.ones(test.sum(), dtype=int)
        return vars(fit) | {
            "fold": each * number,
            "prior": each[:, None] * fold.prior,
            "given_x": fold.given_x,
            "strata": fit.strata * folds + number,
            "columns": each * fold.train.x.linear.shape[1],
        }

    parts = []
    with threadpool_limits(threads), ThreadPoolExecutor(at_once) as pool:
        for part in pool.map(held_out, range(folds)):
            parts.append(part)
            context.progress(len(parts) / folds)
    order = np.argsort(np.argsort(numbers, kind="stable"))
    return CrossFitted(**{k: np.concatenate([part[k] for part in parts])[order] for k in parts[0]})


def _fit_class_target(fold: Fold) -> TargetFit:
    """p(e|y) comes from counts, and p(e|x,y) from p(y|x,e) by Bayes' rule."""
    train, test, classes = fold.train, fold.test, fold.classes
    margins, test_margins = fold.by_environment(train.y, classes)
    # log p(y|x,e), as (rows, classes, environments).
    likelihood = np.empty((len(test.y), classes, fold.environments), dtype=np.float32)
    for code, margin in enumerate(test_margins):
        likelihood[:, :, code] = log_probabilities(margin)

    given_x = fold.given_x.astype(np.float32)[:, None, :]
    chances = np.exp(likelihood + given_x).sum(axis=2)
    given_xy = log_softmax(likelihood + given_x)
    direction = bounded_log_ratio(given_xy, given_x)
    rows = np.arange(len(test.y))
    own = np.arange(len(train.y)), train.y
    on_train = np.column_stack([log_probabilities(margin)[own] for margin in margins])
    given_xy_on_train = log_softmax(on_train + fold.given_x_on_train)

    # Each class is pulled towards p(e) by a few rows.
    counts = np.zeros((classes, fold.environments))
    np.add.at(counts, (train.y, train.environment), fold.learner.effective_weights)
    strength = fold.environments * fold.learner.rows_per_unit
    given_class = log_softmax(np.log(counts + strength * np.exp(fold.prior)))
    return TargetFit(
        given_y=given_class[test.y],
        given_xy=given_xy[rows, test.y],
        residuals=np.eye(classes)[test.y] - chances,
        concept_direction=direction[rows, test.y] - np.einsum("ic,ice->ie", chances, direction),
        strata=test.y,
        on_train=fold.training_gains(given_class[train.y], given_xy_on_train),
    )
