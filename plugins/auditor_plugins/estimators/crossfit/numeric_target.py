"""One fold's models for a numeric target, which is never binned.

p(e|x,y) blends two models: Bayes' rule with a location and a scale for each environment, and a
direct prediction of the environment from x and y. Trees then correct what the blend gets wrong.
"""

import numpy as np
from scipy.optimize import minimize

from auditor.api import Floats
from auditor.api.stats import (
    Spline,
    log_probabilities,
    log_softmax,
    margin_from_logs,
    relative_weights,
)
from auditor_plugins.estimators.crossfit.fold import Fold, FoldRows, TargetFit, bounded_log_ratio
from auditor_plugins.shared.learner import Inputs, Learned
from auditor_plugins.shared.trees import TreeInputs

_DEGREES_OF_FREEDOM = 20
_NEIGHBOURS = 5
_DRAWS = 6
# E √|Z| = 2^¼ Γ(¾) / √π
_MEAN_ROOT_OF_NORMAL = 0.822


def fit_numeric_target(fold: Fold) -> TargetFit:
    train, test = fold.train, fold.test
    on_train, on_test = _locate(fold)
    direct = fold.learner.fit(train.x.beside(train.y), train.environment, fold.environments)
    weights = _weights(fold, on_train.log_ratios(train.y, direct))

    def blend(rows: _LocationScale, y: Floats) -> Floats:
        return margin_from_logs(log_softmax(rows.given_x + rows.log_ratios(y, direct) @ weights))

    inputs, blended = on_train.inputs(train.y), blend(on_train, train.y)
    trees = fold.learner.boost(inputs, train.environment, fold.environments, blended)

    def given_xy(y: Floats) -> Floats:
        return log_probabilities(trees.added_to(blend(on_test, y), on_test.inputs(y)))

    # Other rows' residuals stand in for draws from p(y|x), to centre the direction given x.
    residual = (test.y - on_test.mean) / on_test.spread
    rng = np.random.default_rng(fold.learner.seed)
    # Evenly spaced points on the cumulative weights pick each row as often as its weight says.
    edges = relative_weights(test.weight, len(residual)).cumsum()
    pool = residual[np.searchsorted(edges, np.arange(len(residual)) + 0.5)]
    draws = (on_test.mean + on_test.spread * rng.permutation(pool) for _ in range(_DRAWS))
    usual = sum(bounded_log_ratio(given_xy(y), fold.given_x) for y in draws) / _DRAWS
    observed = given_xy(test.y)
    shuffled = rng.permutation(len(test.y))
    rank = np.argsort(shuffled[np.argsort(test.y[shuffled], kind="stable")])
    given_y_on_train, given_y = _given_value(fold)
    return TargetFit(
        given_y=given_y,
        given_xy=observed,
        residuals=np.column_stack([residual, np.abs(residual)]).clip(-5, 5),
        concept_direction=bounded_log_ratio(observed, fold.given_x) - usual,
        strata=rank // _NEIGHBOURS,
        on_train=fold.training_gains(
            given_y_on_train, log_probabilities(trees.added_to(blended, inputs))
        ),
    )


class _LocationScale:
    """The model at these rows' inputs, ready for any y."""

    def __init__(
        self, rows: FoldRows, given_x: Floats, means: Floats, spreads: Floats, prior: Floats
    ) -> None:
        self._x, self.given_x = rows.x, given_x
        self._means, self._spreads = means, spreads
        # Unlike `mean`, this does not bend where the inputs point to one environment.
        self._within = means @ np.exp(prior)
        chances = np.exp(given_x)
        self.mean = (chances * self._means).sum(axis=1)
        apart = self._means - self.mean[:, None]
        self.spread = np.sqrt((chances * (self._spreads**2 + apart**2)).sum(axis=1))

    def log_ratios(self, y: Floats, direct: Learned) -> Floats:
        """(rows, environments, 2): what each of the two models would add to log p(e|x)."""
        # Student's t, so that one outlier is not taken as proof of its environment.
        squares = ((y[:, None] - self._means) / self._spreads) ** 2
        tail = (_DEGREES_OF_FREEDOM + 1) / 2 * np.log1p(squares / _DEGREES_OF_FREEDOM)
        gain = log_probabilities(direct.margin(self._x.beside(y))) - self.given_x
        return np.stack([-np.log(self._spreads) - tail, gain], axis=-1)

    def inputs(self, y: Floats) -> TreeInputs:
        residual = (y - self.mean) / self.spread
        return self._x.trees.beside(y, y - self._within, residual, np.abs(residual))


def _locate(fold: Fold) -> tuple[_LocationScale, _LocationScale]:
    """The mean and spread of y given x and e, at the training rows and at the test rows."""
    train, test = fold.train, fold.test
    means, test_means = map(np.hstack, fold.by_environment(train.y, 0))
    # The root of a distance is nearly normal, so least squares learns it from fewer rows.
    roots = np.sqrt(np.abs(train.y - means[np.arange(len(means)), train.environment]))
    typical = max(float(np.average(roots, weights=train.weight)), 1e-3)
    spreads, test_spreads = (
        (typical * np.hstack(margins).clip(0.45) / _MEAN_ROOT_OF_NORMAL) ** 2
        for margins in fold.by_environment(roots / typical, 0)
    )
    return (
        _LocationScale(train, fold.given_x_on_train, means, spreads, fold.prior),
        _LocationScale(test, fold.given_x, test_means, test_spreads, fold.prior),
    )


def _weights(fold: Fold, log_ratios: Floats) -> Floats:
    """How far to trust each of the two models, chosen on the validation rows."""
    rows = fold.learner.validation
    given_x, log_ratios = fold.given_x_on_train[rows], log_ratios[rows]
    truth = np.arange(rows.sum()), fold.train.environment[rows]
    counted = fold.learner.effective_weights[rows]
    # The direct model has seen these rows' environments, and looks better on them than it is by
    # about one nat for each parameter. Akaike's correction takes that back.
    optimism = fold.train.x.linear.shape[1] * (fold.environments - 1) * rows.mean()
    start = np.array([0.7, 0.0])

    def loss(weights: Floats) -> float:
        prior = 2 * ((weights - start) ** 2).sum() + optimism * weights[1]
        return float(prior - (counted * log_softmax(given_x + log_ratios @ weights)[truth]).sum())

    return np.asarray(minimize(loss, start, bounds=[(0, 1.5), (0, 1)], method="L-BFGS-B").x)


def _given_value(fold: Fold) -> list[Floats]:
    """log p(e|y) on the training rows and on the test rows."""
    spline = Spline.fit(fold.train.y, knots=6)

    def inputs(y: Floats) -> Inputs:
        basis = np.column_stack([y, spline.design(y)]).astype(np.float32)
        return Inputs(basis, TreeInputs(basis[:, :1].copy(), ("q",)))

    learned = fold.learner.fit(inputs(fold.train.y), fold.train.environment, fold.environments)
    return [log_probabilities(learned.margin(inputs(rows.y))) for rows in (fold.train, fold.test)]
