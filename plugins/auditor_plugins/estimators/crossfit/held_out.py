"""Cross-fitting: every row's chances of each environment, from models that never saw it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from auditor.api import Context, Floats, Ints, Sample, assign_folds
from auditor_plugins.estimators.crossfit.class_target import class_terms
from auditor_plugins.estimators.crossfit.fold import Fold
from auditor_plugins.estimators.crossfit.numeric_target import numeric_terms


@dataclass(frozen=True)
class HeldOut:
    """Every row's results from the fold that did not train on it."""

    fold: Ints
    prior: Floats
    given_x: Floats
    given_y: Floats
    given_xy: Floats
    residuals: Floats
    concept_direction: Floats
    strata: Ints
    columns: Ints
    """How many columns the row's linear models had."""
    on_train: Floats
    """(rows, 3): the mean gains from y, from x and from both on that fold's training rows."""


def cross_fit(sample: Sample, folds: int, context: Context) -> HeldOut:
    # Balanced on E alone. Balancing on Y too would copy chance differences into every fold.
    numbers = assign_folds(sample.unit, folds, context.seed, sample.environment)
    # Small models share cores badly, so the folds run side by side.
    at_once, threads = folds if context.threads > 1 else 1, max(1, context.threads // folds)

    def held_out(number: int) -> dict[str, Any]:
        test = numbers == number
        fold = Fold(sample, test, context.seed, threads)
        terms = class_terms(fold) if sample.discrete else numeric_terms(fold)
        each = np.ones(test.sum(), dtype=int)
        on_train = terms.given_y_on_train, fold.given_x_on_train, terms.given_xy_on_train
        gains = [gain(logs, fold.prior[None], fold.train.environment).mean() for logs in on_train]
        return {
            "given_y": terms.given_y,
            "given_xy": terms.given_xy,
            "residuals": terms.residuals,
            "concept_direction": terms.concept_direction,
            "on_train": each[:, None] * gains,
            "fold": each * number,
            "prior": each[:, None] * fold.prior,
            "given_x": fold.given_x,
            "strata": terms.strata * folds + number,
            "columns": each * fold.train.x.linear.shape[1],
        }

    parts = []
    with threadpool_limits(threads), ThreadPoolExecutor(at_once) as pool:
        for part in pool.map(held_out, range(folds)):
            parts.append(part)
            context.progress(len(parts) / folds)
    order = np.argsort(np.argsort(numbers, kind="stable"))
    return HeldOut(**{k: np.concatenate([part[k] for part in parts])[order] for k in parts[0]})


def gain(logs: Floats, prior: Floats, environment: Ints) -> Floats:
    """In bits. A thousandth of the prior is mixed in, to bound the cost of a confident mistake."""
    ratio = np.exp((logs - prior)[np.arange(len(logs)), environment])
    return np.asarray(np.log2(0.999 * ratio + 0.001))
