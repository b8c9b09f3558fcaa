"""One fold's models for a class target: p(e|y) from counts, and p(e|x,y) by Bayes' rule."""

import numpy as np

from auditor.api import Floats
from auditor.api.stats import log_chances, normalise
from auditor_plugins.estimators.crossfit.by_environment import ByEnvironment
from auditor_plugins.estimators.crossfit.fold import Fold, TargetTerms, bounded_log_ratio


def class_terms(fold: Fold) -> TargetTerms:
    train, test, classes = fold.train, fold.test, fold.classes
    model = ByEnvironment(fold, train.y, classes)
    # log p(y|x,e), as (rows, classes, environments).
    likelihood = np.empty((len(test.y), classes, fold.environments), dtype=np.float32)
    for code, margin in enumerate(model.margins(test.x)):
        likelihood[:, :, code] = log_chances(margin)

    given_x = fold.given_x.astype(np.float32)[:, None, :]
    chances = np.exp(likelihood + given_x).sum(axis=2)
    given_xy = normalise(likelihood + given_x)
    direction = bounded_log_ratio(given_xy, given_x)
    rows = np.arange(len(test.y))
    own = np.arange(len(train.y)), train.y
    on_train = np.column_stack([log_chances(margin)[own] for margin in model.margins(train.x)])
    given_class = _given_class(fold)
    return TargetTerms(
        given_y=given_class[test.y],
        given_xy=given_xy[rows, test.y],
        residuals=np.eye(classes)[test.y] - chances,
        concept_direction=direction[rows, test.y] - np.einsum("ic,ice->ie", chances, direction),
        strata=test.y,
        given_y_on_train=given_class[train.y],
        given_xy_on_train=normalise(on_train + fold.given_x_on_train),
    )


def _given_class(fold: Fold) -> Floats:
    """log p(e|y) as (classes, environments), each class pulled towards p(e) by a few rows."""
    counts = np.zeros((fold.classes, fold.environments))
    np.add.at(counts, (fold.train.y, fold.train.environment), 1)
    strength = fold.environments * fold.learner.rows_per_unit
    return normalise(np.log(counts + strength * np.exp(fold.prior)))
