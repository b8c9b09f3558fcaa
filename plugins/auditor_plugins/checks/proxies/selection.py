"""Chooses the proxies on half of the subjects, and measures them on the other half.

A candidate must inform the target within environments. A site identifier removes all concept shift
and helps nowhere new. It says nothing within an environment, so it is no candidate; nor do a
covariate's site-specific codes or blanks enter its number.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import special

from auditor.api import CheckContext, Dataset, Estimate, Floats, Ints, Mask
from auditor.api.coded_columns import CodedColumn, target_columns
from auditor.api.stats import (
    BITS_PER_NAT,
    assign_folds,
    bounded_bits,
    centre_within,
    column_means,
    count_distinct,
    effective_units,
    fit_ridge,
    gapless,
    log_probabilities,
    near_normal,
    orthonormal,
    prediction_from_margin,
    relative_weights,
    standard_deviation,
    sum_by,
    weights_at,
)

_CHANCE_OF_A_FALSE_CANDIDATE = 0.01
# A number stays a straight line unless its curve is clearly better.
_CURVATURE_P = 0.001
# Indicators this large all but escape the ridge's penalty.
_INTERCEPT_SCALE = 3.0
_MOST_LEFT_OUT = 5
_MOST_DROPPED = 0.02


@dataclass(frozen=True)
class Selection:
    causal: list[str]
    """Those tagged causal that are in these rows, and so in the model from the start."""
    chosen: list[str]
    gains: list[Estimate]
    """Bits that each removes, after those before it."""
    total: Estimate
    remaining: list[Estimate]
    """Concept shift before any is added, and after each."""
    errors: list[Estimate]
    """In new environments, at the same steps."""
    no_credit: list[str]
    """Not seen to inform the target within environments, or to remove any more shift."""


def select_proxies(
    data: Dataset, group: Ints, most: int, minimum: float, context: CheckContext
) -> Selection:
    """The covariates tagged causal are in the model from the start."""
    y = data.y if data.classes else near_normal(data.y, data.weight)
    targets = np.column_stack(list(target_columns(replace(data, y=y)).values()))
    rows = _WithinEnvironments(targets, gapless(data.environment), gapless(data.unit), data.weight)
    learn = assign_folds(data.unit, 2, context.seed, group) == 0

    columns = CodedColumn.each_of(data.x)
    base = [c for c in columns if c.name in data.roles.causal and len(c.basis)]
    others = [c for c in columns if c.name not in data.roles.causal]
    given = rows.numbers(base, learn)
    candidates = base + rows.informative(others, given)
    numbers = np.hstack([given, rows.numbers(candidates[len(base) :], learn)])
    order = _rank_forwards(numbers[learn], len(base), rows.take(learn), most, minimum)

    x = numbers[:, [*range(len(base)), *order]].astype(np.float32)
    halves = _Halves(y, len(data.classes), group, data.unit, learn, data.weight)
    scores, errors = [], []
    for step in range(len(order) + 1):
        inputs = x[:, : len(base) + step]
        scores.append(halves.concept_scores(inputs))
        errors.append(_new_environment_error(inputs, data, ~learn, context))
        context.progress((step + 1) / (len(order) + 1))
    chosen = [candidates[at].name for at in order]
    unranked = {c.name for c in candidates} if len(order) == most else set(chosen)
    return Selection(
        causal=[c.name for c in base],
        chosen=chosen,
        gains=[halves.mean(before - after) for before, after in pairwise(scores)],
        total=halves.mean(scores[0] - scores[-1]),
        remaining=[halves.remaining(each) for each in scores],
        errors=errors,
        no_credit=[c.name for c in others if c.name not in unranked],
    )


@dataclass(frozen=True)
class _WithinEnvironments:
    """Regressions within environments. `targets` is (n, k): the target or class indicators."""

    targets: Floats
    environment: Ints
    unit: Ints
    weights: Floats | None

    def take(self, rows: Mask) -> "_WithinEnvironments":
        codes = self.environment[rows], self.unit[rows]
        return _WithinEnvironments(self.targets[rows], *codes, weights_at(self.weights, rows))

    @cached_property
    def root(self) -> Floats:
        """(n, 1). Times this, rows make a weighted regression a plain one."""
        return np.sqrt(relative_weights(self.weights, len(self.unit)))[:, None]

    def centred(self, values: Floats) -> Floats:
        """(n, k), less their environment's mean and times `root`."""
        return np.asarray(self.root * centre_within(values, self.environment, self.weights))

    def informative(self, columns: list[CodedColumn], given: Floats) -> list[CodedColumn]:
        """Those that depend on the target given the environment and the (n, k) `given`."""
        # Directions in which standardised values hardly vary are left out.
        floor = 1e-6 * len(given)
        known = orthonormal(self.centred(given), floor)
        residuals = self.centred(self.targets)
        residuals -= known @ (known.T @ residuals)

        def p_value(terms: Floats) -> float:
            within = self.centred(terms)
            directions = orthonormal(within - known @ (known.T @ within), floor)
            if not directions.shape[1]:
                return 1.0
            statistic = max(self._statistic(directions, residual) for residual in residuals.T)
            return float(special.chdtrc(directions.shape[1], statistic) * residuals.shape[1])

        def least(column: CodedColumn) -> float:
            straight = [column.linear[:1].T] if column.numbers is not None else []
            return 2 * min(map(p_value, [column.basis.T, *straight]))

        return [c for c in columns if least(c) * len(columns) < _CHANCE_OF_A_FALSE_CANDIDATE]

    def _statistic(self, directions: Floats, residual: Floats) -> float:
        """Chi-squared, by the more cautious of the plain and the subject-robust variance."""
        totals = sum_by(directions * residual[:, None], self.unit)
        score = totals.sum(axis=0)
        robust = score @ np.linalg.lstsq(totals.T @ totals, score)[0]
        plain = ((self.root[:, 0] * residual) ** 2).mean()
        return float(min(robust, score @ score / (plain + 1e-12)))

    def numbers(self, columns: list[CodedColumn], learn: Mask) -> Floats:
        """(n, columns): each one's value, or its effect in the `learn` rows, standardised."""
        rows = self.take(learn)
        targets = rows.centred(rows.targets)
        targets /= np.sqrt((targets**2).mean(axis=0)) + 1e-12
        units = effective_units(rows.unit, rows.weights)

        def fit(terms: Floats) -> tuple[Floats, float]:
            x = rows.centred(terms[learn])
            # The ridge leaves a direction that varies only between environments at zero.
            slopes = np.linalg.solve(x.T @ x + 1e-3 * len(x) * np.eye(x.shape[1]), x.T @ targets)
            explained = ((x @ slopes) ** 2).mean(axis=0)
            return terms @ slopes[:, explained.argmax()], units * float(explained.max())

        numbers = np.zeros((len(learn), len(columns)))
        for at, column in enumerate(columns):
            numbers[:, at], explained = fit(column.basis.T)
            if column.numbers is not None:
                beyond = explained - fit(column.linear[:1].T)[1]
                if beyond < special.chdtri(max(1, len(column.basis) - 1), _CURVATURE_P):
                    numbers[:, at] = column.linear[0]
        numbers -= column_means(numbers, self.weights)
        return np.asarray(numbers / (standard_deviation(numbers, self.weights) + 1e-12))


def _rank_forwards(
    numbers: Floats, given: int, rows: _WithinEnvironments, most: int, minimum: float
) -> list[int]:
    """Columns of `numbers` in order of choice. The first `given` are in the model already.

    I(Y;E|S) − I(Y;E|S,X) = I(Y;X|S) − I(Y;X|S,E): what X says about the target over all rows, less
    what it says within environments. Partial correlations give both for every candidate at once.
    """
    joined = np.hstack([numbers, rows.targets])
    count = numbers.shape[1]
    centred = (
        rows.root * (joined - column_means(joined, rows.weights)),
        rows.centred(joined),
    )
    scatters = [values.T @ values / len(values) for values in centred]
    order: list[int] = []
    for step in range(min(count, given + most)):
        best = step
        if step >= given:
            pooled, within = (_bits(scatter, count) for scatter in scatters)
            gains = pooled - within
            gains[order] = -np.inf
            best = int(gains.argmax())
            if gains[best] < minimum:
                break
        order.append(best)
        scatters = [s - np.outer(s[best], s[best]) / (s[best, best] + 1e-9) for s in scatters]
    return order[given:]


def _bits(scatter: Floats, count: int) -> Floats:
    """What each of the first `count` variables says about the others, if all were normal."""
    across, targets = scatter[:count, count:], scatter[count:, count:]
    explained = (across @ np.linalg.pinv(targets, rtol=1e-6, hermitian=True) * across).sum(axis=1)
    share = explained / (scatter.diagonal()[:count] + 1e-6)
    return np.asarray(-np.log2(1 - share.clip(0, 0.999)) / 2)


@dataclass(frozen=True)
class _Halves:
    """`y` is the class or the standardised target. `group` has no gaps."""

    y: NDArray[Any]
    classes: int
    group: Ints
    unit: Ints
    learn: Mask
    weights: Floats | None

    def concept_scores(self, x: NDArray[np.float32]) -> Floats:
        """log₂ p(y|x,e) − log₂ Σₑ p(e|x) p(y|x,e), for each row outside `learn`."""
        learn, groups = self.learn, int(self.group.max()) + 1
        copies = len(self.unit) / count_distinct(self.unit)
        weights = weights_at(self.weights, learn)
        ridge = partial(fit_ridge, weights=weights, rows_per_unit=copies)
        membership = ridge(x[learn], self.group[learn], groups, rough=True)
        given_x = log_probabilities(membership.margin(x[~learn]))

        indicators = np.eye(groups, dtype=np.float32) * _INTERCEPT_SCALE
        design = np.hstack([indicators[self.group], x])
        model = ridge(design[learn], self.y[learn], self.classes)
        levels = indicators @ model.coefficients[:groups]
        common = x[~learn] @ model.coefficients[groups:] + model.intercept
        y, rows = self.y[~learn], np.arange(len(common))
        if self.classes:
            likelihood = np.column_stack(
                [log_probabilities(common + level)[rows, y] for level in levels]
            )
        else:
            squares = (self.y - model.margin(design)[:, 0])[learn] ** 2
            variance = max(1e-3, np.average(squares, weights=weights))
            likelihood = -((y[:, None] - common - levels.T) ** 2) / (2 * variance)
        own = likelihood[rows, self.group[~learn]]
        return bounded_bits(own - special.logsumexp(likelihood + given_x, axis=1))

    def mean(self, scores: Floats) -> Estimate:
        return Estimate.mean(scores, self.unit[~self.learn], weights_at(self.weights, ~self.learn))

    def remaining(self, scores: Floats) -> Estimate:
        """Their mean as an amount of information, which is never negative."""
        found = self.mean(scores)
        # The ridge shrinks differences within about two standard errors to nothing, which leaves
        # scores with no spread. Each such level is worth up to 2²/2n nats.
        levels = int(self.group.max()) * max(1, self.classes - 1)
        units = effective_units(self.unit[self.learn], weights_at(self.weights, self.learn))
        unseen = 2 * levels / units * BITS_PER_NAT
        lift = max(0.0, -found.value)
        high = found.high + lift + unseen
        return replace(found, value=found.value + lift, low=max(0.0, found.low), high=high)


def _new_environment_error(
    x: NDArray[np.float32], data: Dataset, scored: Mask, context: CheckContext
) -> Estimate:
    """Log loss or squared error of a pooled linear model, on `scored` rows of left-out places."""
    classes, copies = len(data.classes), data.rows_worth_one
    rows, predictions = [], []
    for left_out in _left_out(data, context):
        inside = np.isin(data.environment, left_out)
        test = np.flatnonzero(inside & scored)
        train = ~np.isin(data.subjects, data.subjects[inside])
        if (~train & ~inside).mean() > _MOST_DROPPED:
            # Who reaches a second site may depend on the outcome, and who is scored does not.
            train = ~inside & ~np.isin(data.subjects, data.subjects[scored])
        if train.any() and len(test):
            weights = weights_at(data.weight, train)
            model = fit_ridge(
                x[train], data.y[train], classes, weights=weights, rows_per_unit=copies
            )
            rows.append(test)
            predictions.append(prediction_from_margin(model.margin(x[test]), classes))
    if not rows:
        return Estimate.undefined("no environment could be left out")
    scores = context.score(data.take(np.concatenate(rows)), np.concatenate(predictions))
    return scores[data.task.proper_loss]


def _left_out(data: Dataset, context: CheckContext) -> list[Sequence[int]]:
    """The environments to leave out in turn. After a transform there are no splits to follow."""
    if context.splits:
        return list(dict.fromkeys(s.left_out for s in context.splits if s.kind == "ood"))
    if data.held_out:
        return [data.held_out]
    return [range(first, len(data.environments), _MOST_LEFT_OUT) for first in range(_MOST_LEFT_OUT)]
