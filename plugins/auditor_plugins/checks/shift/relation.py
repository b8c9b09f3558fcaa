"""How the outcome differs between groups at the same inputs: in its level, and in each slope.

One model predicts the outcome from the inputs, and another the group. A test is biased only by the
product of their errors, so a curve under covariate shift is not taken for a change. Where a linear
model is right, the tests are its score tests.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd

from auditor.api import Context, Dataset, Floats, Ints, count_distinct
from auditor.api.coded_columns import target_columns
from auditor.api.stats import (
    Link,
    apply_link,
    design_effect,
    fit_ridge,
    gapless,
    inverse_link,
    kish_size,
    link_slope,
    log_probabilities,
    near_normal,
    relative_weights,
    sum_by,
)
from auditor_plugins.checks.shift.differences import Differences, Scale, Term
from auditor_plugins.checks.shift.groups import Groups
from auditor_plugins.checks.shift.means import MOST_CLASSES, InputTerms
from auditor_plugins.checks.shift.score_tests import ScoreTests, squares_by_unit
from auditor_plugins.shared.learner import Inputs, Learner
from auditor_plugins.shared.redraws import noise_weights

_SUBJECTS_PER_COLUMN = 5
# Under a penalty of 1, a column this large has a prior standard deviation of 3 in its effect. That
# only keeps the odds finite in a group with no events.
_UNPENALISED = 3.0
# In standard deviations. Both models are at their worst in the tails.
_FURTHEST = 3.0
_Z_TO_REFIT = 3.0
# Every test here rests on the one model of the outcome, so its trees can afford short steps.
_CAREFUL_STEP = 0.15


def relation_differences(
    x: pd.DataFrame, inputs: InputTerms, data: Dataset, code: Ints, groups: Groups, context: Context
) -> list[Differences]:
    """The levels, and then the slopes if any input varies. `code` is each row's group."""
    unit, link = gapless(data.unit), data.task.link if data.classes else "identity"
    y = data.y if data.classes else near_normal(data.y, data.weight)
    targets = target_columns(replace(data, y=y), MOST_CLASSES)
    encoded = Inputs.encode(x)
    learner = Learner.of(unit, data.task.strata(y), context.seed, 1, data.weight)
    # What this model overfits costs no validity, so a day's rows need not count as one.
    of_outcome = replace(learner, rows_per_unit=data.rows_per_subject, step=_CAREFUL_STEP)
    margins = of_outcome.fit(encoded, y, len(data.classes)).fitted
    if len(data.classes) > 2:
        margins = apply_link(np.exp(log_probabilities(margins))[:, np.array([*targets])], "logit")
    # Trees for every group would take most of the time, and one flexible model is enough.
    of_group = replace(learner, fewest_for_trees=len(x) + 1).fit(encoded, code, len(groups))
    chances = np.exp(log_probabilities(of_group.fitted))

    linear = inputs.standardised
    furthest = np.where(inputs.is_share, np.inf, _FURTHEST)
    bounded = np.ascontiguousarray(linear.clip(-furthest, furthest))
    rows = _Rows(
        linear, bounded, code, chances, unit, data.weight, data.rows_per_subject, groups, link
    )
    each = [rows.compare(y, margin) for y, margin in zip(targets.values(), margins.T, strict=True)]
    residuals, levels, slopes = (np.concatenate(part, axis=-1) for part in zip(*each, strict=True))

    tests = ScoreTests(code, chances, unit, data.weight, data.task.strata(y))
    scale: Scale = "odds_ratio" if data.classes else "difference"
    outcomes = [None if at is None else data.classes[at] for at in targets]
    terms = tuple(Term(outcome=outcome) for outcome in outcomes)
    level = Differences(
        "concept", scale, groups, terms, levels[0], levels[1], tests.levels(residuals)
    )
    complete = not data.classes or count_distinct(data.y) <= MOST_CLASSES
    if not inputs.terms:
        return [replace(level, complete=complete)]
    p_values = [
        tests.columns(residual[:, None] * _centred(bounded, rows.weights * residual**2))
        for residual in residuals.T
    ]
    terms = tuple(replace(term, outcome=outcome) for outcome in outcomes for term in inputs.terms)
    p_value = min(1, len(each) * min(p_values))
    slope = Differences("slope", scale, groups, terms, slopes[0], slopes[1], p_value)
    return [replace(level, complete=complete), slope]


def _centred(values: Floats, weights: Floats) -> Floats:
    return np.asarray(values - weights @ values / max(weights.sum(), 1e-12))


@dataclass(frozen=True)
class _Regression:
    """A linear or logistic regression on top of a margin, with next to no penalty."""

    design: Floats
    coefficients: Floats
    margin: Floats
    residual: Floats
    sampling: Floats
    """The rows' sampling weights, with a mean of 1."""
    weight: Floats
    """Times the slope of the mean in the margin."""
    spread: Floats
    """The variance of each weighted residual that the model implies, for a noise of 1."""

    @classmethod
    def fit(cls, design: Floats, y: Floats, rows: "_Rows", offset: Floats) -> Self:
        single, link, sampling = design.astype(np.float32), rows.link, rows.weights
        ridge = fit_ridge(
            single, y, 0, link=link, weights=rows.sampling, offset=offset[:, None], penalty=1.0
        )
        margin = offset + ridge.margin(single)[:, 0]
        mean = inverse_link(margin, link)
        weight = sampling * link_slope(mean, link)
        again = noise_weights(sampling, y, mean, rows.code) if link == "logit" else sampling
        return cls(
            design, ridge.coefficients[:, 0], margin, y - mean, sampling, weight, weight * again
        )

    def contrasts(self, of_last: Floats, unit: Ints, noise: float) -> Floats:
        """(2, contrasts): values and errors, for weights (contrasts, k) on the last k columns.

        An error is the larger of the model's, for a variance of `noise`, and the units' own.
        """
        rooted = _centred(self.design, self.weight) * np.sqrt(self.weight)[:, None]
        information = rooted.T @ rooted + np.eye(rooted.shape[1])
        contrasts = np.pad(of_last, ((0, 0), (len(information) - of_last.shape[1], 0)))
        solved = np.linalg.solve(information, contrasts.T)
        pull = _centred(self.design @ solved, self.weight)
        totals = sum_by(pull, unit, self.sampling * self.residual)
        # Each residual is smaller for the fit's having seen it, most so in a group of few units.
        squares = totals**2
        units = squares.sum(axis=0) ** 2 / (squares**2).sum(axis=0).clip(1e-300)
        observed = squares.sum(axis=0) * (1 + 1 / (3 * units).clip(1))
        # The second term is the prior's part. With equal weights the sum is cᵀ I⁻¹ c.
        implied = self.spread @ pull**2 + (solved**2).sum(axis=0)
        variance = np.maximum(noise * implied, observed)
        return np.stack([contrasts @ self.coefficients, np.sqrt(variance)])


@dataclass(frozen=True)
class _Rows:
    """All but the outcome. `linear` and `bounded` are (rows, terms), and `chances` is p(g|x)."""

    linear: Floats
    bounded: Floats
    code: Ints
    chances: Floats
    unit: Ints
    sampling: Floats | None
    """With a mean of 1 in each group."""
    rows_per_subject: float
    groups: Groups
    link: Link

    @cached_property
    def weights(self) -> Floats:
        return relative_weights(self.sampling, len(self.code))

    def compare(self, y: Floats, margin: Floats) -> tuple[Floats, Floats, Floats]:
        """For a number or one class: its residuals (rows, 1) if no group differs, and the values
        and errors of its levels (2, compared groups, 1) and slopes (2, compared groups, terms).

        A number's are in standard deviations of its residual.
        """
        groups, weights, rows = self.groups, self.weights, len(y) / design_effect(self.sampling)
        if self.link == "logit":
            rows = min(rows, 4 * kish_size(weights * y), 4 * kish_size(weights * (1 - y)))
        # The learner shrinks its effects, and what it leaves must not be put down to the groups.
        affordable = self.linear.shape[1] * _SUBJECTS_PER_COLUMN <= rows / self.rows_per_subject
        adjusting = np.hstack([self.linear, self.chances]) if affordable else self.chances
        pooled = _Regression.fit(adjusting, y, self, margin)

        member = np.eye(len(groups))[self.code]
        design = np.hstack([adjusting, _UNPENALISED * self.chances, _UNPENALISED * member])
        apart = _Regression.fit(design, y, self, pooled.margin)
        noise = 1.0
        if self.link == "identity":
            free = rows - affordable * self.linear.shape[1] - len(groups)
            noise = max(float(weights @ apart.residual**2) * rows / len(y) / max(1, free), 1e-6)
        # The others count by what they say of the outcome where they overlap with the rest.
        said = apart.weight @ (member * (1 - self.chances)) / (1 - member.mean(axis=0))
        others = groups.reference * said.clip(1e-9) * groups.stands_for(self.code)
        contrasts = (np.eye(len(groups)) - others / others.sum(axis=1)[:, None])[groups.compared]
        levels = apart.contrasts(_UNPENALISED * contrasts, self.unit, noise)
        slopes = self._slopes(y, apart, noise)
        return pooled.residual[:, None], levels[:, :, None] / noise**0.5, slopes / noise**0.5

    def _slopes(self, y: Floats, fit: _Regression, noise: float) -> Floats:
        """(2, compared groups, terms): how far each slope differs there, and the error of that.

        A slope is per standard deviation of the term among the rows where the two sides overlap.
        """
        compared = self.groups.compared
        others = self.groups.reference[compared]
        intercepts = _UNPENALISED * fit.coefficients[-len(self.groups) :]
        own = self.code == compared[:, None]
        # p(group|x) among the two sides, with each weighted by what it would say of the outcome.
        here, there = self.chances.T[compared], others @ self.chances.T
        common = fit.margin - intercepts[self.code]
        elsewhere = others @ (intercepts * self.groups.units) / (others @ self.groups.units)
        here, there = (
            chance * link_slope(inverse_link(common + level[:, None], self.link), self.link) + 1e-12
            for chance, level in ((here, intercepts[compared]), (there, elsewhere))
        )
        unexplained = (own + others[:, self.code]) * (own - here / (here + there))
        # The terms are centred and scaled in their sums, which spares a copy for each group.
        both = np.stack([fit.weight, fit.spread])[:, None] * unexplained**2
        sums, mass = both @ self.bounded, both.sum(axis=2, keepdims=True)
        information, mean = mass[0].clip(1e-9), sums[0] / mass[0].clip(1e-12)
        squares = both @ self.bounded**2 - 2 * mean * sums + mean**2 * mass
        plain, again = squares.clip(0) + 1e-9 * information
        scale = np.sqrt(plain / information).clip(0.05)
        products = unexplained * (fit.sampling * fit.residual)
        by_unit = sum_by(products.T, self.unit)
        total = products @ self.bounded - mean * products.sum(axis=1, keepdims=True)
        scatter = squares_by_unit(self.bounded, self.unit, products) - total**2 / len(by_unit)
        scatter -= 2 * mean * ((products * by_unit[self.unit].T) @ self.bounded)
        scatter += mean**2 * (by_unit**2).sum(axis=0)[:, None]
        value, observed = total / scale / information, scatter / (scale * information) ** 2
        found = np.stack(
            [value, np.sqrt(np.maximum(noise * again / plain / information, observed))]
        )
        if self.link != "logit":
            return found
        z = np.abs(value) / found[1]
        # One Newton step falls short of a large change in the log-odds.
        for at in np.flatnonzero(z.max(axis=1, initial=0) > _Z_TO_REFIT):
            term = z[at].argmax()
            column = (self.bounded[:, term] - mean[at, term]) / scale[at, term]
            design = [self.bounded[:, term], common, unexplained[at], unexplained[at] * column]
            refit = _Regression.fit(_UNPENALISED * np.array(design).T, y, self, fit.margin)
            found[:, at, [term]] = refit.contrasts(np.array([[_UNPENALISED]]), self.unit, noise)
        return found
